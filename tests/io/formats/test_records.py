import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rltab
from tests.io.views import episodes

TABLE = {"s": ["a", "b"] * 6, "a": [0, 1] * 6, "r": list(range(12)), "done": [False, True] * 6}
BATCH = {
    "type": "SampleBatch", "eps_id": [2**60, 2**60], "t": [0, 1], "obs": [[0, 1], [1, 1]],
    "new_obs": [[1, 1], [1, 2]], "actions": [0, 1], "prev_actions": [0, 0], "rewards": [1, 2],
    "dones": [False, True], "infos": [{}, {}], "action_logp": [0, -1],
}  # fmt: skip


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records", None])
@pytest.mark.parametrize("indent", [None, 2])
def test_each_layout_of_pandas(file, orient, indent):
    frame = pd.DataFrame(TABLE)
    text = frame.to_json(orient=orient, indent=indent) if orient else json.dumps(TABLE)
    assert episodes(rltab.read_log(file(text, "log.json"))) == episodes(rltab.read_log(frame))


def test_a_lone_record_and_one_with_gaps(file):
    lone = '{"s": [1, 2], "a": 0, "r": 5, "done": true}'
    assert episodes(rltab.read_log(file(lone, "a.jsonl"))) == [[((1, 2), 0, 5), ("ended", None)]]
    lines = '{"s": 1, "a": 0, "r": 5} /  / {"r": 6, "a": 0, "s": 2, "done": true} / '
    assert episodes(rltab.read_log(file(lines, "b.jsonl"))) == [
        [(1, 0, 5), (2, 0, 6), ("ended", None)]
    ]
    with pytest.raises(rltab.InputError, match="row 4: each line"):
        rltab.read_log(file(lines + "[1]", "c.jsonl"))


@pytest.mark.parametrize("record", ['{"n%d": 1}', '{"info": {"n%d": 1}}', '{"v": [{"n%d": 1}]}'])
def test_the_limit_on_names_comes_before_the_memory_is_used(file, record):
    path = file("\n".join(record % n for n in range(16_000)), "wide.jsonl")
    rltab.read_log(file(json.dumps(TABLE), "imports.json"))
    tracemalloc.start()
    try:
        with pytest.raises(rltab.InputError, match=r"16,000 names .* past the limit"):
            rltab.read_log(path)
        assert tracemalloc.get_traced_memory()[1] < 100 * path.stat().st_size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [1, 2])
def test_rllib_batches(file, count):
    second = BATCH | {"eps_id": [2**60 + 1] * 2}
    batches = [BATCH, {"type": "MultiAgentBatch", "policy_batches": {"default_policy": second}}]
    log = rltab.read_log(file("\n".join(map(json.dumps, batches[:count])), "output.json"))
    assert episodes(log) == [[((0, 1), 0, 1), ((1, 1), 1, 2), ("ended", (1, 2))]] * count
    np.testing.assert_allclose(log.propensity, [1, 1 / np.e] * count)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"obs": "BCJNGGhA"}, "output_compress_columns"),
        ({"rewards": [1]}, "equally long"),
        ({"policy_batches": {"red": BATCH, "blue": BATCH}}, "several agents"),
    ],
)
def test_rllib_batches_that_are_refused(file, change, expected):
    with pytest.raises(rltab.InputError, match=expected):
        rltab.read_log(file(json.dumps(BATCH | change), "output.json"))


@pytest.mark.skipif("RLTAB_TEST_DATA" not in os.environ, reason="needs the sample logs")
def test_the_sample_batches():
    folder = Path(os.environ["RLTAB_TEST_DATA"])
    cartpole = rltab.read_log(folder / "real/rllib_cartpole.json", bins=3)
    assert (len(cartpole), sorted(cartpole.returns())) == (102, [20, 26, 56])
    small = rltab.read_log(folder / "faults/rllib_batches.json")
    assert (len(small), small.returns().tolist()) == (8, [0, 1, 2, 3])
