"""A comparison's numbers as tables: what the report draws, and what the CSV files hold."""

from pathlib import Path

from lampinn.files.table_writing import write_table
from lampinn.study.comparison.cases import Row
from lampinn.study.comparison.statistics import LABEL, measure_of, ratios, summarised
from lampinn.study.comparison.study import PUBLISHED, Findings

Tables = dict[str, list[Row]]

# Columns come in this order, then the rest as they are met, then the message.
_LEADING = (*LABEL, "seed", "task", "reach", "status", "measure", "mean", "sd", "mse", "rel_l2")


def tables_of(findings: Findings) -> Tables:
    results, measure = findings.results, measure_of(findings.results)
    adam = [row for row in results if row["solver"] == "adam"]
    ours = [row for row in adam if row["method"] == "lam"]
    published = [row for row in ours if row["variant"] == "published"]
    cases = findings.protocol.cases
    tasks = [_apart(case.task) for case in cases]
    return {
        "results": [row | tasks[row["task"] - 1] for row in results],
        "summary": summarised([*results, *findings.conventional], measure),
        "claims": ratios(ours, [*findings.conventional, *adam], measure),
        "curves": summarised(findings.runs, measure, "steps"),
        "conventional": findings.conventional,
        "ablations": summarised([*published, *findings.ablations], measure),
        "ablation-results": findings.ablations,
        "extrapolation": summarised(findings.outlying, measure, "reach"),
        "rates": findings.search,
        "layers": findings.layers,
        "clusters": findings.cluster_counts,
        "probes": findings.probes,
        "embedding": _embedding(findings),
        "routing": _routing(findings),
    }


def write_tables(folder: Path, tables: Tables) -> None:
    for name, rows in tables.items():
        if rows:
            found = dict.fromkeys(column for row in rows for column in row)
            columns = sorted(found, key=_place)
            with write_table(folder / f"{name}.csv", columns) as write:
                for row in rows:
                    write(row)


def _place(column: str) -> int:
    return _LEADING.index(column) if column in _LEADING else len(_LEADING) + (column == "message")


def _apart(task: dict[str, float]) -> Row:
    """Parameters under names that no other column has, since one may be called `rate`."""
    return {f"parameter:{name}": value for name, value in task.items()}


def _embedding(findings: Findings) -> list[Row]:
    surveyed, losses = findings.surveyed, ("first_loss", "last_loss", "mean_loss")
    names = [f"embedded:{name}" for name in (*findings.protocol.family.parameter_names, *losses)]
    columns = (surveyed.tasks, surveyed.losses, surveyed.embedding, surveyed.clusters.labels)
    return [
        _apart(task)
        | dict(zip(losses, measured.tolist(), strict=True))
        | dict(zip(names, embedded.tolist(), strict=True))
        | {"cluster": int(label) + 1}
        for task, measured, embedded, label in zip(*columns, strict=True)
    ]


def _routing(findings: Findings) -> list[Row]:
    rows = []
    for number, window in enumerate(findings.windows.get(PUBLISHED, []), start=1):
        shape, weights = window.networks[0]
        routes = enumerate(weights[0, shape.routing].tolist(), start=1)
        rows.append({"task": number} | {f"lambda_{cluster}": value for cluster, value in routes})
    return rows
