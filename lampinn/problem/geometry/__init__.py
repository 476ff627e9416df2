"""Domains: shapes, their set operations, and the keys that name places on them."""

from lampinn.problem.geometry import operations  # noqa: F401  (registers the operators)
from lampinn.problem.geometry.ball import Ball
from lampinn.problem.geometry.box import Box
from lampinn.problem.geometry.domain import Domain
from lampinn.problem.geometry.keys import Part, Point
from lampinn.problem.geometry.mesh import Mesh
from lampinn.problem.geometry.patches import Sample
from lampinn.problem.geometry.polygon import Polygon

__all__ = ["Ball", "Box", "Domain", "Mesh", "Part", "Point", "Polygon", "Sample"]
