"""`PhysicsLoss` and `RoutedNetwork` in a user's own torch loop."""

import copy
import math
import pickle

import pytest
import sympy as sp
import torch
from torch import nn

import lampinn as lp
from by_hand import slopes
from kernel_cases import TOLERANCES, assert_close
from lampinn.problem.sampling import sample
from lampinn.problem.scaling import family_scales

x, t = lp.coordinates("x t")
u = lp.fields("u", x, t)
nu, A = lp.parameter("nu", 0.003, 0.1, scale="log"), lp.parameter("A", 0.5, 1.5)
BURGERS = lp.Family(
    "my-burgers",
    domain=lp.Box({x: (-1, 1), t: (0, 1)}),
    time=t,
    equations=[sp.Eq(u.diff(t) + u * u.diff(x), nu * u.diff(x, 2))],
    conditions={"t_min": sp.Eq(u, -A * sp.sin(sp.pi * x)), "x_min": u, "x_max": u},
)
TASK = {"nu": 0.02, "A": 1.2}
POINTS = {"interior": 120, "boundary": 17, "seed": 3}


def routed(family=BURGERS, dtype=torch.float64, **sizes):
    torch.manual_seed(0)
    sizes = {"clusters": 2, "width": 9, "input_depth": 2, "meta_depth": 1} | sizes
    return lp.RoutedNetwork(family, **sizes).to(dtype)


def physics_loss(backend="cpu", family=BURGERS, **options):
    return lp.PhysicsLoss(family, **POINTS | options, backend=backend)


def burgers_by_hand(network):
    """The loss from the network's own forward pass and the equation as one would type it."""
    total = 0
    for term, points in sample(BURGERS, TASK, **POINTS).items():
        xt = torch.tensor(points.coordinates, requires_grad=True)
        residual = field = network(xt)[:, 0]
        if term.name == "interior":
            u_x, u_t = slopes(field, xt).T
            residual = u_t + field * u_x - TASK["nu"] * slopes(u_x, xt)[:, 0]
        elif term.name == "t_min":
            residual = field + TASK["A"] * torch.sin(math.pi * xt[:, 0])
        total = total + (residual / family_scales(BURGERS).sizes[term.name][0]).square().mean()
    return total


def gradient(loss, network, **options):
    parameters = [p for p in network.parameters() if p.requires_grad]
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, parameters, **options)])


@pytest.mark.parametrize("backend", ["cpu", "torch", "auto"])
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("clusters", [0, 3])
def test_every_backend_gives_the_loss_written_by_hand(backend, dtype, clusters):
    network = routed(dtype=dtype, clusters=clusters)
    exact = copy.deepcopy(network).double()
    true = burgers_by_hand(exact)

    loss = physics_loss(backend)(network, TASK)
    loss.backward()

    assert_close(loss.detach(), true.detach(), dtype)
    found = torch.cat([p.grad.flatten() for p in network.parameters()])
    assert_close(found, gradient(true, exact), dtype)


def test_any_module_can_be_the_network():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(2, 6), nn.SiLU(), nn.Linear(6, 1)).double()
    loss, true = physics_loss("auto")(network, TASK), burgers_by_hand(network)
    assert_close(gradient(loss, network), gradient(true, network), torch.float64)


def test_a_subclass_is_trained_through_its_own_forward():
    class Pinned(lp.RoutedNetwork):
        def forward(self, coordinates):
            return (1 - coordinates[:, :1] ** 2) * super().forward(coordinates)

    network = Pinned(BURGERS, clusters=1, width=5).double()
    assert_close(
        physics_loss()(network, TASK).detach(), burgers_by_hand(network).detach(), torch.float64
    )


def test_a_wrapped_network_keeps_its_loss_on_a_periodic_and_moving_domain():
    domain, start = lp.Box({x: (0, 1), t: (0, A)}), {"t_min": u - sp.sin(2 * sp.pi * x)}
    family = lp.Family("ring", domain, u.diff(t) - nu * u.diff(x, 2), start, time=t, periodic=x)
    network, loss = routed(family), physics_loss(family=family)
    assert loss(nn.Sequential(network), TASK).item() == pytest.approx(loss(network, TASK).item())


def test_a_plain_module_pays_for_not_being_periodic():
    """sin(πx) solves the equation and agrees at both ends, but its slope does not."""
    w = lp.fields("w", x)

    class Arch(nn.Module):
        def forward(self, coordinates):
            return torch.sin(math.pi * coordinates)

    equation = (w - sp.sin(sp.pi * x)).diff(x, 2) - (w - sp.sin(sp.pi * x))
    family = lp.Family("ring", lp.Box({x: (0, 1)}), equation, periodic=x)
    (amplitude,) = family_scales(family).amplitude
    assert physics_loss(family=family)(Arch()).item() == pytest.approx(amplitude**-2, rel=1e-4)


def test_the_authors_network_has_their_parameter_count():
    network = lp.RoutedNetwork(lp.family("elasticity"), 3, width=64, input_depth=2, meta_depth=3)
    assert sum(p.numel() for p in network.parameters()) == 30_021


def test_no_clusters_is_a_plain_mlp():
    network = routed(clusters=0, width=5, input_depth=1, meta_depth=2)
    weights = [tuple(p.shape) for p in network.parameters() if p.dim() == 2]
    assert weights == [(5, 2), (5, 5), (5, 5), (1, 5)]
    assert len(list(network.parameters())) == 8


def test_the_seed_chooses_the_points():
    first, again, other = (physics_loss(seed=seed)(routed(), TASK) for seed in (1, 1, 2))
    assert first == again != other


def test_the_loss_composes_with_autograd():
    """Scaled, summed over tasks and accumulated, with a frozen layer and a frozen bias."""
    found = []
    for backend in ("cpu", "torch"):
        network, loss = routed(), physics_loss(backend)
        network.inputs[0].requires_grad_(False)
        network.meta[0].bias.requires_grad_(False)
        (3 * loss(network, TASK).sqrt() + loss(network, BURGERS.centre)).backward()
        loss(network, TASK).backward()
        assert all((p.grad is not None) == p.requires_grad for p in network.parameters())
        found.append(torch.cat([p.grad.flatten() for p in network.parameters() if p.requires_grad]))
    assert_close(*found, torch.float64)


@pytest.mark.parametrize("frozen", [False, True])
def test_second_derivatives_in_the_weights(frozen):
    network = routed()
    network.inputs[0].requires_grad_(not frozen)
    products = [
        gradient(gradient(loss, network, create_graph=True).square().sum(), network)
        for loss in (physics_loss()(network, TASK), burgers_by_hand(network))
    ]
    assert_close(*products, torch.float64)


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_validation_between_training_steps(backend, mode):
    network, loss = routed(), physics_loss(backend)
    with mode():
        value = loss(network, TASK)
    assert not value.requires_grad
    true = burgers_by_hand(network)
    assert_close(value, true.detach(), torch.float64)
    assert_close(gradient(loss(network, TASK), network), gradient(true, network), torch.float64)


def test_a_users_loop_trains():
    network, loss = routed(dtype=torch.float32), physics_loss()
    optimiser = torch.optim.LBFGS(network.parameters(), max_iter=60, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        value = loss(network, TASK)
        value.backward()
        return value

    first = optimiser.step(closure)
    assert loss(network, TASK) < first / 5


def test_networks_can_be_saved_copied_and_sent():
    network, loss = routed(), physics_loss()
    loaded = lp.RoutedNetwork(BURGERS, 2, 9, 2, 1).double()
    loaded.load_state_dict(network.state_dict())
    for twin in (loaded, copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        assert loss(twin, TASK) == loss(network, TASK)


@pytest.mark.parametrize("backend", ["cpu", "torch"])
@pytest.mark.parametrize("layer", [0, -1])
def test_a_nan_weight_gives_a_nan_loss(backend, layer):
    network = routed()
    [p for p in network.parameters() if p.dim() == 2][layer].detach()[0, 0] = math.nan
    assert physics_loss(backend)(network, TASK).isnan()


@pytest.mark.parametrize("activation", ["tanh", "sin"])
@pytest.mark.parametrize("factor", [1e-6, 30, 1e4])
def test_tiny_and_saturating_weights(activation, factor):
    network = routed(activation=activation, input_depth=1, meta_depth=0)
    for parameter in network.inputs.parameters():
        parameter.detach().mul_(factor)
    loss, true = physics_loss()(network, TASK), burgers_by_hand(network)
    assert_close(loss.detach(), true.detach(), torch.float64)
    assert_close(gradient(loss, network), gradient(true, network), torch.float64)


def test_single_precision_holds_in_extreme_units():
    """A silicon beam, micrometres long, in SI units."""
    w = lp.fields("w", x)
    stiffness = lp.parameter("E", 1e11, 2e11) * 1e-27
    clamped = [w, w.diff(x)]
    beam = lp.Family(
        "beam",
        domain=lp.Box({x: (0, 2e-5)}),
        equations=[sp.Eq(stiffness * w.diff(x, 4), 1e-3)],
        conditions={"x_min": clamped, "x_max": clamped},
    )
    single = routed(beam, torch.float32)
    double = copy.deepcopy(single).double()
    found = gradient(physics_loss("cpu", beam)(single, beam.centre), single)
    true = gradient(physics_loss("torch", beam)(double, beam.centre), double)
    assert_close(found, true, torch.float32)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: physics_loss()(routed(), {"nu": 0.02}), "missing parameter 'A'"),
        (lambda: physics_loss()(routed(), TASK | {"mu": 1}), "unknown parameter 'mu'"),
        (lambda: physics_loss()(routed(), TASK | {"A": math.nan}), "finite"),
        (lambda: physics_loss()(routed(dtype=torch.float16), TASK), "float32 or float64"),
        (lambda: physics_loss()(routed(lp.family("elasticity")), TASK), "elasticity"),
        (lambda: physics_loss("gpu"), "gpu"),
        (lambda: physics_loss(interior=0), "interior"),
        (lambda: physics_loss(boundary=-1), "points, at least 1, not -1"),
        (lambda: physics_loss(weights={"x_mid": 2}), "x_mid"),
        (lambda: physics_loss(weights={"x_min": -2})(routed(), TASK), "weight"),
        (lambda: routed(width=0), "width"),
        (lambda: routed(width=10**6), "width"),
        (lambda: routed(clusters=2.5), "clusters"),
        (lambda: routed(activation="relu"), "relu"),
        (lambda: routed()(torch.zeros(4, 3)), "x, t"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(lp.InputError, match=cause):
        mistake()
