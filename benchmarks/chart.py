"""Draw the tables of leads in docs/benchmarks.md as the pictures beside them: python -m benchmarks.chart"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"


def draw_leads(leads: dict[str, tuple[float, bool]], path: str | Path) -> None:
    """A bar for each name's (lead, whether it is only a lower bound)."""
    figure = Figure((9, 1 + 0.25 * len(leads)), layout="constrained")
    ax = figure.subplots()
    names, lengths = [name.replace("$", r"\$") for name in leads], [lead - 1 for lead, _ in leads.values()]
    bars = ax.barh(names, lengths, left=1)
    ax.bar_label(
        bars, [f" {'> ' * bounded}{lead:.{int(lead < 100)}f}x " for lead, bounded in leads.values()], fontsize=8
    )
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xlabel="the fastest peer's time over fastlin's", xscale="log", ylim=(len(leads) - 0.4, -0.6))
    ax.set_xticks([0.5, 1, 2, 3, 5, 10, 30, 100, 300])
    ax.set_xlim(min(0.8 * (min(lengths) + 1), 1), 1.7 * (max(lengths) + 1))
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.minorticks_off()
    ax.tick_params(labelsize=8)
    figure.savefig(path)


def main() -> None:
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    for picture, table in re.findall(r"!\[.*\]\((.*)\)\n\n((?:\|.*\n)+)", page):
        rows = re.findall(r"^\| (.*?) \|.*?\| (> )?([\d.]+)x \|", table, re.MULTILINE)
        draw_leads({name: (float(lead), bool(bounded)) for name, bounded, lead in rows}, DOCS / picture)


if __name__ == "__main__":
    main()
