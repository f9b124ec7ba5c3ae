"""Logs and policy tables, as files and in memory."""

import json
import random
import zipfile
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rltab
from rltab.io.formats import text
from rltab.io.schema.names import table_names
from tests.io.views import episodes
from tests.robustness.fuzzing import ODD_VALUES, fuzz, mutated_bytes, mutated_tree, no_refusal

CELLS = (
    *("", " ", "NA", "0", "1", "2", "-1", "1.0", "007", "1e400", "1e308", "nan", "inf", "0x1F"),
    *(
        "1,5",
        "1.250",
        "(3)",
        "5%",
        "true",
        "no",
        "x",
        "é",
        "２",
        "٣",
        "9" * 19,
        "9" * 400,
        "'",
        "'1",
    ),
    *("2024-02-30", "01/02/2024", "12:30", "week 3", "[0, 1)", "#REF!", "a b", 'a"b', "a\nb"),
)
PIECES = [*(cell.encode() for cell in CELLS), *(bytes([b]) for b in b',,,;\t|"""\n\n\r\0\xff')]
OPTIONS = {
    "one_step": (True, False), "lagged": (True, False), "lagged_reward": (True,),
    "loose": (True, False), "ends": ("terminated", "truncated"), "labels": ("text", "numbers"),
    "bins": (0, 2, [1], {"state": 2}, []), "start": (0, "1", [0, 1], {0: 1, 1: 0}),
    "decimal": (",", "."), "date_format": ("%d/%m/%Y", "%"), "state": ("", ["state", "step"]),
    "next_state": ("",), "episode": ("", "state"), "step": ("", ["step", "reward"]),
    "missing": ("drop",), "cost": ("reward",), "cluster": ("episode", "state", "other"),
    "propensity": (0.5, "uniform"), "action": ("state", "action,step", "s*"),
    "ignore": ("step", "done"), "encoding": ("utf-16", "latin-1"),
}  # fmt: skip


def walks(rng):
    """Return episodes as `episodes` gives them, and the rows that tell of them in full."""
    found, rows = [], []
    for episode in range(rng.randint(1, 4)):
        states, ends = rng.choices(range(4), k=rng.randint(2, 4)), rng.random() < 0.6
        steps = [(state, rng.randrange(2), np.float64(rng.randint(0, 2))) for state in states[:-1]]
        found.append([*steps, ("ended" if ends else "cut", states[-1])])
        for step, (state, action, reward) in enumerate(steps):
            last = step == len(steps) - 1
            rows.append({
                "episode": episode, "step": step, "state": state, "action": action,
                "reward": reward, "next_state": states[step + 1], "terminated": int(last and ends),
                "truncated": int(last and not ends), "done": int(last), "propensity": 0.5,
            })  # fmt: skip
    return found, rows


def check(log):
    """Check all that kernels take on trust."""
    found = episodes(log)
    assert sum(len(episode) - 1 for episode in found) == len(log) > 0
    assert min(log.lengths) > 0
    assert 0 <= log.state.min() <= log.state.max() < log.n_states
    assert 0 <= log.action.min() <= log.action.max() < log.n_actions
    assert ((log.next_state >= 0) | log.terminated).all()
    assert log.next_state.max() < log.n_states
    assert np.isfinite(log.reward).all()
    assert log.start.sum() == pytest.approx(1)
    assert len(set(log.state_labels)) == log.n_states
    assert log.episode_labels is None or len(log.episode_labels) == log.n_episodes
    return found


def test_any_columns_that_settle_the_episodes_give_them():
    def case(rng):
        expected, rows = walks(rng)
        keep = rng.choice((["episode", "step"], ["episode"], ["step"], []))
        keep += rng.sample(["terminated", "truncated", "done"], rng.randint(2, 3))
        if keep[:2] == ["episode", "step"]:
            rng.shuffle(rows)
        frame = pd.DataFrame(rows)[["state", "action", "reward", "next_state", *keep]]
        if rng.random() < 0.2:
            frame.loc[rng.randrange(len(frame)), "reward"] = np.nan
            raise AssertionError(f"a gap was read as {rltab.read_log(frame)}")
        with no_refusal():
            assert sorted(check(rltab.read_log(frame)), key=str) == sorted(expected, key=str)

    fuzz(case, 40)


def odd_rows(rng, cells):
    rows = walks(rng)[1]
    optional = [name for name in rows[0] if name not in ("state", "action", "reward")]
    dropped = rng.sample(optional, rng.randint(0, len(optional)))
    rows = [{name: row[name] for name in row if name not in dropped} for row in rows]
    for _ in range(rng.choice((0, 1, 1, 2, 3))):
        row, name, cell = rng.choice(rows), rng.choice(list(rows[0])), rng.choice(cells)
        match rng.randrange(7):
            case 0:
                row.update(action=None, reward=None)
            case 1:
                rng.shuffle(rows)
            case 2:
                rows = [each | {name: cell} for each in rows]
            case 3:
                rows = [each | {"other": rng.choice((cell, each[name]))} for each in rows]
            case _:
                row[name] = cell
    return rows


def some_options(rng):
    names = rng.sample(sorted(OPTIONS), rng.choice((0, 0, 1, 1, 2)))
    return {name: rng.choice(OPTIONS[name]) for name in names}


def test_odd_cells_in_a_file(tmp_path):
    def case(rng):
        frame = pd.DataFrame(odd_rows(rng, CELLS), dtype=object)
        frame.to_csv(file := tmp_path / "log.csv", index=False, sep=rng.choice(",,;\t"))
        check(rltab.read_log(file, **some_options(rng)))

    fuzz(case, 120)


def test_odd_cells_in_memory():
    times = pd.Timestamp("2024-01-01"), pd.Timedelta(1), pd.NaT, pd.NA, pd.Interval(0, 1)
    cells = (*ODD_VALUES, *times, b"\xff", b"a", 1j, (1, 2), {1}, np.float16(1), np.uint64(2**63))

    def case(rng):
        rows = odd_rows(rng, cells)
        check(rltab.read_log(rows, **some_options(rng)))

    fuzz(case, 120)


def test_odd_options():
    def case(rng):
        name = rng.choice([*OPTIONS, "reward", "done", "sheet"])
        check(rltab.read_log(walks(rng)[1], **{name: rng.choice(ODD_VALUES)}))

    fuzz(case, 80)


def test_every_arrow_type_in_every_role():
    kinds = (
        *(pa.int8(), pa.uint8(), pa.uint64(), pa.float16(), pa.float32(), pa.bool_(), pa.string()),
        *(pa.large_string(), pa.decimal128(22, 2), pa.timestamp("s", "UTC"), pa.duration("ms")),
    )

    def retyped(rng, cells):
        cells = cells.cast(pa.int64(), safe=False).cast(rng.choice(kinds), safe=False)
        if cells.type == pa.string():
            cells = cells.cast(rng.choice((pa.string(), pa.string_view(), pa.binary())))
        if rng.random() < 0.3 and cells.type != pa.float16():
            cells = cells.dictionary_encode()
        return pa.chunked_array([cells[:0], cells[:1], cells[1:]])

    def case(rng):
        table = pa.Table.from_pylist(odd_rows(rng, [None, 1]))
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        for name in rng.sample(sorted(columns), 2):
            columns[name] = retyped(rng, columns[name])
        check(rltab.read_log(pa.table(columns), **some_options(rng)))

    fuzz(case, 80)


def test_counting_in_pieces_gives_what_reading_whole_does(tmp_path, monkeypatch):
    def counts(model):
        numbers = (part.round(9).tolist() for part in (model.counts, model.R, model.P.toarray()))
        return list(model.state_labels), list(model.action_labels), *numbers

    def case(rng):
        monkeypatch.setattr("rltab.io.partitioned.plan.PIECE_ROWS", rng.choice((2, 4, 100)))
        table = pa.Table.from_pylist(odd_rows(rng, [None, 0, 1, 2, 9]))
        cuts = [0, *sorted(rng.choices(range(len(table)), k=2)), len(table)]
        for part, (start, stop) in enumerate(pairwise(cuts)):
            pq.write_table(table[start:stop], tmp_path / f"{part}.parquet")
        options = rng.choice(({}, {"ends": "truncated"}, {"ends": "terminated"}, {"loose": True}))
        options = options | rng.choice(({}, {"missing": "drop"}))
        in_pieces = rltab.estimate_model(tmp_path, partitioned=True, **options)
        log = rltab.read_log(table, **options)
        if "Rows were sorted by 'step'." not in log.notes:  # to pieces, the step started again
            assert counts(in_pieces) == counts(rltab.estimate_model(log))

    fuzz(case, 30)


def test_large_files_are_read_as_small_ones_are(tmp_path):
    """The first are parsed block by block, and their numbers lose their spelling."""

    def outcome(file):
        try:
            log = rltab.read_log(file, loose=True)
        except rltab.InputError:
            return None
        return check(log), log.state_labels, log.action_labels

    def case(rng):
        frame = pd.DataFrame([row for _ in range(3) for row in walks(rng)[1]])
        form = {"quoting": rng.choice((0, 1)), "lineterminator": rng.choice(("\n", "\r\n"))}
        head, _, body = frame.to_csv(index=False, **form).encode().partition(b"\n")
        (file := tmp_path / "log.csv").write_bytes(head + b"\n" + mutated_bytes(rng, body, PIECES))
        small = outcome(file)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(text, "SMALL_LENGTH", 0)
            patch.setattr(text, "BLOCK_LENGTH", rng.choice((60, 300, 10_000)))
            assert outcome(file) == small, file.read_bytes()
        rltab.read_log(file, loose=True)

    fuzz(case, 40)


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "jsonl", "npz", "parquet", "xlsx"])
def test_damaged_bytes(tmp_path, ending):
    file = tmp_path / f"log.{ending}"
    log = rltab.simulate(rltab.envs.FrozenLake(), episodes=2, seed=0)
    if ending == "xlsx":
        log.to_frame().to_excel(file, index=False)
    else:
        rltab.write_log(log, file)
    whole = file.read_bytes()

    def case(rng):
        file.write_bytes(mutated_bytes(rng, whole, PIECES) if rng.random() < 0.9 else whole)
        check(rltab.read_log(file))

    fuzz(case, 30)


def test_a_workbook_with_damaged_sheets(tmp_path):
    pd.DataFrame(walks(random.Random(1))[1]).to_excel(file := tmp_path / "log.xlsx", index=False)
    with zipfile.ZipFile(file) as book:
        parts = {name: book.read(name) for name in book.namelist()}

    def case(rng):
        name = rng.choice([name for name in parts if "sheet" in name or "book.xml" in name])
        with zipfile.ZipFile(file, "w") as book:
            for each, content in parts.items():
                changed = mutated_bytes(rng, content, [b"9", b"0", b"Z", b"-1", b'"', b"s", b"e"])
                book.writestr(each, changed if each == name else content)
        check(rltab.read_log(file))

    fuzz(case, 30)


def test_a_changed_digit_in_our_own_parquet_is_noticed(tmp_path):
    log = rltab.Log.from_arrays([0] * 3, [0] * 3, [-1, np.pi, 9], [0] * 3)
    rltab.write_log(log, file := tmp_path / "log.parquet")
    digits = np.float64(np.pi).tobytes()[1:6]
    file.write_bytes(file.read_bytes().replace(digits, b"12345", 1))
    with pytest.raises(rltab.InputError, match="checksum"):
        rltab.read_log(file)


def test_a_minari_dataset_with_wrong_metadata(tmp_path):
    pytest.importorskip("minari")
    log = rltab.read_log({"s": ["a", "b"], "a": ["x", "y"], "r": [1, 2], "done": [1, 1]})
    rltab.write_log(log, folder := tmp_path / "two-v0", format="minari")
    sound = json.loads((file := folder / "data" / "metadata.json").read_text())

    def case(rng):
        key = rng.choice(("rltab", "rltab", "total_episodes", "data_format"))
        file.write_text(json.dumps(sound | {key: mutated_tree(rng, sound[key])}))
        check(rltab.read_log(folder))

    fuzz(case, 30)


@pytest.mark.parametrize(
    "table",
    [
        "state,action,note\na,x,\nb,y,terminal\n",
        "ward,age,action,p(x),p(y)\na,1,x,0.5,0.5\nb,2,y,0,1\n",
        'state,action,action at step 1\n"[0, 1)",0,1\n"[1, inf)",1,1\n',
        "state,p(0),p(1)\n0,0.5,0.5\n1,,1\n",
    ],
)
def test_a_policy_table_that_is_read_can_be_written_and_read_again(tmp_path, table):
    def case(rng):
        (file := tmp_path / "policy.csv").write_bytes(mutated_bytes(rng, table.encode(), PIECES))
        policy = rltab.read_policy(file)
        np.testing.assert_allclose(policy.probs.sum(axis=1), np.ones(policy.n_states))
        policy.to_csv(again := tmp_path / "again.csv", overwrite=True)
        with no_refusal():
            back = rltab.read_policy(again, state=table_names(policy.state_labels.names))
        for state in policy.state_labels:
            assert str(back(state)) == str(policy(state))

    fuzz(case, 40)
