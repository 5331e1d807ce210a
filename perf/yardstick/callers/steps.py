"""Prints the microseconds of steps that mpi4py programs take, each the median of five rounds on the slowest rank."""

import statistics
from array import array
from collections.abc import Callable
from functools import partial

from mpi4py import MPI  # type: ignore[import-not-found]

WORLD = MPI.COMM_WORLD
LEFT, RIGHT = ((WORLD.rank + step) % WORLD.size for step in (-1, 1))
RECORD = {"step": 3, "names": ["a", "b"], "values": [0.5] * 20}


def seconds(step: Callable[[], object], times: int) -> float:
    WORLD.Barrier()
    start = MPI.Wtime()
    for _ in range(times):
        step()
    return float(WORLD.allreduce((MPI.Wtime() - start) / times, MPI.MAX))


def measure(name: str, step: Callable[[], object]) -> None:
    seconds(step, 2)
    times = 1 + int(0.005 / seconds(step, 2))
    median = statistics.median(seconds(step, times) for _ in range(5))
    if WORLD.rank == 0:
        print(name, median * 1e6)


for size in (8, 1 << 20):
    mine, theirs = array("d", [1]) * (size // 8), array("d", [0]) * (size // 8)
    measure(f"Sendrecv:{size}", partial(WORLD.Sendrecv, mine, RIGHT, 0, theirs, LEFT))
    measure(f"Allreduce:{size}", partial(WORLD.Allreduce, mine, theirs))
measure("sendrecv:object", partial(WORLD.sendrecv, RECORD, RIGHT, source=LEFT))
measure("allgather:object", partial(WORLD.allgather, RECORD))
