"""Draw SGD against GD from asv's latest full results: python benchmarks/figure.py [OUTPUT]"""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
PREFIX = "steps.Steps.track_"


def latest_results() -> dict[str, dict]:
    """The headline's results by name, each with asv's columns "result" and "params"."""
    for path in sorted(ROOT.glob(".asv/results/*/*.json"), key=lambda path: -path.stat().st_mtime):
        saved = json.loads(path.read_text())
        found = {
            name.removeprefix(PREFIX): dict(zip(saved["result_columns"], row, strict=False))
            for name, row in saved.get("results", {}).items()
            if name.startswith(PREFIX)
        }
        if len(found) == 3 and all(row["result"] and None not in row["result"] for row in found.values()):
            return found
    sys.exit("asv has no results for the steps benchmark: run `make bench` first")


def draw(results: dict[str, dict]) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    titles = {"time_per_step": "One step", "time_to_loss": "A fit to within 1% of the lowest loss"}
    for ax, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        methods, sizes = results[name]["params"]
        seconds = np.reshape(results[name]["result"], (len(methods), len(sizes)))
        for method, line, exponent in zip(methods, seconds, results["exponent"]["result"], strict=True):
            growth = f" ∝ $N^{{{exponent:.2f}}}$" if name == "time_per_step" else ""
            ax.loglog(np.array(sizes, float), line, marker="o", label=method.strip("'") + growth)
        ax.set(title=title, xlabel="rows, N", ylabel="seconds")
        ax.grid(alpha=0.3)
        ax.legend()
    return figure


if __name__ == "__main__":
    draw(latest_results()).savefig(sys.argv[1] if len(sys.argv) > 1 else ROOT / "docs/sgd_against_gd.png", dpi=110)
