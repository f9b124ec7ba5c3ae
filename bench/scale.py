"""Time and memory of counting Parquet folders: python -m bench.scale 20 200 (millions of rows).

Each log is written to a temporary folder, counted in a process of its own, checked against counts
that were kept while writing, and deleted. 200 million rows need 12 GB of free disk.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import rltab
from rltab.envs import models

STATES, ACTIONS, FILE_ROWS, BYTES_PER_ROW = 10_000, 8, 2_000_000, 30
CHILD = """
import json, re, sys, time, numpy as np, rltab
folder, job = sys.argv[1:]
run = getattr(rltab, job)
run(folder + "/part-0.parquet", partitioned=True)  # imports and compiles
started, cpu = time.perf_counter(), time.process_time()
found = run(folder, partitioned=True)
seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
np.save(folder + "/_counts.npy", found.states.visits if job == "fit" else found.counts)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
print(json.dumps({"seconds": seconds, "cpu": cpu, "peak": peak}))
"""


def write_log(folder, rows):
    """Write files of equal length, so that episodes cross them. Return the pairs' counts."""
    mdp, counts = models.random_mdp(STATES, ACTIONS, ending=0.05), np.zeros(STATES * ACTIONS, int)
    spare, episodes = None, 0
    for number in range(rows // FILE_ROWS):
        while spare is None or len(spare) < FILE_ROWS:
            log = rltab.simulate(mdp, episodes=50_000, seed=episodes)
            names = ("state", "action", "reward", "next_state", "terminated", "truncated")
            columns = {name: getattr(log, name) for name in names}
            columns["next_state"] = pa.array(log.next_state, mask=log.next_state < 0)
            new = pa.table({"episode": log.episode + episodes, **columns})
            spare = new if spare is None else pa.concat_tables([spare, new])
            episodes += log.n_episodes
        table, spare = spare[:FILE_ROWS], spare[FILE_ROWS:]
        pq.write_table(table, folder / f"part-{number}.parquet", row_group_size=FILE_ROWS // 2)
        pairs = table["state"].to_numpy() * ACTIONS + table["action"].to_numpy()
        counts += np.bincount(pairs, minlength=len(counts))
    return counts.reshape(STATES, ACTIONS)


def measure(millions, jobs=("estimate_model",)):
    rows, found = millions * 1_000_000, {}
    with tempfile.TemporaryDirectory() as name:
        if shutil.disk_usage(name).free < 2 * BYTES_PER_ROW * rows:
            sys.exit(f"{name} has too little room for {rows:,} rows; set TMPDIR")
        counts = write_log(Path(name), rows)
        size = sum(file.stat().st_size for file in Path(name).iterdir())
        for job in jobs:
            printed = subprocess.check_output([sys.executable, "-c", CHILD, name, job])
            wanted = counts.sum(axis=1) if job == "fit" else counts
            np.testing.assert_array_equal(np.load(Path(name) / "_counts.npy"), wanted)
            found[job] = json.loads(printed) | {"rows": rows, "disk": size}
    return found


if __name__ == "__main__":
    for millions in map(int, sys.argv[1:] or (20, 200)):
        for job, run in measure(millions, ("estimate_model", "fit")).items():
            print(
                f"{millions:>4} million rows, {run['disk'] / 1e9:.2f} GB on disk, {job}: "
                f"{run['seconds']:.1f} s, {1e9 * run['seconds'] / run['rows']:.0f} ns a row "
                f"({1e9 * run['cpu'] / run['rows']:.0f} of CPU), peak {run['peak'] / 1e9:.2f} GB",
                flush=True,
            )
