"""Fits a network and a program to a GPU: the sizes of csrc/cuda/config.h."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from lampinn.errors import BackendError
from lampinn.kernels.ir import Jet, Program
from lampinn.kernels.source import C_TYPES, assemble
from lampinn.network import Shape

Kind = Literal["evaluate", "jacobian", "train"]
Placement = Literal["resident", "staged", "direct"]

# Those with tensor cores for float64. For float32 they would drop bits, and are not used.
_TENSOR_CORE_ARCHITECTURES = (80, 90)
_FRAGMENT_REGISTERS = 48  # a thread holds three fragments at once, and operands besides
_MOST_WARPS = 16


@dataclass(frozen=True)
class Chip:
    name: str
    architecture: int  # 90 for sm_90
    multiprocessors: int
    shared_bytes: int  # the most that one block may ask for


@dataclass(frozen=True)
class Plan:
    program: Program
    shape: Shape
    dtype: np.dtype
    tensor_cores: bool
    placement: Placement
    row_warps: int
    point_warps: int
    warp_slots: int

    @property
    def threads(self) -> int:
        return 32 * self.row_warps * self.point_warps

    @property
    def mixes(self) -> int:
        return max(len(jet.mixed) for jet in self.program.jets)

    @property
    def shared_bytes(self) -> int:
        shape, padded = self.shape, _padded_width(self.shape)
        stride = (self.point_warps * self.warp_slots | 1) * 8
        rows = 2 * padded + shape.inputs + 2 * shape.outputs + max(self.mixes, 1) + self.row_warps
        slots = {"resident": len(shape.layers), "staged": 2, "direct": 0}[self.placement]
        return (rows * stride + 32 + max(slots * padded * (padded + 4), 1)) * self.dtype.itemsize

    @property
    def stash_size(self) -> int:
        """The numbers that one block keeps in global memory for the backward pass."""
        columns = self.point_warps * self.warp_slots * 8
        return (len(self.shape.layers) + 1) * _padded_width(self.shape) * columns

    def tile_points(self, jet: Jet) -> int:
        return self.point_warps * min(self.warp_slots // jet.channels, 4) * 8

    def source(self, kind: Kind) -> str:
        shape = self.shape
        settings = {
            "real": C_TYPES[self.dtype],
            "kind": kind,
            "sine": int(shape.activation == "sin"),
            "branches": shape.clusters + 1,
            "tensor_cores": int(self.tensor_cores),
        }
        settings |= {name: getattr(shape, name) for name in ("width", "input_depth", "meta_depth")}
        own = ("placement", "row_warps", "point_warps", "warp_slots", "mixes")
        settings |= {name: getattr(self, name) for name in (*own, "shared_bytes")}
        return assemble("cuda/kernel.cu", settings, self.program)


def _padded_width(shape: Shape) -> int:
    return -(-shape.width // 16) * 16


@lru_cache(maxsize=1024)
def plan_for(program: Program, shape: Shape, dtype: np.dtype, chip: Chip) -> Plan:
    """The fastest arrangement that fits the chip's shared memory."""
    slots = max(jet.channels for jet in program.jets)
    row_tiles = _padded_width(shape) // 16
    divisors = [n for n in range(1, _MOST_WARPS + 1) if row_tiles % n == 0]
    enough = [n for n in divisors if row_tiles // n * slots * dtype.itemsize <= _FRAGMENT_REGISTERS]
    row_warps = enough[0] if enough else divisors[-1]
    tensor_cores = dtype == np.float64 and chip.architecture in _TENSOR_CORE_ARCHITECTURES
    point_warps = [n for n in (4, 2, 1) if n == 1 or n * row_warps <= 8]
    options: list[tuple[Placement, int]] = [("resident", point_warps[0])]
    options += [("staged", n) for n in point_warps] + [("direct", n) for n in point_warps]
    for placement, warps in options:
        plan = Plan(program, shape, dtype, tensor_cores, placement, row_warps, warps, slots)
        if plan.shared_bytes <= chip.shared_bytes:
            return plan
    raise BackendError(
        f"A network of width {shape.width} with {slots} derivative channels in {dtype} needs "
        f"{plan.shared_bytes:,} bytes of shared memory, and the limit on the {chip.name} is "
        f"{chip.shared_bytes:,}. Use a narrower network, or the CPU."
    )
