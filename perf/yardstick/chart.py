"""Draws the group `curve`: latency and bandwidth by size, for each MPI and for the floor."""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from samples import Samples, comparable

WINDOW = 64  # the messages in a step of `stream`
PANELS: dict[str, tuple[str, str, Callable[[int, float], float]]] = {
    "pingpong": ("Latency", "Half a round trip (µs)", lambda size, time: time / 2),
    "stream": ("Bandwidth", "MB/s", lambda size, time: WINDOW * size / time),
}
TITLES = {"rmpi": "rmpi", "openmpi": "Open MPI", "mpich": "MPICH", "mvapich": "MVAPICH", "impi": "Intel MPI"}


def common_distances(samples: Samples) -> set[str]:
    """Those at which every point of the chart has been measured."""
    cases = {case for case, _ in samples if case.startswith("curve/")}
    return {"near", "far"}.intersection(*(comparable(samples, case) for case in cases))


def draw(samples: Samples, rmpi_perf: Path, target: Path) -> None:
    distance = min(common_distances(samples), default=None) or sys.exit("the cores kept moving: raise --rounds")
    files = []
    for name, title in (TITLES | {"floor": "floor"}).items():
        runs = []
        for step, (benchmark, column, figure) in PANELS.items():
            prefix = f"curve/{step}:"
            times = {
                int(case.removeprefix(prefix)): statistics.median(by_mpi[name])
                for (case, where), by_mpi in samples.items()
                if case.startswith(prefix) and where == distance and name in by_mpi
            }
            rows = [{"size": size, "values": [figure(size, time)]} for size, time in sorted(times.items())]
            run = {"format": 1, "library": title, "ranks": 2, "memory": "heap", "validated": True}
            if rows:
                runs.append(run | {"benchmark": f"{benchmark}, {distance} cores", "columns": [column], "rows": rows})
        if runs:
            files.append(Path(f"{title}.json"))
            files[-1].write_text("\n".join(map(json.dumps, runs)))
    subprocess.run([rmpi_perf, "chart", *files, "-o", target], check=True)
