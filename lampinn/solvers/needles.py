"""Sources so narrow that collocation points would pass them by."""

import numpy as np
import sympy as sp

from lampinn.problem.family import Family
from lampinn.problem.numeric import numeric
from lampinn.problem.structure import forms_of
from lampinn.problem.terms import Array, Scales, Task

_SCANNED = 60_000
_MOST = 24
_CONTRAST = 5  # over what all but a hundredth of the domain stays below


def needles(family: Family, task: Task, scales: Scales) -> Array:
    """Points [N, D] at which a source or coefficient stands far above its usual size."""
    bodies, levels = [], [sp.Symbol(f"level({field})", real=True) for field in family.fields]
    for form in forms_of(family, family.equations):
        jets = zip(form.variables, form.fields, form.orders, strict=True)
        state = {jet: sp.S.Zero if any(orders) else levels[field] for jet, field, orders in jets}
        parts = (part.xreplace(state) for part in (form.body, *form.slopes))
        bodies += [part for part in parts if part.has(*family.coordinates)]
    if not bodies:
        return np.empty((0, len(family.coordinates)))

    function = numeric(tuple(bodies), (*family.coordinates, *family.parameters, *levels))
    xs = family.domain.interior(_SCANNED, task, np.random.default_rng(0)).coordinates
    parameters = (np.float64(task[name]) for name in family.parameter_names)
    with np.errstate(all="ignore"):
        sizes = np.nan_to_num(np.abs(function(*xs.T, *parameters, *scales.offset)))
    found = []
    for size in sizes:
        top = np.flatnonzero(size > _CONTRAST * np.quantile(size, 0.99))
        # In the order of the scan, so that a tall needle does not crowd out the others.
        top = top[size[top] > 1e-3 * size.max()]
        found.append(top[:: len(top) // _MOST + 1])
    return xs[np.concatenate(found)]
