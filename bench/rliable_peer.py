"""Runs rliable in its own environment, and prints its seconds and its answer as JSON."""

import json
import sys
import time

import numpy as np
from rliable import library, metrics


def iqm(file, resamples):
    scores = {i: np.ascontiguousarray(row.T) for i, row in enumerate(np.load(file))}
    np.random.seed(0)  # noqa: NPY002 (rliable draws from the global generator)
    started = time.process_time()
    values, ends = library.get_interval_estimates(
        scores, lambda runs: np.array([metrics.aggregate_iqm(runs)]), reps=int(resamples)
    )
    return time.process_time() - started, [[*values[i], *ends[i][:, 0]] for i in scores]


if __name__ == "__main__":
    print(json.dumps(iqm(*sys.argv[1:])))
