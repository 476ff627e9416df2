"""LAM-PINN and the baselines that it is compared with."""

import lampinn as lp


@lp.hookimpl
def lampinn_methods() -> "list[lp.Method]":
    # Imported here, so that asking for a family does not load torch.
    from lampinn_plugins.methods.dats import Dats
    from lampinn_plugins.methods.hyper_lr import HyperLowRank
    from lampinn_plugins.methods.lam import Lam
    from lampinn_plugins.methods.mad import Mad
    from lampinn_plugins.methods.maml import FirstOrderMaml, Maml
    from lampinn_plugins.methods.p2inn import P2inn
    from lampinn_plugins.methods.plain import Nearest, Scratch, Transfer
    from lampinn_plugins.methods.reptile import ConMl, Reptile

    initialisations = [Maml(), FirstOrderMaml(), Reptile(), ConMl()]
    conditioned = [Mad(), Dats(), P2inn(), HyperLowRank()]
    return [Lam(), Scratch(), Transfer(), Nearest(), *initialisations, *conditioned]
