"""The physics loss as fused kernels, generated from a family's terms."""

from lampinn.kernels.binding import Bound
from lampinn.kernels.call import AdamState
from lampinn.kernels.evaluation import derivatives
from lampinn.kernels.kernel import Kernel
from lampinn.kernels.normal import gram

__all__ = ["AdamState", "Bound", "Kernel", "derivatives", "gram"]
