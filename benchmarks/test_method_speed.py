"""What a gradient evaluation costs each method, in training and on new tasks, beside the kernel."""

import time

import pytest
import torch

import lampinn as lp
from lampinn import registry
from lampinn.lam.settings import preset
from lampinn.study.comparison.plan import Plan, sized

VARIANTS = {
    f"{v.name}/{v.variant}": v for m in registry.methods() for v in registry.method(m).variants()
}
BUDGET, STEPS = 2000, 150


@pytest.fixture(scope="module", params=[16, 48], ids="width-{}".format)
def context(request, device):
    """On Burgers, on one thread, with a comparison's points already bound."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    fixed = {"width": request.param, "activation": "tanh", "frequency": 4, "clusters": 3}
    settings = sized(preset(backend=device, budget=BUDGET, **fixed), quick=False, asked=())
    context = lp.Context(lp.family("burgers"), settings, registry.clusterer("kmeans"), Plan.draws)
    for draw in range(context.draws):
        context.bounds([*context.tasks, *context.family.benchmark], draw)
    lp.LamPinn().survey(context)  # compiles and imports
    yield context
    torch.set_num_threads(threads)


def seconds_each(context, function, *arguments):
    """The function's result, and its CPU seconds for each evaluation that it spends."""
    context.spent, began = 0, time.process_time()
    result = function(*arguments)
    return result, (time.process_time() - began) / (context.spent or float("nan"))


@pytest.mark.parametrize("key", VARIANTS)
def test_a_methods_step(key, context, results):
    method, tasks = VARIANTS[key], list(context.family.benchmark)
    weights = context.initial().repeat(len(tasks), 1)
    _, kernel = seconds_each(context, context.adam, context.shape, weights, tasks, 0.01, 40)
    state, training = seconds_each(context, method.train, context)
    networks = [method.start(context, state, task) for task in tasks]
    before = context.losses(networks, tasks).sum()
    _, adapting = seconds_each(context, method.adapt, context, networks, tasks, STEPS, 0.003)
    assert context.losses(networks, tasks).sum() < before
    results.notes.append(
        f"{key}, width {context.settings.width}: the kernel's {kernel * 1e3:.2f} ms times "
        f"{training / kernel:.2f} in training and {adapting / kernel:.2f} on new tasks"
    )
