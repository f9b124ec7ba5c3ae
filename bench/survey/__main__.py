"""Time and peak memory of every public function and command, at three sizes.

    python -m bench.survey [PART ...] [--only WORD] [--cpu]

A part is a kind of input, or others, commands or compile. The default is all but compile.
"""

import argparse
import contextlib
import os
import tempfile
import time
from pathlib import Path

import rltab
from bench.survey import jobs, measure
from bench.survey.inputs import KINDS, SCALES

STEEP = 20  # growth in time or memory, for ten times the input
NOTICEABLE = measure.Cost(0.1, 50)


def heading(part, columns):
    print(f"\n{part:<44}" + "".join(f"{name + ' ms':>12}{'MB':>6}" for name in columns))


def row(name, costs, grows=True):
    """Print a job's costs. Return a line about it if it needs a look."""
    cells = "".join(f"{1e3 * cost.seconds:>12,.1f}{cost.megabytes:>6.0f}" for cost in costs)
    remarks = [cost.fault for cost in costs if cost.fault][:1]
    if grows and len(costs) > 1 and not remarks:
        (seconds, megabytes, _), large = costs[-2:]
        cells += f"{large.seconds / seconds:>7.1f}x"
        if large.seconds > max(STEEP * seconds, NOTICEABLE.seconds):
            remarks.append(f"time grows {large.seconds / seconds:.0f}x")
        if large.megabytes > max(STEEP * megabytes, NOTICEABLE.megabytes) and megabytes > 1:
            remarks.append(f"memory grows {large.megabytes / megabytes:.0f}x")
    print(f"  {name[:42]:<42}{cells}{'  <' if remarks else ''}", flush=True)
    return [f"{name}: {remark}" for remark in remarks]


def functions(table, inputs, clock):
    remarks = []
    for name, prepare in table.items():
        # Here too, so that the children inherit its imports and kernels.
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(rltab.RltabError):
            prepare(inputs[0], Path(folder))()
        remarks += row(name, [measure.of_function(prepare, given, clock) for given in inputs])
    return remarks


def commands(lines, clock):
    remarks = []
    with tempfile.TemporaryDirectory() as root:
        places = []
        for size, scale in SCALES.items():
            (folder := Path(root, size)).mkdir()
            places.append((folder, jobs.write_inputs(KINDS["text-labels"](scale), folder)))
        jobs.write_results(places[0][0])
        for line in lines:
            sized = places if "{" in line or "log.csv" in line else places[:1]
            runs = ((jobs.command(line.format(**names)), folder) for folder, names in sized)
            remarks += row(line, [measure.of_command(*run, clock) for run in runs])
    return remarks


def first_calls(lines, clock):
    remarks = []
    for line in lines:
        with tempfile.TemporaryDirectory() as folder:
            jobs.write_inputs(KINDS["text-labels"](1), Path(folder))
            run = jobs.command(line), folder, clock
            costs = [measure.of_command(*run, warm=False, NUMBA_CACHE_DIR=folder) for _ in range(2)]
            remarks += row(line, costs, grows=False)
    return remarks


def survey(part, only, clock):
    def wanted(names):
        return [name for name in names if not only or any(word in name for word in only)]

    heading(part, ("first", "second") if part == "compile" else SCALES)
    if part == "compile":
        return first_calls(wanted(jobs.FIRST_CALLS), clock)
    if part == "commands":
        return commands(wanted(jobs.COMMANDS), clock)
    table, inputs = jobs.ON_SCALES, list(SCALES.values())
    if part in KINDS:
        table, inputs = jobs.ON_CASES, [KINDS[part](scale) for scale in inputs]
        print(f"  usual: {inputs[1].log}")
    return functions({name: table[name] for name in wanted(table)}, inputs, clock)


def main():
    usual = [*KINDS, "others", "commands"]
    parser = argparse.ArgumentParser(prog="python -m bench.survey", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*usual, "compile"]))
    parser.add_argument("--only", nargs="+", metavar="WORD", help="jobs with one of these words")
    parser.add_argument("--cpu", action="store_true", help="CPU time on one thread, not wall time")
    args = parser.parse_args()
    if unknown := set(args.parts) - {*usual, "compile"}:
        parser.error(f"there is no part {min(unknown)!r}")
    if args.cpu:
        os.environ["RLTAB_THREADS"] = "1"
    clock = time.process_time if args.cpu else time.perf_counter
    remarks = [
        f"{part}, {remark}"
        for part in args.parts or usual
        for remark in survey(part, args.only, clock)
    ]
    print(
        "\nTo look into:" if remarks else "\nNothing failed or grew steeply.", *remarks, sep="\n  "
    )


if __name__ == "__main__":
    main()
