"""The closing table of ratios to the peers, as Markdown."""

from collections import defaultdict
from statistics import geometric_mean

FUSED, ONE_THREAD, AUTOGRAD = "lampinn", "lampinn-1-thread", "autograd"
COMPILED = ("torch.compile", "jax")


class Results:
    def __init__(self):
        self.seconds = defaultdict(dict)  # by (size, operation), then peer: its fastest layout's
        self.first_calls = defaultdict(list)  # by peer: seconds, compilation included
        self.operations = {}  # by (size, operation): those of its matrix products
        self.gemm_rates = {}  # by precision: operations a second
        self.notes = []

    def add(self, size, operation, name, seconds, first_call):
        peer = name.split("/")[0]
        row = self.seconds[size, operation + (", TF32 peers" if name.endswith("/tf32") else "")]
        row[peer] = min(seconds, row.get(peer, seconds))
        self.first_calls[peer].append(first_call)

    def report(self):
        rows, leads = [], defaultdict(list)
        for (size, label), row in self.seconds.items():
            operation = label.split(",")[0]
            ours = self.seconds.get((size, operation), {}).get(FUSED)
            if ours is None:
                continue
            lead = min((row[peer] / ours for peer in COMPILED if peer in row), default=None)
            if lead and size.on_grid:
                leads[label.replace("_", " ")].append(lead)
            share = self._share(size, operation, ours)
            rows.append(
                [
                    str(size),
                    label.replace("_", " "),
                    f"{ours * 1e3:.3g}" if ours < 0.1 else f"{ours * 1e3:.0f}",
                    *(_ratio(row.get(peer, 0) / ours) for peer in (AUTOGRAD, *COMPILED)),
                    f"{share:.0%}" if share else "",
                    _ratio(row.get(ONE_THREAD, 0) / ours),
                ]
            )
        header = ["size", "operation", "ms", AUTOGRAD, *COMPILED, "of GEMM rate", "from 1 thread"]
        return [*(_markdown(header, rows) if rows else []), *self._footer(leads)]

    def _share(self, size, operation, seconds):
        if (size, operation) in self.operations and size.precision in self.gemm_rates:
            return self.operations[size, operation] / seconds / self.gemm_rates[size.precision]
        return None

    def _footer(self, leads):
        for label, ratios in leads.items():
            yield (
                f"{label} on the grid: {geometric_mean(ratios):.2f} times the faster compiled peer "
                f"(geometric mean of {len(ratios)}, least {min(ratios):.2f})"
            )
        for precision, rate in self.gemm_rates.items():
            yield f"GEMM rate in {precision}: {rate / 1e9:,.0f} GFLOP/s"
        for peer, seconds in self.first_calls.items():
            span = f"{min(seconds):.1f} to {max(seconds):.1f} s"
            yield f"first call of {peer}, with any compiling: {span}"
        yield from self.notes


def _ratio(value):
    return f"{value:.2f}×" if value else ""


def _markdown(header, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines] + [""]
