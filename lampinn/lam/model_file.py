"""The model file, as docs/model-format.md describes it."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from lampinn import __version__
from lampinn.errors import InputError
from lampinn.files.atomic import StrPath
from lampinn.files.container import Arrays, read_container, write_container
from lampinn.lam.records import from_stored, to_stored
from lampinn.lam.settings import Settings, checked_number
from lampinn.lam.trained import Trained
from lampinn.network import Shape
from lampinn.problem.family import Family
from lampinn.problem.serialise import family_from_json, family_to_json
from lampinn.problem.terms import Scales
from lampinn.solvers.modules import Basis, Modules
from lampinn.solvers.powers import Powers
from lampinn.solvers.spaces import unknowns_of

KIND, VERSION = "lampinn model", 1
MAX_FEATURES = 4096
FLOATS = (np.float32, np.float64)


@dataclass(frozen=True)
class Learned:
    """All of a model but its family."""

    settings: Settings
    trained: Trained
    modules: Modules | None


def write_model(path: StrPath, family: Family, learned: Learned) -> None:
    arrays: Arrays = {}
    portable = replace(learned, settings=replace(learned.settings, backend="auto"))
    document = {
        "lampinn": __version__,
        "family": family_to_json(family),
        "model": to_stored(portable, "model", arrays),
    }
    write_container(path, KIND, VERSION, document, arrays)


def read_model(path: StrPath) -> tuple[Family, Learned]:
    """A checksum shows only that a file is as its writer left it, so everything is checked."""
    document, arrays = read_container(path, KIND, VERSION)
    try:
        if not isinstance(document, dict):
            raise InputError("its description is not a JSON object.")
        family = family_from_json(document.get("family", {}))
        learned = from_stored(Learned, document.get("model"), "model", arrays)
        _check_trained(family, learned.trained)
        if learned.modules:
            _check_modules(family, learned.settings, learned.modules)
    except InputError as error:
        raise InputError(f"{path} is not a valid model: {error}") from None
    return family, learned


def _check_trained(family: Family, trained: Trained) -> None:
    _check_shape(family, trained.shape)
    _check_array("the weights", trained.weights, (trained.shape.size,))
    _check_scales(family, trained.scales)
    count = len([family.task(task) for task in trained.tasks])
    _check_array("the affinity losses", np.nan_to_num(trained.losses), (count, 3))
    _check_array("the embedding", trained.embedding, (count, len(family.parameters) + 3))
    for name, curve in trained.curves.items():
        _check_array(f"the curve {name}", np.nan_to_num(curve), (curve.size,))
    labels = trained.clusters.labels
    if labels.dtype != np.int64 or labels.shape != (count,) or not count:
        raise InputError("it needs one cluster label for each design task.")
    if labels.min() < 0 or labels.max() >= count:
        raise InputError("a cluster label is out of range.")


def _check_modules(family: Family, settings: Settings, modules: Modules) -> None:
    replace(settings, **asdict(modules.sizes))  # They have the settings' limits.
    for name in ("variations", "waves"):
        checked_number(name, getattr(modules.recipe, name), int, 0, MAX_FEATURES)
    for basis in modules.bases:
        _check_basis(family, basis)
    for module in modules.members:
        family.task(module.task)
        ends = np.array([0, *module.ends])
        if len(module.networks) != len(module.ends) or ends[-1] != 1 or not all(np.diff(ends) > 0):
            raise InputError("a module's windows must follow each other to the end of time.")
        if family.time is None and len(module.ends) > 1:
            raise InputError("a module has several windows of time, and its family has no time.")
        for shape, weights in module.networks:
            _check_shape(family, shape)
            _check_array("a module's weights", weights, (1, shape.size), (np.float64,))


def _check_basis(family: Family, basis: Basis) -> None:
    for shape, weights in basis.pool:
        _check_shape(family, shape)
        _check_rows("a basis's networks", weights, shape.size)
    for powers in basis.powers:
        _check_powers(family, powers)
    if not basis.pool:
        raise InputError("a basis needs networks.")
    heads = len(family.fields) + unknowns_of((*basis.pool, *basis.powers))
    _check_rows("a basis's solutions", basis.solutions, heads)
    _check_rows("a basis's points", basis.points, len(family.coordinates))
    _check_rows("a basis's reach", basis.reach, len(family.parameters))
    _check_array("a basis's volumes", basis.volumes, basis.points.shape[:1], (np.float64,))
    if not (basis.volumes.min() > 0 and basis.gain > 0):
        raise InputError("a basis needs positive volumes and gain.")


def _check_powers(family: Family, powers: Powers) -> None:
    _check_array("a corner's apex", powers.apex, (len(family.coordinates),))
    _check_array("a corner's axes", powers.axes, (2, len(family.coordinates)))
    _check_rows("a corner's kinds of powers", powers.kinds, 3)
    _check_array("a corner's heads", powers.heads, (len(family.fields), 2 * len(powers.kinds)))
    if len(powers.apex) != 2 or not np.isin(powers.kinds[:, 1:], (0, 1, 2)).all():
        raise InputError("a corner's powers need a plane, and orders from 0 to 2.")


def _check_rows(name: str, values: np.ndarray, columns: int) -> None:
    """At least one row."""
    _check_array(name, values, (max(1, values.size // max(1, columns)), columns), (np.float64,))


def _check_shape(family: Family, shape: Shape) -> None:
    sizes = (shape.width, shape.input_depth, shape.meta_depth, shape.clusters)
    if shape != Shape.of(family, *sizes, shape.activation):
        raise InputError("a network's inputs and outputs are not its family's.")


def _check_scales(family: Family, scales: Scales) -> None:
    dimensions, fields = (len(family.coordinates),), (len(family.fields),)
    _check_array("the centre", scales.centre, dimensions)
    _check_array("the offsets", scales.offset, fields)
    divisors = [("the half widths", scales.half_width, dimensions)]
    divisors += [("the amplitudes", scales.amplitude, fields)]
    divisors += [
        (
            f"the sizes of {term.name}",
            scales.sizes.get(term.name, np.empty(0)),
            (len(term.residuals),),
        )
        for term in family.terms
    ]
    for name, values, shape in divisors:
        _check_array(name, values, shape)
        if not np.all(values > 0):
            raise InputError(f"{name} must be positive.")


def _check_array(
    name: str, values: Any, shape: tuple[int, ...], dtypes: tuple[type, ...] = FLOATS
) -> None:
    array = np.asarray(values)
    if array.shape != shape or array.dtype not in dtypes:
        raise InputError(
            f"{name} must be floats of shape {shape}, not {array.dtype} of shape {array.shape}."
        )
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.")
