import numpy as np
import pytest
import sympy as sp
import torch
from torch import nn

import lampinn as lp
from lampinn.lam import engine


class Copied(lp.LayeredNetwork):
    """The same function from computed tensors, which keeps it off the native loop."""

    def __init__(self, inner):
        super().__init__(inner.family, inner.scales)
        self.inner = inner

    def layers(self):
        layers = self.inner.layers()
        return layers._replace(meta=[(weight * 1, bias * 1) for weight, bias in layers.meta])


def flat(network):
    return torch.cat([tensor.detach().flatten() for tensor in network.layers().tensors()])


def routed(context):
    shape = lp.Shape.of(context.family, 8, 1, 2, clusters=2)
    return shape, context.initial(shape)


@pytest.mark.parametrize("draws", [1, 2])
def test_the_native_and_the_python_loop_take_the_same_steps(new_context, draws):
    context = new_context(draws=draws, precision="float64", routing_rate=0.3, beta1=0.8, beta2=0.9)
    shape, weights = routed(context)
    native, copied = (context.network(weights, shape) for _ in range(2))
    for network in (native, copied):
        network.inputs[0].requires_grad_(False)
    visited = set()
    copied.routing.register_hook(lambda _: visited.update(copied.routing.tolist()))
    histories = []
    for network in (native, Copied(copied)):
        context.steps_taken = 0
        histories.append(context.fit(network, context.tasks[2], 20))

    np.testing.assert_allclose(*histories, rtol=1e-7)
    torch.testing.assert_close(flat(native), flat(copied))
    first = shape.layers[0].span
    assert flat(native)[first].equal(weights[first])
    assert {0.0, 1.0} & visited, "the clip was reached"


def test_chunks_and_batches_do_not_change_the_steps(new_context, monkeypatch):
    context = new_context()
    shape, weights = routed(context)
    alone, together = weights[None].clone(), weights.repeat(3, 1)
    context.adam(shape, alone, context.tasks[1:2], 0.01, 30)
    monkeypatch.setattr(engine, "_WORK_PER_CALL", 1)
    calls = []
    context.advance = calls.append
    context.adam(shape, together, context.tasks[:3], 0.01, 30)
    assert calls == [3] * 30
    torch.testing.assert_close(together[1], alone[0])


def test_every_way_to_a_gradient_is_counted(new_context):
    context = new_context(activation="auto", frequency=0)
    network, tasks = context.network(), context.tasks
    assert context.spent == 0
    context.fit(network, tasks[0], 7)
    context.losses([network] * 3, tasks[:3])
    context.loss(network, tasks[0], interior=2 * context.settings.interior)
    context.gradients(context.shape, context.initial().repeat(2, 1), tasks[:2])
    with torch.no_grad():
        context.losses([network] * 3, tasks[:3])
    assert context.spent == pytest.approx(7 + 3 + 2 + 2 + 1)


def test_a_draw_repeats_and_differs_from_another(new_context):
    context = new_context()
    network, task = context.network(), context.tasks[0]
    assert context.loss(network, task, draw=1) == new_context().loss(network, task, draw=1)
    assert context.loss(network, task, draw=1) != context.loss(network, task, draw=2)


def test_the_steps_take_the_draws_in_turn(new_context):
    context, fixed, hold = new_context(draws=3), new_context(), engine.STEPS_PER_DRAW
    weights, tasks = context.initial()[None], context.tasks[:1]
    each = [float(fixed.values(context.shape, weights, tasks, draw)) for draw in (0, 1, 2, 0)]
    parts = [context.adam(context.shape, weights, tasks, 0, n)[0] for n in (3, 4 * hold - 3)]
    np.testing.assert_allclose(np.concatenate(parts), np.repeat(each, hold), rtol=1e-6)


def test_the_curvature_is_the_hessian_in_the_weights_that_the_residuals_are_linear_in(new_context):
    context = new_context(precision="float64")
    shape, weights, tasks = context.shape, context.initial()[None], context.tasks[:1]
    head, moved = shape.layers[-1].span, weights.clone()
    moved[:, head] += 1
    (loss, before), (_, after) = (context.gradients(shape, w, tasks) for w in (weights, moved))
    found, (matrix,) = context.curvatures(shape, weights, tasks)
    torch.testing.assert_close(found, loss)
    torch.testing.assert_close(2 * matrix[head, head].sum(1), (after - before)[0, head])


def test_an_option_that_the_shared_adam_lacks_is_refused(new_context):
    weight = nn.Parameter(torch.ones(2))
    with pytest.raises(lp.InputError, match="weight_decay"):
        new_context().minimise([{"params": weight, "weight_decay": 1}], lambda _: weight, 1)
    new_context().minimise([{"params": weight, "lr": 0.5}], lambda _: weight, 1)
    assert weight.tolist() == pytest.approx([0.5, 0.5])


def test_any_module_can_be_fitted(new_context):
    torch.manual_seed(0)
    network, context = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)), new_context()
    history = context.fit(network, {"a": 1.0, "k": 1.0}, 100, rate=0.05)
    assert history[-1] < history[0] / 10


def test_one_network_on_two_tasks_follows_their_summed_loss(new_context):
    context = new_context(precision="float64")
    weights, tasks = context.initial(), context.tasks[:2]
    network, rows = context.network(weights), weights.repeat(2, 1)
    context.fit_many([network, network], tasks, 10)
    context.adam(context.shape, rows, tasks, context.rate, 10, tied=True)
    torch.testing.assert_close(flat(network), rows[0])


@pytest.mark.parametrize(("input_depth", "clusters"), [(1, 3), (2, 6)])
def test_the_plain_network_is_as_large_as_the_routed_one(new_context, input_depth, clusters):
    context = new_context(width=24, input_depth=input_depth, clusters=clusters)
    size = lp.Shape.of(context.family, 24, input_depth, 2, clusters).size
    assert context.shape.size == pytest.approx(size, rel=0.04)


def test_the_first_layer_follows_the_frequency_of_the_solution(new_context):
    x = lp.coordinates("x")
    u = lp.fields("u", x)

    def frequency(k):
        family = lp.Family(
            "wave",
            domain=lp.Box({x: (-1, 1)}),
            equations=[u.diff(x, 2) + k**2 * sp.sin(k * x)],
            conditions={"x_min": u + sp.sin(k), "x_max": u - sp.sin(k)},
        )
        sizes = {"interior": 128, "reference_steps": 1000}
        return new_context(family, activation="auto", frequency=0, **sizes).first_layer.frequency

    assert frequency(1) <= 2
    assert frequency(20) >= 8
