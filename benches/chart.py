"""Rewrite the tables and the chart of docs/performance.md from the last `make bench`."""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt

from run import duration

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"


def table(results, with_goals):
    lines = ["| workload | fastlogit | fastest peer | ratio |" + " goal |" * with_goals]
    lines.append("| --- | ---: | --- | ---: |" + " ---: |" * with_goals)
    for workload, result in results.items():
        if result["rival"] and bool(result["goal"]) == with_goals:
            rival = f"{result['rival']}, {duration(result['peers'][result['rival']]['seconds'])}"
            cells = [workload, duration(result["seconds"]), rival, f"{result['ratio']:,.1f}×"]
            cells += [f"{result['goal']}×"] * with_goals
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def chart(results):
    shown = {name: result for name, result in results.items() if result["goal"]}
    figure, axes = plt.subplots(figsize=(9, 1 + 0.3 * len(shown)), layout="constrained")
    ratios = [result["ratio"] for result in shown.values()]
    axes.barh(list(shown), [ratio - 1 for ratio in ratios], left=1, color="#3b75af")
    for name, result in shown.items():
        place = 1.08 * max(result["ratio"], result["goal"])
        axes.text(place, name, f"{result['ratio']:,.1f}× {result['rival']}", va="center", size=8)
    goals = [result["goal"] for result in shown.values()]
    axes.scatter(goals, list(shown), marker="|", s=200, color="black", label="goal", zorder=3)
    axes.set(xscale="log", xlim=(1, max(ratios) * 4), xlabel="times as fast as the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.tick_params(axis="y", labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(ROOT / "docs" / "images" / "speed.png", dpi=100)


def main():
    results = json.loads((ROOT / "benches" / "results" / "latest.json").read_text())
    page = PAGE.read_text(encoding="utf-8")
    for mark, with_goals in (("goals", True), ("others", False)):
        block = f"<!-- {mark} -->\n{table(results, with_goals)}\n<!-- end -->"
        page = re.sub(f"<!-- {mark} -->.*?<!-- end -->", block, page, flags=re.DOTALL)
    PAGE.write_text(page, encoding="utf-8")
    chart(results)


if __name__ == "__main__":
    main()
