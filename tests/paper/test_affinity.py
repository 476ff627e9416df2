import numpy as np
import pytest

import lampinn as lp
from lampinn import registry
from lampinn.lam.affinity import embed
from lampinn.lam.clusters import agreement, choose_clusters
from lampinn.problem.design import design_tasks

CLUSTERERS = ["kmeans", "gaussian-mixture", "agglomerative"]


@pytest.fixture
def authors(reference_dir):
    return np.loadtxt(reference_dir / "elasticity" / "embedding.csv", delimiter=",", skiprows=1)


def family_with(parameter):
    x = lp.coordinates("x")
    u = lp.fields("u", x)
    equations, box = [u.diff(x) - parameter], lp.Box({x: (0, 1)})
    return lp.Family("ramp", domain=box, equations=equations, conditions={"x_min": u, "x_max": []})


def blobs(count):
    labels = np.arange(24) % count
    return 10 * np.eye(count)[labels] + np.random.default_rng(0).normal(size=(24, count)), labels


def test_the_design_and_its_embedded_parameters_are_the_authors(authors):
    family = lp.family("elasticity")
    tasks = design_tasks(family)
    assert [[task[name] for name in "Efk"] for task in tasks] == authors[:, :3].tolist()
    embedding = embed(family, tasks, np.ones((27, 3)))
    np.testing.assert_allclose(embedding[:, :3], authors[:, 3:6], rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", [0, 7])
def test_three_clusters_of_the_authors_embedding_are_theirs(authors, seed):
    clusters = choose_clusters(authors[:, 3:9], registry.clusterer("kmeans"), 3, seed)
    assert len(set(zip(clusters.labels, authors[:, 9], strict=True))) == clusters.count == 3


@pytest.mark.parametrize(
    ("low", "high", "scale"),
    [
        (-5, -2, "linear"),
        (-1, 1, "linear"),
        (1e-9, 1e-3, "log"),
        (1e-20, 3e-20, "linear"),
        (0, 2e11, "linear"),
        (7e10, 2e11, "linear"),
    ],
)
def test_any_range_keeps_its_three_levels_apart(low, high, scale):
    family = family_with(lp.parameter("p", low, high, scale=scale))
    column = embed(family, design_tasks(family), np.ones((3, 3)))[:, 0]
    assert column.std() == pytest.approx(1)
    assert np.diff(column).min() > 0.2 * np.ptp(column)


def test_losses_are_compressed_in_units_of_the_smallest_last_loss():
    family = family_with(lp.parameter("p", 1, 2))
    tasks, losses = design_tasks(family), np.array([[90.0, 1, 9], [9, 4, 5], [900, 50, 99]])
    logs = np.log1p(losses)
    for unit in (1e-12, 1, 1e12):
        found = embed(family, tasks, unit * losses)[:, 1:]
        np.testing.assert_allclose(found, (logs - logs.mean(0)) / logs.std(0))


@pytest.mark.parametrize("odd", [0, 1e-320, np.nan, np.inf])
def test_vanishing_or_diverged_losses_leave_the_embedding_finite(odd):
    family = family_with(lp.parameter("p", 1, 2))
    for losses in (np.full((3, 3), odd), np.array([[3.0, 1, 2], [5, odd, odd], [4, 2, 3]])):
        assert np.isfinite(embed(family, design_tasks(family), losses)).all()


@pytest.mark.parametrize("name", CLUSTERERS)
def test_each_clusterer_finds_plain_groups_and_their_number(name):
    embedding, labels = blobs(4)
    clusters = choose_clusters(embedding, registry.clusterer(name))
    assert [score.k for score in clusters.scores] == [2, 3, 4, 5, 6]
    assert agreement(clusters.labels, labels) == 1


def test_a_count_that_seeds_disagree_on_is_passed_over():
    embedding, labels = blobs(4)

    def fit(embedding, k, seed):
        if k == 4 and seed % 2:
            return np.random.default_rng(seed).permutation(labels)
        return np.minimum(labels, k - 1) if k <= 4 else np.arange(24) % k

    clusters = choose_clusters(embedding, lp.Clusterer("fickle", fit))
    assert max(clusters.scores, key=lambda score: score.separation).k == 4
    assert clusters.count == 3


@pytest.mark.parametrize(("rows", "k", "count"), [(1, 0, 1), (2, 0, 1), (3, 0, 2), (2, 5, 2)])
def test_few_tasks_make_few_clusters(rows, k, count):
    embedding = np.arange(rows, dtype=float)[:, None] ** 2
    assert choose_clusters(embedding, registry.clusterer("kmeans"), k).count == count


def test_a_clusterer_that_returns_too_few_labels_is_named():
    with pytest.raises(lp.InputError, match="'short' must return one label for each of the 24"):
        choose_clusters(blobs(2)[0], lp.Clusterer("short", lambda *_: [0, 1]))
