"""LAM-PINN as published, and a variant that goes beyond the paper within the same budgets."""

from dataclasses import dataclass

import lampinn as lp
from lampinn_plugins.methods.curvature import Preconditioned


class Lam(lp.LamPinn):
    def variants(self) -> list[lp.Method]:
        return [self, PreconditionedLam()]


@dataclass(frozen=True)
class PreconditionedLam(Preconditioned, lp.LamPinn):
    variant: str = "preconditioned"
