import copy

import numpy as np
import pytest
import sympy as sp

import lampinn as lp
from lampinn import registry

x = lp.coordinates("x")
u = lp.fields("u", x)
k = lp.parameter("k", 0.5, 1.5)


def decay(reference):
    conditions = {"x_min": u - 1, "x_max": u - sp.exp(-k)}
    equation = u.diff(x, 2) - k**2 * u
    return lp.Family("decay", lp.Box({x: (0, 1)}), equation, conditions, reference=reference)


@pytest.mark.parametrize(
    "reference", [{"u": sp.exp(-k * x)}, lambda task, at: {"u": np.exp(-task["k"] * at["x"])}]
)
def test_a_right_reference_passes(reference):
    lp.check_family(decay(reference))


@pytest.mark.parametrize(
    ("reference", "place"),
    [
        ({"u": sp.exp(-k * x) + 1e-6 * x * (1 - x)}, "equation 1"),
        ({"u": sp.exp(k * x)}, "x_max"),
        (lambda task, at: {"u": np.exp(-task["k"] * at["x"] ** 2)}, "equation 1"),
        (lambda task, at: {"u": np.exp(-at["x"])}, "x_max"),
        (lambda task, at: {"u": np.nan * at["x"]}, "equation 1"),
    ],
)
def test_a_wrong_reference_is_named(reference, place):
    with pytest.raises(AssertionError, match=f"reference of decay .* misses .*{place}"):
        lp.check_family(decay(reference))


@pytest.mark.parametrize("name", ["kmeans", "gaussian-mixture", "agglomerative"])
def test_the_shipped_clusterers_pass(name):
    lp.check_clusterer(name)


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda rows, k, seed: rows[:, :1] > 1, r"shape \(27, 1\)"),
        (lambda rows, k, seed: np.arange(len(rows)) % k, "does not find three distant groups"),
        (lambda rows, k, seed: rows.argmax(axis=1), "more than 2 clusters"),
    ],
)
def test_a_wrong_clusterer_fails(fit, message):
    with pytest.raises(AssertionError, match=message):
        lp.check_clusterer(lp.Clusterer("wrong", fit))


class FirstTask(lp.Method):
    name = "first-task"

    def __init__(self, overspend=1, duplicate=copy.deepcopy):
        self.overspend, self.duplicate = overspend, duplicate

    def train(self, context):
        network = context.network()
        context.fit(network, context.tasks[0], steps=self.overspend * context.budget)
        return network

    def start(self, context, state, task):
        return self.duplicate(state)


def test_a_sound_method_passes():
    lp.check_method(FirstTask(), decay(None))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (FirstTask(overspend=2), "spends 1200 of 600"),
        (FirstTask(duplicate=lambda state: state), "shares trained weights"),
        (FirstTask(duplicate=lambda state: None), "must start from a torch.nn.Module"),
        (FirstTask(duplicate=lambda state: state.requires_grad_(False)), "does not train"),
    ],
)
def test_a_wrong_method_fails(method, message):
    with pytest.raises(AssertionError, match=message):
        lp.check_method(method, decay(None))


@pytest.mark.slow
def test_the_shipped_methods_pass():
    for name in registry.methods():
        lp.check_method(name)
