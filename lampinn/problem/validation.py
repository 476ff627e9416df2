"""Refuses a declaration whose parts do not fit together."""

from collections import Counter
from difflib import get_close_matches
from typing import TYPE_CHECKING

import sympy as sp
from sympy.core.function import AppliedUndef

from lampinn.errors import InputError
from lampinn.problem.ends import boundary_of, ends_along, unconditioned_boundaries
from lampinn.problem.expressions import check_lowerable
from lampinn.problem.geometry import Part, Point
from lampinn.problem.sampling import is_covered_by_parts
from lampinn.problem.symbols import normal
from lampinn.problem.trees import from_tree, to_tree

if TYPE_CHECKING:
    from lampinn.problem.family import Family

LIMITS = {"coordinates": 4, "fields": 16, "parameters": 64}
MAX_RESIDUALS = 1024


def validate(family: "Family") -> None:
    _check_counts(family)
    _check_names(family)
    _check_coordinates(family)
    _check_places(family)
    _check_fields(family)
    _check_symbols(family)
    for what, expression in family.expressions():
        check_lowerable(expression, what)
        _check_storable(expression, what)
    _check_scoring(family)


def _check_counts(family: "Family") -> None:
    if not family.fields:
        raise InputError("the equations hold no field; declare one with lp.fields")
    for kind, limit in LIMITS.items():
        if (count := len(getattr(family, kind))) > limit:
            raise InputError(f"{family.name} has {count} {kind}, and the limit is {limit}")
    if (count := len(family.expressions())) > MAX_RESIDUALS:
        raise InputError(
            f"{family.name} has {count} equations, conditions and outputs, "
            f"and the limit is {MAX_RESIDUALS}"
        )


def _check_names(family: "Family") -> None:
    """Names become columns of one table, and keys of one mapping."""
    for name in (*family.outputs, *family.integrals):
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(f"an output's name must be one line of text, not {name!r}")
    names = Counter([*family.coordinate_names, *family.field_names, *family.parameter_names])
    names.update([*family.outputs, *family.integrals])
    for name, count in names.items():
        if count > 1:
            raise InputError(
                f"{name!r} names {count} different coordinates, fields, parameters or outputs; "
                "declare it once, and use that symbol throughout"
            )
    for name, count in Counter(term.name for term in family.terms).items():
        if count > 1:
            raise InputError(f"{name!r} names two terms of the loss; rename the boundary")


def _check_coordinates(family: "Family") -> None:
    listed = ", ".join(family.coordinate_names)
    special = [("periodic", x) for x in family.periodic]
    special += [] if family.time is None else [("time", family.time)]
    for role, coordinate in special:
        if coordinate not in family.coordinates:
            raise InputError(
                f"{role}={coordinate!r} must be the symbol of a coordinate of the domain: {listed}"
            )
    if family.time in family.periodic:
        raise InputError(f"{family.time} is periodic, so it has no start; leave out time=")
    for x in family.periodic:
        if set().union(*ends_along(family, x).values()) != {"low", "high"}:
            raise InputError(f"{x} is periodic, so the domain needs a flat side at each end of it")


def _check_places(family: "Family") -> None:
    boundaries = family.domain.boundaries
    integrated = [i.over for i in family.integrals.values() if i.over is not None]
    for place in (*family.conditions, *integrated):
        name = boundary_of(place)
        if not isinstance(name, str | Point):
            raise InputError(f"{place!r} must be a boundary's name, an lp.Part or an lp.Point")
        # A side that a set operation removes may keep the entry [].
        if isinstance(name, str) and name not in boundaries and family.conditions.get(place) != ():
            close = get_close_matches(name, boundaries, n=1)
            hint = f" (is it {close[0]!r}?)" if close else ""
            raise InputError(
                f"{name!r} matches no part of the boundary{hint}; "
                f"the boundaries are {', '.join(boundaries)}"
            )
    for place in family.conditions:
        if isinstance(place, Part):
            _check_part(family, place)
    exempt = unconditioned_boundaries(family)
    missing = [name for name in boundaries if name not in exempt and name not in family.conditions]
    if missing := [
        name for name in missing if not is_covered_by_parts(family, name, family.centre)
    ]:
        timeless = family.time is None and "t_max" in missing
        raise InputError(
            f"no entry in conditions for {', '.join(missing)}; give each boundary a condition, "
            f"or [] if it is free on purpose{'. If t is time, pass time=t' if timeless else ''}"
        )


def _check_part(family: "Family", part: Part) -> None:
    strangers = part.free_symbols - {*family.coordinates, *family.parameters}
    if strangers or part.where.has(AppliedUndef):
        raise InputError(f"{part} may depend on the coordinates and parameters only")
    check_lowerable(part.where, str(part))


def _check_fields(family: "Family") -> None:
    listed = ", ".join(family.coordinate_names)
    for field in family.fields:
        if Counter(field.args) != Counter(family.coordinates):
            raise InputError(
                f"{field} must be a function of the domain's coordinates, {listed}; "
                "a known function is written out as an expression"
            )
    for what, expression in family.expressions():
        for field in expression.atoms(AppliedUndef) - set(family.fields):
            if field.name in family.field_names:
                raise InputError(
                    f"{what} holds {field}; write the field as it was declared, "
                    "because the key of a condition says where it holds"
                )
            raise InputError(f"{what} holds {field}, which is in no equation")
    for term in family.terms:
        for residual in term.residuals:
            if not residual.has(*family.fields):
                raise InputError(
                    f"{term.name}: {residual} = 0 holds no field; "
                    f"to set a value, write sp.Eq({family.field_names[0]}, ...)"
                )


def _check_symbols(family: "Family") -> None:
    normals = {normal(x) for x in family.coordinates}
    for what, expression in family.expressions():
        for symbol in expression.free_symbols - {*family.coordinates, *family.parameters, *normals}:
            twin = " Another symbol has its name." if str(symbol) in family.coordinate_names else ""
            raise InputError(
                f"{what} holds {symbol}, which is neither a coordinate of the domain "
                f"nor declared with lp.parameter.{twin}"
            )
    placed = [(term.name, term.where, term.residuals) for term in family.terms]
    placed += [(name, None, (output,)) for name, output in family.outputs.items()]
    placed += [(name, i.over, (i.expression,)) for name, i in family.integrals.items()]
    for name, place, expressions in placed:
        if isinstance(place, Part):
            _check_part(family, place)
        if not isinstance(place, str | Part) and sp.Tuple(*expressions).has(*normals):
            raise InputError(f"{name} holds lp.normal, which has a meaning on a boundary only")


def _check_storable(expression: sp.Expr, what: str) -> None:
    """What could not be read back from a model file is refused before it is trained."""
    names = {each.name: each for each in expression.atoms(sp.Symbol, AppliedUndef)}
    try:
        from_tree(to_tree(expression), names)
    except InputError as error:
        raise InputError(f"{what} cannot be stored: {error}") from None


def _check_scoring(family: "Family") -> None:
    if family.metric is not None and family.metric.has(sp.Derivative):
        raise InputError("the metric is computed from the reference's values, so no derivatives")
    if not isinstance(family.reference, dict):
        return
    for name, exact in family.reference.items():
        if name not in family.quantities:
            raise InputError(
                f"the reference gives {name!r}, and the fields are {', '.join(family.field_names)}"
            )
        strangers = exact.free_symbols - {*family.coordinates, *family.parameters}
        for stranger in strangers | exact.atoms(AppliedUndef):
            raise InputError(
                f"the reference for {name} holds {stranger}, which is not a coordinate, "
                "nor a parameter that appears in an equation or a condition"
            )
        check_lowerable(exact, f"the reference for {name}")
        _check_storable(exact, f"the reference for {name}")
