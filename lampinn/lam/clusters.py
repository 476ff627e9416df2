"""Clustering the design tasks, and choosing the number of clusters."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lampinn.errors import InputError
from lampinn.problem.terms import Array

Labels = NDArray[np.int64]

CANDIDATES = range(2, 7)
SEEDS = 20
# Each cluster costs an input network, so a smaller K wins with this share of the best score.
NEAR_BEST = 0.95


@dataclass(frozen=True)
class Clusterer:
    """A clustering algorithm: `fit(embedding, k, seed)` returns one label a row."""

    name: str
    fit: Callable[[Array, int, int], ArrayLike]


@dataclass(frozen=True)
class ClusterScore:
    """How well K clusters describe the tasks."""

    k: int
    separation: float  # the silhouette
    stability: float  # the mean adjusted Rand index between two seeds' labels


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each task's cluster, from 0 to `count - 1`, and the scores of the counts that were tried."""

    labels: Labels
    scores: tuple[ClusterScore, ...] = ()

    @property
    def count(self) -> int:
        return int(self.labels.max()) + 1


def choose_clusters(embedding: Array, clusterer: Clusterer, k: int = 0, seed: int = 0) -> Clusters:
    """Cluster the rows, into `k` clusters or, with 0, as many as the scores suggest."""
    distinct = len(np.unique(embedding, axis=0))
    # Left to choose, stop short of a cluster for every task, where separation means nothing.
    counts = [min(k, distinct)] if k else [count for count in CANDIDATES if count < distinct]
    tried = [_try(clusterer, embedding, count, seed) for count in counts if count > 1]
    if not tried:
        return Clusters(np.zeros(len(embedding), np.int64))
    labelings, scores = zip(*tried, strict=True)
    merit = np.array([max(score.separation, 0) * max(score.stability, 0) for score in scores])
    return Clusters(labelings[np.argmax(merit >= NEAR_BEST * merit.max())], scores)


def agreement(first: Labels, second: Labels) -> float:
    """The adjusted Rand index: 1 for the same partition, about 0 for unrelated ones."""
    from sklearn.metrics import adjusted_rand_score

    return 1.0 if np.array_equal(first, second) else float(adjusted_rand_score(first, second))


def _try(clusterer: Clusterer, embedding: Array, k: int, seed: int) -> tuple[Labels, ClusterScore]:
    """The tightest labels over the seeds, and their score."""
    from sklearn.metrics import silhouette_score

    runs = [_fit(clusterer, embedding, k, seed + offset) for offset in range(SEEDS)]
    partitions, counts = np.unique(runs, axis=0, return_counts=True)
    agreeing = np.sum(counts * (counts - 1) / 2) + sum(
        counts[i] * counts[j] * agreement(partitions[i], partitions[j])
        for i, j in combinations(range(len(partitions)), 2)
    )
    labels = min(partitions, key=lambda labels: _scatter(embedding, labels))
    separable = 1 < labels.max() + 1 < len(labels)
    separation = float(silhouette_score(embedding, labels)) if separable else 0.0
    return labels, ClusterScore(k, separation, float(agreeing / (SEEDS * (SEEDS - 1) / 2)))


def _scatter(embedding: Array, labels: Labels) -> float:
    """The summed squared distance of the rows from their clusters' centroids."""
    groups = (embedding[labels == label] for label in np.unique(labels))
    return float(sum(len(group) * group.var(axis=0).sum() for group in groups))


def _fit(clusterer: Clusterer, embedding: Array, k: int, seed: int) -> Labels:
    """The clusterer's labels, renumbered in order of first appearance so that none is unused."""
    with warnings.catch_warnings(action="ignore"):  # about empty clusters, which are dropped here
        labels = np.asarray(clusterer.fit(embedding.copy(), k, seed))
    if labels.shape != (len(embedding),):
        raise InputError(
            f"the clusterer {clusterer.name!r} must return one label for each of the "
            f"{len(embedding)} tasks, but returned an array of shape {labels.shape}"
        )
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels.tolist()])
