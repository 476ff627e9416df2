"""A family as plain JSON data, without any Python function of the user's."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from lampinn.errors import InputError
from lampinn.problem.family import Family
from lampinn.problem.geometry import Domain, Part, Point
from lampinn.problem.symbols import Integral, integral, normal, parameter
from lampinn.problem.trees import from_tree, to_tree

Names = Mapping[str, sp.Expr]

_EXPRESSION = "$tree"  # the one key of an object that stands for a SymPy leaf of a domain


def family_to_json(family: Family) -> dict[str, Any]:
    exact = family.reference if isinstance(family.reference, dict) else None
    return {
        "name": family.name,
        "coordinates": {x.name: _assumptions(x) for x in family.coordinates},
        "fields": {
            field.name: {"of": _trees(field.args), "real": field.is_real} for field in family.fields
        },
        "parameters": {
            p.name: {"low": p.low, "high": p.high, "scale": p.scale, "levels": list(p.levels)}
            for p in family.parameters
        },
        "domain": _encoded(family.domain.to_data()),
        "time": None if family.time is None else family.time.name,
        "periodic": _trees(family.periodic),
        "equations": _trees(family.equations),
        "conditions": [
            [_place_to_json(place), _trees(residuals)]
            for place, residuals in family.conditions.items()
        ],
        "outputs": [[name, to_tree(output)] for name, output in family.outputs.items()],
        "integrals": [
            [name, to_tree(each.expression), _place_to_json(each.over)]
            for name, each in family.integrals.items()
        ],
        "reference": exact and {name: to_tree(value) for name, value in exact.items()},
        "benchmark": family.benchmark,
        "metric": None if family.metric is None else to_tree(family.metric),
    }


def family_from_json(data: Mapping[str, Any]) -> Family:
    try:
        return _family(data)
    except InputError as error:
        raise InputError(f"the stored family is not valid: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"the stored family is malformed: {error!r}") from None


def _family(data: Mapping[str, Any]) -> Family:
    coordinates = {name: sp.Symbol(name, **facts) for name, facts in data["coordinates"].items()}
    names = coordinates | {normal(x).name: normal(x) for x in coordinates.values()}
    names |= {name: parameter(name, **facts) for name, facts in data["parameters"].items()}
    for name, facts in data["fields"].items():
        function = sp.Function(name, real=True) if facts["real"] else sp.Function(name)
        names[name] = function(*(coordinates[x] for x in facts["of"]))

    def read(tree: Any) -> Any:
        return None if tree is None else from_tree(tree, names)

    outputs: dict[str, sp.Expr | Integral] = {name: read(tree) for name, tree in data["outputs"]}
    for name, tree, over in data["integrals"]:
        outputs[name] = integral(read(tree), _place_from_json(over, names))
    return Family(
        data["name"],
        Domain.from_data(_decoded(data["domain"], names)),
        list(map(read, data["equations"])),
        {
            _place_from_json(place, names): list(map(read, trees))
            for place, trees in data["conditions"]
        },
        time=read(data["time"]),
        periodic=list(map(read, data["periodic"])),
        outputs=outputs,
        reference=data["reference"] and {k: read(v) for k, v in data["reference"].items()},
        benchmark=data["benchmark"],
        metric=read(data["metric"]),
        check=False,
    )


def _assumptions(symbol: sp.Symbol) -> dict[str, bool]:
    """What was declared, not all that SymPy infers from it."""
    return dict(symbol.__getnewargs_ex__()[1])


def _trees(expressions: tuple[sp.Expr, ...]) -> list[Any]:
    return list(map(to_tree, expressions))


def _place_to_json(place: Any) -> Any:
    if isinstance(place, Part):
        return {"part": place.boundary, "where": to_tree(place.where)}
    if isinstance(place, Point):
        return {"point": {x.name: to_tree(value) for x, value in place.position.items()}}
    return place


def _place_from_json(data: Any, names: Names) -> Any:
    if not isinstance(data, dict):
        return data
    if "part" in data:
        return Part(data["part"], from_tree(data["where"], names))
    return Point({names[x]: from_tree(value, names) for x, value in data["point"].items()})


def _encoded(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _encoded(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_encoded, data))
    return {_EXPRESSION: to_tree(data)} if isinstance(data, sp.Basic) else data


def _decoded(data: Any, names: Names) -> Any:
    if isinstance(data, list):
        return [_decoded(value, names) for value in data]
    if not isinstance(data, dict):
        return data
    if list(data) == [_EXPRESSION]:
        return from_tree(data[_EXPRESSION], names)
    return {key: _decoded(value, names) for key, value in data.items()}
