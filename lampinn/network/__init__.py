"""The routed network u = MN(IN₀(x) + Σ λⱼ INⱼ(x)). Only `modules` imports torch."""

from lampinn.network.layers import ACTIVATIONS, Layers, input_features, periodic_axes
from lampinn.network.shape import (
    NEUTRAL_ROUTING,
    Groups,
    Shape,
    cluster_routes,
    flatten,
    shape_of,
    widen,
)

__all__ = [
    "ACTIVATIONS",
    "NEUTRAL_ROUTING",
    "Groups",
    "Layers",
    "Shape",
    "cluster_routes",
    "flatten",
    "input_features",
    "periodic_axes",
    "shape_of",
    "widen",
]
