import numpy as np
import pytest
import sympy as sp
import torch

import lampinn as lp
from lampinn import registry
from lampinn.lam.checkpoints import Checkpoints
from lampinn.lam.clusters import Clusters
from lampinn.lam.paper import survey, train_paper
from lampinn.lam.transfer import transfer
from lampinn.lam.two_phase import plan_rounds, train_round
from lampinn.lam.work import Work
from lampinn.network import widen
from lampinn.solvers.scoring import score

x = lp.coordinates("x")
u = lp.fields("u", x)


def on_a_line(equation, left=u):
    box, conditions = lp.Box({x: (0, 1)}), {"x_min": left, "x_max": []}
    return lp.Family("line", domain=box, equations=[equation], conditions=conditions)


def train(family, settings, work=None):
    return train_paper(family, settings, registry.clusterer("kmeans"), work)


@pytest.fixture(scope="module")
def trained(waves, tiny):
    return train(waves, tiny())


def test_transfer_solves_unseen_tasks_with_clipped_routing(waves, tiny, trained):
    for solution in transfer(waves, tiny(routing_rate=0.5), trained, waves.benchmark, steps=500):
        assert (solution.status, solution.steps) == ("budget", 500)
        assert score(solution, waves)[1] < 0.02
        routing = solution.windows[0].networks[0].weights[0, trained.shape.routing]
        assert ((routing >= 0) & (routing <= 1) & (routing != 0.5)).all()


def test_the_first_input_network_stays_the_reference(new_context, trained):
    context = new_context()
    reference, layers = survey(context, context.settings, Work()), trained.shape.layers
    first = reference.weights[layers[0].span]
    assert [np.array_equal(trained.weights[layer.span], first) for layer in layers[:3]] == [
        True,
        False,
        False,
    ]


def test_rounds_go_outwards_from_the_reference_and_small_clusters_repeat():
    embedding = np.array([[5.0], [1], [0], [-2], [9], [3], [4]])
    clusters = Clusters(np.array([0, 1, 0, 0, 1, 0, 0]))
    assert plan_rounds(embedding, clusters, 2) == [[2, 1], [3, 4], [5, 1], [6, 4], [0, 1]]


def test_a_round_is_the_papers_two_phases(new_context):
    """Against the same round written out on modules, in torch's own Adam."""
    context = new_context(precision="float64", cluster_steps=4, meta_steps=3)
    settings, tasks = context.settings, [context.tasks[0], context.tasks[8]]
    shape, weights = widen(context.shape, context.initial(), 2)
    found, _, _ = train_round(context, settings, shape, weights, tasks)

    network = context.network(weights, shape)

    def loss(j):
        network.routing.data = torch.tensor([[1, 0.1], [0.1, 1]], dtype=torch.float64)[j]
        return context.loss(network, tasks[j])

    for j in range(2):
        own = [*network.inputs[j + 1].parameters(), *network.meta.parameters()]
        context.minimise(own, lambda _, j=j: loss(j), 4, settings.rate)
    context.minimise(network.meta.parameters(), lambda _: loss(0) + loss(1), 3, settings.meta_rate)
    expected = torch.cat([tensor.flatten() for tensor in network.layers().tensors()])
    torch.testing.assert_close(found[:-2], expected[:-2])


def test_training_goes_on_from_its_finished_pieces(waves, tiny, trained, tmp_path):
    work = Work(checkpoints=Checkpoints(tmp_path))
    train(waves, tiny(), work)
    pieces = sorted(tmp_path.iterdir())
    for piece in pieces[::2]:
        piece.unlink()
    assert len(pieces) > 6
    assert np.array_equal(train(waves, tiny(), work).weights, trained.weights)


@pytest.mark.parametrize("slope", [sp.Integer(2), lp.parameter("s", 1, 3, levels=(1, 3))])
def test_one_or_two_tasks_need_no_clusters(tiny, slope):
    family, settings = on_a_line(u.diff(x) - slope), tiny(clusters=0)
    trained = train(family, settings)
    (solution,) = transfer(family, settings, trained, [family.centre])
    assert trained.clusters.count == 1
    assert solution.evaluate({"x": 0.5})["u"] == pytest.approx(
        family.centre.get("s", 2) / 2, abs=0.02
    )


def test_a_task_that_overflows_diverges_alone_and_gives_no_values(waves, tiny, trained):
    good, bad = transfer(waves, tiny(), trained, [waves.centre, {"a": 1e30, "k": 2.0}], steps=5)
    assert (good.status, bad.status) == ("budget", "diverged")
    assert np.isnan(bad.evaluate({"x": 0.5})["u"])


def test_a_round_that_diverges_is_undone(new_context, trained):
    context, tasks = new_context(), [{"a": 1e30, "k": 2.0}] * 2
    weights, losses, _ = train_round(
        context, context.settings, trained.shape, context.tensor(trained.weights), tasks
    )
    assert not np.isfinite(losses).any()
    assert np.array_equal(weights, trained.weights)


def test_a_reference_that_diverges_is_refused(tiny):
    with pytest.raises(lp.InputError, match="not finite on its centre task"):
        train(on_a_line(u.diff(x) - sp.sqrt(-1 - u**2 + x / 2)), tiny())


def test_measurements_join_the_loss(waves, tiny, trained):
    task, data = waves.centre, {"x": [0.0], "u": [0.5]}  # the equation alone gives u(0) = 0
    (solution,) = transfer(waves, tiny(condition_weight=10), trained, [task], data=data)
    assert solution.evaluate({"x": 0.0})["u"] > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_preset_meets_its_error_on_the_authors_tasks(reference_dir, seed):
    folder, errors = reference_dir / "elasticity", []
    model = lp.train("elasticity", preset="paper", seed=seed)
    for row in np.genfromtxt(folder / "tasks.csv", delimiter=",", names=True):
        case = np.genfromtxt(folder / f"case-{row['case']:02.0f}.csv", delimiter=",", names=True)
        solution = model.solve({name: row[name] for name in "Efk"})
        found = solution.evaluate({"x": case["x"], "y": case["y"]})
        assert solution.steps <= 1000
        errors.append(np.hypot(found["u"], found["v"]) - np.hypot(case["u"], case["v"]))
    print(f"seed {seed}: mean MSE {np.mean(np.square(errors)):.1e}")
    assert np.mean(np.square(errors)) <= 1e-5
