"""Train once on a family of PDEs, then solve each new design in moments."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, so the command line starts without torch or SymPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
