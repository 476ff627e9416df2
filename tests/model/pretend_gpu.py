"""A GPU in name only: tensors in host memory that keep CUDA's rules about mixing devices.

The emulation of the kernels cannot show a tensor that is left on the wrong device, and this can.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from lampinn.arrays import as_tensor
from lampinn.kernels.cpu import CpuBackend

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "backward"}


class PretendBackend(CpuBackend):
    name, device = "cuda", str(GPU)

    def array(self, values, dtype):
        return as_tensor(values, self.device, dtype)

    def _submit(self, call, job, **buffers):
        values = [block.values for blocks in call.blocks for block in blocks]
        assert all(map(is_on_gpu, [call.weights, *buffers.values(), *values]))
        super()._submit(call, job, **buffers)


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


class DeviceRules(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return _attribute(function.__self__.__name__, args[0], function(*args))
        if name in MAY_MIX or name == "untyped_storage":
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return _moved(args[0], *(args[1:] if name == "to" else [HOST]), **kwargs)

        checked = args[:1] if name in ("__getitem__", "__setitem__") else (args, kwargs)
        tensors = [leaf for leaf in tree_leaves(checked) if isinstance(leaf, Tensor)]
        on_gpu = any(map(is_on_gpu, tensors))
        if on_gpu and name in ("numpy", "__array__"):
            assert kwargs.get("force"), "NumPy was given a tensor on the GPU"
            return function(*args, **kwargs).copy()
        if name.startswith("new_") or name.endswith("_as"):
            on_gpu = is_on_gpu(tensors[0])
        elif on_gpu:
            strays = [each for each in tensors if each.dim() and not is_on_gpu(each)]
            assert not strays, f"{name} mixes the GPU and the host"
        elif name in ("__getitem__", "__setitem__"):
            indices = [leaf for leaf in tree_leaves(args[1]) if isinstance(leaf, Tensor)]
            assert not any(map(is_on_gpu, indices)), "a tensor on the host has indices on the GPU"
        if asked := kwargs.get("device"):
            assert not (kwargs.get("generator") and torch.device(asked).type == "cuda")
            if torch.device(asked).type == "cuda":
                made = function(*args, **kwargs | {"device": HOST})
                return _moved(made, GPU)
            on_gpu = False
        result = function(*args, **kwargs)
        return tree_map(_marked, result) if on_gpu and name != "tolist" else result


def _attribute(name, tensor, value):
    if not is_on_gpu(tensor):
        return value
    placed = {"device": GPU, "is_cuda": True, "is_cpu": False}
    return placed[name] if name in placed else _marked(value)


def _moved(tensor, *args, copy=False, **kwargs):
    if args and isinstance(args[0], Tensor):
        args = GPU if is_on_gpu(args[0]) else HOST, args[0].dtype
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    on_gpu = is_on_gpu(tensor) if device is None else device.type == "cuda"
    moved = tensor.to(HOST, dtype, copy=copy or on_gpu != is_on_gpu(tensor))
    return _marked(moved) if on_gpu else moved


def _marked(value):
    if isinstance(value, Tensor):
        value.untyped_storage().on_gpu = True
    return value
