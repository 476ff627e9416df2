"""Every method against the protocol, and each against what defines it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from lampinn_plugins.methods.dats import Dats
from lampinn_plugins.methods.maml import QUERY
from lampinn_plugins.methods.reptile import contrast
from torch import nn

from lampinn import registry
from lampinn.network import cluster_routes, flatten

NAMES = "lam scratch transfer nearest maml fomaml reptile dats mad p2inn hyper-lr conml".split()  # noqa: SIM905
VARIANTS = {f"{m.name}/{m.variant}": m for name in NAMES for m in registry.method(name).variants()}
TASK = {"a": 1.8, "k": 2.8}


@pytest.fixture(scope="module")
def learned(new_context):
    """A method with its context and state, trained once for all the tests."""
    known = {}

    def learn(name, variant="published", beta2=None):
        if (key := (name, variant, beta2)) not in known:
            method, context = VARIANTS[f"{name}/{variant}"], new_context(budget=2400, beta2=beta2)
            known[key] = (method, context, method.train(context), context.spent)
        return known[key]

    return learn


def flat(network):
    return flatten(network.layers())[1].detach()


def trained_count(network):
    return sum(p.numel() for p in network.parameters() if p.requires_grad)


@pytest.mark.parametrize("key", VARIANTS)
def test_a_method_spends_its_budget_and_adapts_a_copy_of_matched_size(learned, key):
    method, context, state, spent = learned(*key.split("/"))
    assert spent <= context.budget
    assert spent >= 0.9 * context.budget or method.name == "scratch"
    network = method.start(context, state, TASK)
    start = flat(network)
    assert len(start) == pytest.approx(context.shape.size, rel=0.1)
    before = context.loss(network, TASK)
    method.adapt(context, [network], [TASK], 60, context.rate)
    assert context.loss(network, TASK) < 0.9 * before
    assert flat(method.start(context, state, TASK)).equal(start) == (method.name != "scratch")


@pytest.mark.parametrize("name", ["mad", "p2inn", "hyper-lr"])
def test_stacked_tasks_take_the_steps_that_each_takes_alone(learned, name):
    method, context, state, _ = learned(name)
    tasks = [TASK, context.tasks[1]]
    together, alone = ([method.start(context, state, task) for task in tasks] for _ in range(2))
    method.adapt(context, together, tasks, 10, 1e-3)
    for stacked, network, task in zip(together, alone, tasks, strict=True):
        context.fit(network, task, 10, 1e-3)
        torch.testing.assert_close(flat(stacked), flat(network), atol=1e-4, rtol=0)


def test_transfer_has_solved_the_centre_task(learned):
    method, context, state, _ = learned("transfer")
    network = method.start(context, state, TASK)
    assert context.loss(network, context.family.centre) < 1e-3 * context.loss(network, TASK)


def test_nearest_starts_from_the_solved_design_task_that_is_nearest(learned):
    method, context, state, _ = learned("nearest")
    network = method.start(context, state, TASK)
    best = min(context.tasks, key=lambda task: context.loss(network, task))
    assert best == {"a": 2.0, "k": 3.0}


def test_mamls_gradient_is_that_of_the_adapted_loss_and_the_first_order_one_is_not(new_context):
    context = new_context(precision="float64")
    maml, first_order = (
        replace(VARIANTS[f"{n}/published"], inner_steps=3) for n in ("maml", "fomaml")
    )
    weights, tasks = context.initial(), context.tasks[::4]

    def adapted_loss(start):
        adapted = maml.inner_path(context, start, tasks)[-1]
        return context.values(context.shape, adapted, tasks, QUERY).mean()

    steps = 1e-5 * torch.randn(4, len(weights), generator=context.generator, dtype=torch.float64)
    changes = torch.stack(
        [(adapted_loss(weights + s) - adapted_loss(weights - s)) / 2 for s in steps]
    )
    exact, rough = (steps @ m.meta_gradient(context, weights, tasks) for m in (maml, first_order))
    torch.testing.assert_close(exact, changes, rtol=1e-5, atol=0)
    assert not torch.allclose(rough, changes, rtol=1e-2, atol=0)

    adapted = maml.inner_path(context, weights, tasks)[-1]
    at_the_end = context.gradients(context.shape, adapted, tasks, QUERY)[1].mean(0)
    torch.testing.assert_close(rough, steps @ at_the_end)


def test_reptile_moves_towards_the_weights_that_training_reaches(new_context):
    context, reptile = new_context(), VARIANTS["reptile/published"]
    weights = context.initial()
    network = context.network(weights)
    context.fit(network, TASK, reptile.inner_steps)
    torch.testing.assert_close(weights + reptile.direction(context, weights, [TASK]), flat(network))


def test_conmls_contrast_is_in_cosine_distances_and_its_step_lowers_it(new_context):
    context, conml = new_context(precision="float64"), VARIANTS["conml/published"]
    weights, tasks = context.initial(), [context.tasks[0], context.tasks[8]]
    partial, whole = (conml.adapted(context, weights, tasks, share) for share in (conml.subset, 1))
    cosine = nn.functional.cosine_similarity
    expected = (1 - cosine(partial, whole)).mean() - (1 - cosine(*whole, dim=0))
    torch.testing.assert_close(contrast(partial, whole), expected)

    extra = conml.direction(context, weights, tasks) - (whole.mean(0) - weights)
    assert contrast(partial + extra, whole + extra) < contrast(partial, whole)


def test_mads_codes_tell_the_tasks_apart(learned):
    _, context, manifold, _ = learned("mad")
    weights = manifold.weights(manifold.codes)
    for own in (0, 8):
        assert context.values(context.shape, weights, [context.tasks[own]] * 9).argmin() == own


def test_dats_gives_the_largest_share_to_the_task_that_is_left_unsolved(learned):
    _, context, solved, _ = learned("nearest")
    hard, weights = 5, solved.clone()
    weights[hard] = context.initial()
    shares = Dats().shares(context, [weights.requires_grad_()], weights)
    assert shares.argmax() == hard
    assert shares[hard] > 2 * shares.median()
    assert float(shares.sum()) == pytest.approx(1)


def test_dats_turns_shares_into_points(new_context, monkeypatch):
    monkeypatch.setattr(Dats, "shares", lambda *_: torch.tensor([5.0] + [0.5] * 8) / 9)
    context, counts = new_context(budget=400), {}
    original = context.flat_losses

    def spy(shape, weights, tasks, interior):
        counts.update(zip(map(context.tasks.index, tasks), interior, strict=True))
        return original(shape, weights, tasks, interior=interior)

    monkeypatch.setattr(context, "flat_losses", spy)
    Dats().train(context)
    assert [counts[task] for task in range(9)] == [5 * 48] + [48 // 2] * 8


def test_dats_weights_solve_the_favoured_task_better(new_context, monkeypatch):
    def first_loss(shares):
        monkeypatch.setattr(Dats, "shares", lambda *_: torch.tensor(shares))
        return Dats(variant="weights").train(new_context()).losses([0])

    assert first_loss([0.6] + [0.05] * 8) < first_loss([1 / 9] * 9)


@pytest.mark.parametrize("name", ["p2inn", "hyper-lr"])
def test_a_conditioned_start_already_fits_its_own_task(learned, name):
    method, context, state, _ = learned(name)
    networks = [method.start(context, state, task) for task in context.tasks]
    for own in (0, 8):
        assert context.losses(networks, [context.tasks[own]] * 9).argmin() == own


def test_p2inn_modulates_singular_values_from_an_unchanged_network(learned):
    method, context, state, _ = learned("p2inn")
    network = method.start(context, state, TASK)
    whole = VARIANTS["p2inn/all-weights"].start(context, state, TASK)
    torch.testing.assert_close(flat(network), flat(whole), atol=1e-5, rtol=0)
    assert trained_count(network) == 3 * context.shape.width

    left, _, right = torch.linalg.svd(whole.meta[0].weight.detach())
    context.fit(network, TASK, 20)
    core = left.T @ network.layers().meta[0][0].detach() @ right.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)


def test_hyper_lr_keeps_its_bases_and_its_zeros_set_the_rank(learned):
    method, context, state, _ = learned("hyper-lr")
    network, width = method.start(context, state, TASK), context.shape.width
    assert trained_count(network) == 2 * width + 2 * width + width + 1
    values = state.coefficients(context.places([TASK]))[0]
    assert (values >= 0).all()
    for (matrix, bias), own in zip(network.layers().meta[:-1], values, strict=True):
        assert torch.linalg.matrix_rank(matrix, atol=1e-5) == (own > 0).sum()
        assert not bias.any()


def test_the_ablations_each_remove_one_idea(new_context):
    lam = registry.method("lam")
    without, random, fixed = lam.ablations()
    measured = lam.survey(new_context()).embedding
    for ablation, deviation in ((without, 0), (random, 1)):
        embedding = ablation.survey(new_context()).embedding
        np.testing.assert_array_equal(embedding[:, :2], measured[:, :2])
        np.testing.assert_allclose(embedding[:, 2:].std(axis=0), deviation)
        assert not np.allclose(embedding, measured)
    context = new_context()
    network = fixed.start(context, fixed.train(context), TASK)
    context.fit(network, TASK, 10)
    assert network.routing.tolist() == [0.5, 0.5]


def test_short_turns_forget_less_than_one_pass_over_the_design(new_context):
    def mean_loss(**turns):
        context = new_context(budget=2400, **turns)
        trained = registry.method("lam").train(context)
        weights = context.tensor(trained.weights).repeat(9, 1)
        routes = cluster_routes(trained.clusters.count)[trained.clusters.labels]
        weights[:, trained.shape.routing] = context.tensor(routes)
        return context.values(trained.shape, weights, context.tasks).mean()

    assert mean_loss(cluster_steps=8, meta_steps=2) < mean_loss(cluster_steps=800, meta_steps=200)


@pytest.mark.parametrize("name", ["lam", "transfer"])
@pytest.mark.parametrize(("beta2", "gain"), [(0.999, 3), (None, 1.5)], ids=["textbook", "default"])
def test_preconditioning_speeds_adam_up_within_the_same_budget(learned, name, beta2, gain):
    losses = {}
    for variant in ("published", "preconditioned"):
        method, context, state, _ = learned(name, variant, beta2)
        reached = []
        for rate in (0.003, 0.01, 0.03, 0.1):
            network, before = method.start(context, state, TASK), context.spent
            method.adapt(context, [network], [TASK], 200, rate)
            assert 180 < context.spent - before <= 200
            reached.append(context.loss(network, TASK))
        losses[variant] = min(reached)
    assert losses["preconditioned"] < losses["published"] / gain


@pytest.mark.parametrize("steps", [0, 1, 30, 90])
def test_preconditioning_keeps_to_a_small_budget(learned, steps):
    method, context, state, _ = learned("lam", "preconditioned")
    network, before = method.start(context, state, TASK), context.spent
    method.adapt(context, [network], [TASK], steps, 0.01)
    assert context.spent - before <= steps + 1e-9
