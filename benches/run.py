"""Run the benchmarks, each entrant in its own process, and print the ratios.

Arguments go to pytest to choose benchmarks: `python benches/run.py -k dense`.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

BENCHES = Path(__file__).parent
# The tests' own options would import every script here, to look for doctests.
PYTEST = [sys.executable, "-m", "pytest", "-q", "-W", "ignore", "-o", "addopts="]
# Fresh pages are slow on virtual machines, so every entrant keeps the memory that it frees.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")},
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
}


def pytest(*arguments):
    command = [*PYTEST, *arguments]
    return subprocess.run(
        command, cwd=BENCHES.parent, env=ENVIRONMENT, capture_output=True, text=True
    )


def measure(test):
    """The test's entries, or None if it failed."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        report.touch()  # A test that times nothing writes no report.
        finished = pytest(test, f"--benchmark-json={report}")
        if finished.returncode:
            print(finished.stdout + finished.stderr, file=sys.stderr)
            return None
        runs = json.loads(report.read_text() or "{}").get("benchmarks", [])
    if not runs:
        print(f"skipped: {test}", file=sys.stderr)
    return [
        {**run["extra_info"], "seconds": run["extra_info"]["seconds"] or run["stats"]["min"]}
        for run in runs
    ]


def judge(entries):
    """A workload's times, and the ratio to the fastest peer that gets the same answer."""
    ours = next((entry for entry in entries if entry["entrant"] == "fastlogit"), entries[0])
    expected, tolerance = np.array(ours["answer"]), ours["tolerance"]
    peers = {
        entry["entrant"]: {
            "seconds": entry["seconds"],
            "difference": float(np.max(abs(entry["answer"] - expected) / (1 + abs(expected)))),
        }
        for entry in sorted(entries, key=lambda entry: entry["seconds"])
        if entry is not ours
    }
    rival = next((name for name, peer in peers.items() if peer["difference"] <= tolerance), None)
    return {
        "seconds": ours["seconds"],
        "goal": ours["goal"],
        "tolerance": tolerance,
        "peers": peers,
        "rival": rival,
        "ratio": rival and peers[rival]["seconds"] / ours["seconds"],
    }


def duration(seconds):
    size, unit = next((s, u) for s, u in [(1, "s"), (1e-3, "ms"), (0, "µs")] if seconds >= s)
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def show(workload, result):
    verdict = f", {result['ratio']:.1f}× {result['rival']}" if result["rival"] else ""
    goal = f" (goal {result['goal']}×)" if result["goal"] else ""
    print(f"{workload}: {duration(result['seconds'])}{verdict}{goal}")
    for name, peer in result["peers"].items():
        agrees = "agrees" if peer["difference"] <= result["tolerance"] else "DISAGREES"
        print(f"    {name}: {duration(peer['seconds'])}, {agrees} ({peer['difference']:.0e})")


def main():
    listed = pytest("--collect-only", "-o", "testpaths=benches", *sys.argv[1:])
    if listed.returncode:
        sys.exit(listed.stdout + listed.stderr)
    workloads, failed = defaultdict(list), []
    for test in (line for line in listed.stdout.splitlines() if "::" in line):
        print(test, file=sys.stderr)
        if (entries := measure(test)) is None:
            failed.append(test)
        for entry in entries or []:
            workloads[entry["workload"]].append(entry)
    results = {workload: judge(entries) for workload, entries in workloads.items()}
    for workload, result in results.items():
        show(workload, result)
    record = BENCHES / "results" / "latest.json"
    record.parent.mkdir(exist_ok=True)
    earlier = json.loads(record.read_text()) if record.exists() else {}
    record.write_text(json.dumps(earlier | results, indent=1))
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}")
    if any(result["peers"] and not result["rival"] for result in results.values()):
        sys.exit("In some workload, no peer agrees with fastlogit.")


if __name__ == "__main__":
    main()
