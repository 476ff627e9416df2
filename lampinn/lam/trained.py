"""What training on a family leaves behind."""

from dataclasses import dataclass

from lampinn.lam.clusters import Clusters
from lampinn.network import Shape
from lampinn.problem.terms import Array, Scales, Task


@dataclass(frozen=True, eq=False)
class Trained:
    """The routed network, and the design, embedding and clusters that shaped it."""

    shape: Shape
    weights: Array  # [shape.size]
    scales: Scales
    tasks: list[Task]  # the design
    losses: Array  # [T, 3]: each probe's first, last and mean loss
    embedding: Array  # [T, parameters + 3]
    clusters: Clusters
    curves: dict[str, Array]  # by stage, the loss at each step
