"""Runs a comparison piece by piece, so that it can be shared out, interrupted and resumed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mean

from scipy.stats import qmc

from lampinn import registry
from lampinn.errors import InputError
from lampinn.lam.clusters import Clusterer
from lampinn.lam.context import Context
from lampinn.lam.lam_method import LamPinn
from lampinn.lam.method import Method
from lampinn.lam.settings import Settings
from lampinn.lam.trained import Trained
from lampinn.lam.work import Work
from lampinn.problem.design import tasks_at
from lampinn.problem.family import Family
from lampinn.solvers.solution import Window
from lampinn.study.comparison import experiments
from lampinn.study.comparison.cases import Row, case_of, outlying_cases
from lampinn.study.comparison.default_solver import default_rows
from lampinn.study.comparison.plan import CONVENTIONAL, CONVENTIONAL_FACTOR, Plan
from lampinn.study.comparison.protocol import Entrant, Protocol, Trial
from lampinn.study.comparison.rates import best_rates, search
from lampinn.study.comparison.statistics import LABEL, grouped
from lampinn.study.run import unseen_tasks

PUBLISHED = "lam/published"
VALIDATION_SEED = 104_729  # apart from the seeds that draw unseen tasks


@dataclass(frozen=True, eq=False)
class Findings:
    """Each list of rows but the last three has the method, variant and solver in every row."""

    protocol: Protocol
    surveyed: Trained  # the reference, embedding and clusters of the first seed
    windows: dict[str, list[Window]]  # by entrant, each task's fields with the first seed
    search: list[Row]
    runs: list[Row]  # at every budget of steps
    results: list[Row]  # at the full budget
    conventional: list[Row]
    ablations: list[Row]
    outlying: list[Row]
    layers: list[Row]
    cluster_counts: list[Row]
    probes: list[Row]


def run_study(family: Family, settings: Settings, plan: Plan, work: Work) -> Findings:
    methods = [variant for name in plan.methods for variant in registry.method(name).variants()]
    clusterer = registry.clusterer(settings.clusterer)
    with work.progress.stage("Reference and clusters"):
        settings, surveyed = work.once("pilot", _pilot, family, settings, clusterer, plan.draws)
    with work.progress.stage("Reference solutions"):
        protocol = _protocol(family, settings, clusterer, plan)
    seeds = protocol.seeds

    entrants, conventional, ablations = _entrants(methods, settings.transfer_steps)
    searched = [*entrants, *conventional]
    pieces = {entrant.key: (entrant,) for entrant in searched}
    searches = dict(zip(pieces, work.map("Rates", search, pieces, (protocol,)), strict=True))
    rates = {key: best_rates(rows, settings) for key, rows in searches.items()}
    # An ablation changes one thing, so it keeps the published form's rates.
    rates |= {ablation.key: rates[PUBLISHED] for ablation in ablations}

    jobs = {
        f"{entrant.key}/{seed}": (entrant, seed, rates[entrant.key], seed == seeds[0] and full)
        for group, full in ((conventional, False), (entrants, True), (ablations, False))
        for entrant in group
        for seed in seeds
    }
    trials: dict[str, Trial]
    trials = dict(zip(jobs, work.map("Methods", Protocol.trial, jobs, (protocol,)), strict=True))

    def rows_of(group: Sequence[Entrant], part: str = "rows", last: bool = False) -> list[Row]:
        return [
            entrant.label | {"seed": seed} | row | rates[entrant.key]
            for entrant in group
            for seed in seeds
            for row in getattr(trials[f"{entrant.key}/{seed}"], part)
            if not last or row["steps"] == entrant.steps
        ]

    runs, results = rows_of(searched), rows_of(entrants, last=True)
    if plan.default_solver:
        ladders, in_time = default_rows(protocol, _allowance(results), work)
        runs, results = runs + ladders, results + in_time

    clusterers = [entry.item for entry in registry.entries() if entry.kind == "clusterer"]
    with work.progress.stage("Layers, K and probes"):
        layers = work.once("layers", experiments.layer_study, protocol, surveyed)
        counts = work.once("K", experiments.cluster_counts, surveyed, clusterers, settings.seed)
        probes = work.once("probes", experiments.probe_budgets, protocol, surveyed)
    return Findings(
        protocol,
        surveyed,
        windows={entrant.key: trials[f"{entrant.key}/{seeds[0]}"].windows for entrant in entrants},
        search=[
            entrant.label | row | {"chosen": rates[entrant.key].items() <= row.items()}
            for entrant in searched
            for row in searches[entrant.key]
        ],
        runs=runs,
        results=results,
        conventional=rows_of(conventional, last=True),
        ablations=rows_of(ablations, last=True),
        outlying=rows_of(entrants, "outlying"),
        layers=layers,
        cluster_counts=counts,
        probes=probes,
    )


def _pilot(
    family: Family, settings: Settings, clusterer: Clusterer, draws: int
) -> tuple[Settings, Trained]:
    """Fixes the first layer and K for all methods and seeds. K sets the size that all match."""
    context = Context(family, settings, clusterer, draws)
    surveyed = LamPinn().survey(context)
    activation, frequency = context.first_layer
    count = surveyed.clusters.count
    return replace(settings, clusters=count, activation=activation, frequency=frequency), surveyed


def _protocol(family: Family, settings: Settings, clusterer: Clusterer, plan: Plan) -> Protocol:
    count = plan.validation_tasks if family.parameters else 1
    # A Latin hypercube reaches the hard end of every range, which a few random tasks may miss.
    strata = qmc.LatinHypercube(len(family.parameters), rng=VALIDATION_SEED + settings.seed)
    return Protocol(
        family,
        settings,
        clusterer,
        plan,
        cases=[case_of(family, task) for task in unseen_tasks(family, settings.seed)],
        outlying=outlying_cases(Context(family, settings, clusterer), plan.outlying_tasks),
        validation=tasks_at(family, strata.random(count)),
    )


def _entrants(methods: Sequence[Method], steps: int) -> tuple[list[Entrant], ...]:
    """The methods; and with LAM-PINN among them, the conventional PINN and the ablations."""
    entrants = [Entrant(method, steps, method.variant) for method in methods]
    if len({entrant.key for entrant in entrants}) < len(entrants):
        raise InputError("Two variants of a method have the same name.")
    if all(entrant.key != PUBLISHED for entrant in entrants):
        return entrants, [], []
    conventional = Entrant(registry.method("scratch"), CONVENTIONAL_FACTOR * steps, CONVENTIONAL)
    ablations = [Entrant(ablation, steps, ablation.variant) for ablation in LamPinn().ablations()]
    return entrants, [conventional], ablations


def _allowance(results: list[Row]) -> float:
    """The seconds that a task takes the first entrant that ran."""
    timed = grouped((row for row in results if "seconds" in row), *LABEL).values()
    return next((mean(row["seconds"] for row in rows) for rows in timed), 0.0)
