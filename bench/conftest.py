"""Races rltab against its peers in one run, and prints the ratios."""

import os
import statistics
import time
from collections import defaultdict

import pytest

SECONDS_PER_ENTRANT = {False: 1.0, True: 0.3}  # by whether the run is quick
_rows = []
os.environ["RLTAB_INTERPRET"] = "0"  # races are between warm runs, so the first must compile


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the cases marked large")


def is_large(item):
    """`large` marks a whole test, or with keywords only the cases with one of those values."""
    return any(
        not mark.kwargs
        or any(item.callspec.params[name] in values for name, values in mark.kwargs.items())
        for mark in item.iter_markers("large")
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick", False):
        config.hook.pytest_deselected(items=list(filter(is_large, items)))
        items[:] = [item for item in items if not is_large(item)]


def rounds_for(seconds, budget):
    return max(2, min(200, round(budget / max(seconds, 1e-6))))


def warm_seconds(function, check, budget):
    """Check a first answer, then return the best time of further calls."""
    started = time.perf_counter()
    answer = function()
    best = time.perf_counter() - started
    check(answer)
    del answer
    for _ in range(rounds_for(best, budget) if best < 10 else 0):
        started = time.perf_counter()
        function()
        best = min(best, time.perf_counter() - started)
    return best


@pytest.fixture
def race(benchmark, pytestconfig):
    """Time `ours` and each peer, warm, and record the fastest peer's time over ours.

    `check(answer)` must accept everyone's answer. A peer is a function, or the seconds that it
    took elsewhere in this run; `at_least` names those that were stopped at a time limit.
    """
    quick = pytestconfig.getoption("quick", False)
    budget = SECONDS_PER_ENTRANT[quick]

    def run(job, case, ours, peers, check, *, at_least=(), note=""):
        check(ours())  # compiles
        started = time.perf_counter()
        ours()
        rounds = rounds_for(time.perf_counter() - started, budget)
        benchmark.group = job
        benchmark.pedantic(ours, rounds=rounds)
        seconds = benchmark.stats.stats.min
        times = {
            name: warm_seconds(peer, check, budget) if callable(peer) else peer
            for name, peer in peers.items()
        }
        fastest = min(times, key=times.get)
        ratio = times[fastest] / seconds
        benchmark.extra_info.update(peers=times, ratio=ratio, note=note, quick=quick)
        _rows.append((job, case, seconds, times, fastest in at_least, note))
        return ratio

    return run


def pytest_terminal_summary(terminalreporter):
    jobs = defaultdict(list)
    width = max([14, *(len(row[1]) for row in _rows)])
    for job, *row in _rows:
        jobs[job].append(row)
    means = defaultdict(dict)  # of the jobs that share the words before a colon
    for job, rows in sorted(jobs.items(), key=lambda job: job[0].partition(":")[0]):
        terminalreporter.section(job)
        ratios = []
        for case, seconds, times, is_bound, note in rows:
            ratios.append(min(times.values()) / seconds)
            peers = ", ".join(
                f"{name} {1e3 * times[name]:.4g}" for name in sorted(times, key=times.get)[:3]
            )
            terminalreporter.line(
                f"{case:<{width}} {'>' if is_bound else ' '}{ratios[-1]:7.1f}x  "
                f"ms: rltab {1e3 * seconds:.4g}, {peers}  {note}"
            )
        group, _, family = job.partition(": ")
        means[group][family] = mean = statistics.geometric_mean(ratios)
        if len(ratios) > 1:
            terminalreporter.line(f"{'geometric mean':<{width}}  {mean:7.1f}x")
    for group, families in means.items():
        if len(families) > 1:
            mean = statistics.geometric_mean(families.values())
            terminalreporter.section(f"{group}: {mean:.2f}x over {len(families)} families")
            terminalreporter.line(", ".join(f"{name} {x:.2f}" for name, x in families.items()))
