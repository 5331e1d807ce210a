"""Times, kept apart by the distance of the cores, and the table that compares them."""

import statistics
from collections import defaultdict

NEAR_NS = 100  # below this the two cores share a last-level cache

Samples = dict[tuple[str, str], dict[str, list[float]]]  # (case, distance) -> MPI -> microseconds


def no_samples() -> Samples:
    return defaultdict(lambda: defaultdict(list))


def record(samples: Samples, case: str, mpi: str, probes: list[float], microseconds: float) -> None:
    """Keeps a time, unless the cores moved between the probes around it."""
    distances = {"any" if ns == 0 else "near" if ns < NEAR_NS else "far" for ns in probes}
    if len(distances) == 1:
        samples[case, distances.pop()][mpi].append(microseconds)


def comparable(samples: Samples, case: str) -> list[str]:
    """The distances at which every MPI that ran the case has a sample."""
    rows = {distance: by_mpi.keys() for (name, distance), by_mpi in samples.items() if name == case}
    everyone = set().union(*rows.values())
    return [distance for distance, mpis in rows.items() if mpis == everyone]


def incomparable(samples: Samples, group: str) -> set[str]:
    return {case for case, _ in samples if case.startswith(f"{group}/") and not comparable(samples, case)}


def report(samples: Samples, names: list[str]) -> dict[str, list[float]]:
    """Prints median microseconds per step; returns rmpi's leads by group."""
    leads = defaultdict(list)
    print(f"{'case:bytes':36}{'cores':6}" + "".join(f"{n:>12}" for n in names) + f"{'lead':>8}")
    for case in dict.fromkeys(case for case, _ in samples):
        for distance in sorted(comparable(samples, case)):
            median = {
                name: statistics.median(values) for name, values in samples[case, distance].items() if name in names
            }
            line = f"{case:36}{distance:6}" + "".join(
                f"{median[n]:12.3f}" if n in median else f"{'-':>12}" for n in names
            )
            if "rmpi" in median and len(median) > 1:
                lead = min(value for name, value in median.items() if name != "rmpi") / median["rmpi"]
                leads[case.split("/")[0]].append(lead)
                line += f"{lead:7.2f}x"
            print(line)
    return leads
