# The public names. __init__.py reads this list, and imports each on first use.

from .errors import BackendError as BackendError
from .errors import InputError as InputError
from .kernels.physics_loss import PhysicsLoss as PhysicsLoss
from .lam.clusters import Clusterer as Clusterer
from .lam.context import Context as Context
from .lam.lam_method import LamPinn as LamPinn
from .lam.method import Method as Method
from .lam.model import Model as Model
from .lam.model import load as load
from .network import Layers as Layers
from .network import Shape as Shape
from .network.modules import LayeredNetwork as LayeredNetwork
from .network.modules import RoutedNetwork as RoutedNetwork
from .problem.family import Family as Family
from .problem.geometry import Ball as Ball
from .problem.geometry import Box as Box
from .problem.geometry import Mesh as Mesh
from .problem.geometry import Part as Part
from .problem.geometry import Point as Point
from .problem.geometry import Polygon as Polygon
from .problem.symbols import coordinates as coordinates
from .problem.symbols import fields as fields
from .problem.symbols import integral as integral
from .problem.symbols import normal as normal
from .problem.symbols import parameter as parameter
from .problem.terms import Task as Task
from .registry import family as family
from .registry import hookimpl as hookimpl
from .solvers.solution import Solution as Solution
from .study.training import train as train
from .testing import check_clusterer as check_clusterer
from .testing import check_family as check_family
from .testing import check_method as check_method

__version__: str
