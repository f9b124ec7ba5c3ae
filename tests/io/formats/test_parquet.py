import subprocess
import sys
import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rltab


def write(path, **columns):
    rows = len(next(iter(columns.values())))
    usual = {"s": ["a"] * rows, "a": [0] * rows, "r": [1] * rows, "done": [True] * rows}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(usual | columns), path)
    return path


def states_each_way(path):
    """Return the labels, which must not depend on whether the log is read whole."""
    whole = list(rltab.read_log(path).state_labels)
    assert list(rltab.estimate_model(path, partitioned=True).state_labels) == whole
    return whole


def test_files_as_hive_names_them(tmp_path):
    for reward, name in enumerate(["000000_0", "000001_0.snappy", "part.parquet", "a.parquet.bak"]):
        write(tmp_path / "day=1" / name, r=[reward])
    write(tmp_path / "_temporary" / "000000_0", r=[9])
    (tmp_path / "_SUCCESS").touch()
    log = rltab.read_log(tmp_path, step="")
    assert log.reward.tolist() == [0, 1, 2]
    assert "Files not read: 'a.parquet.bak'." in log.notes


@pytest.mark.parametrize(
    ("marker", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_that_keeps_deleted_rows_is_refused_by_name(tmp_path, marker, kind):
    table = tmp_path / "table"
    file = write(table / "data" / "part-0.parquet", r=[1])
    (table / marker).parent.mkdir()
    (table / marker).write_text("{}")
    for source in (table, tmp_path, table / "data", table / "*" / "*.parquet", [file, file]):
        with pytest.raises(rltab.InputError, match=kind):
            rltab.read_log(source)
    with pytest.raises(rltab.InputError, match=kind):
        rltab.estimate_model(table, partitioned=True)
    assert len(rltab.read_log(file)) == 1


@pytest.mark.parametrize("turn", range(5))
def test_a_folder_that_mixes_string_types(tmp_path, turn):
    kinds = [pa.string(), pa.large_string(), pa.string_view()]
    kinds += [pa.dictionary(pa.int8(), pa.string()), pa.dictionary(pa.int32(), pa.large_string())]
    for n, kind in enumerate(kinds):
        write(tmp_path / f"{(n + turn) % 5}.parquet", s=pa.array(["abcde"[n]], kind))
    assert states_each_way(tmp_path) == list("abcde")


def test_uuids(tmp_path):
    ids = [uuid.UUID(int=2**127 + n) for n in range(2)]
    path = write(tmp_path / "log.parquet", s=pa.array([id.bytes for id in ids], pa.uuid()))
    assert states_each_way(path) == list(map(str, ids))
    table = {"s": ids, "a": [0, 0], "r": [1, 1], "done": [1, 1]}
    assert list(rltab.read_log(table).state_labels) == list(map(str, ids))


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h"])
def test_periods_order_the_steps(tmp_path, frequency):
    when = pd.period_range("2023-12-31", periods=3, freq=frequency)[[2, 0, 1]]
    frame = pd.DataFrame({"episode": 1, "t": when, "s": when, "a": 0, "r": [3, 1, 2]})
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, tmp_path / "log.parquet"):
        log = rltab.read_log(source, ends="terminated")
        assert log.reward.tolist() == [1, 2, 3]
        assert list(log.state_labels) == sorted(map(str, when))


def test_periods_and_intervals_in_a_process_without_pandas(tmp_path):
    when, span = pd.period_range("2024-01", periods=1, freq="M"), pd.interval_range(0, 1)
    pd.DataFrame({"s": when, "a": span, "r": 1, "done": 1}).to_parquet(path := tmp_path / "a.pq")
    program = "import rltab, sys; log = rltab.read_log(sys.argv[1]); "
    program += "print(log.state_labels[0], log.action_labels[0])"
    assert (
        subprocess.check_output([sys.executable, "-c", program, path]).strip() == b"2024-01 (0, 1]"
    )


def test_the_results_of_cut_and_qcut():
    ages = pd.Series([5, 30, 70, 31])
    frame = pd.DataFrame({"s": pd.cut(ages, [0, 18, 65, 99, 120]), "a": pd.qcut(ages, 2), "r": 1})
    log = rltab.read_log(frame, one_step=True)
    assert [log.state_labels[code] for code in log.state] == [str(each) for each in frame.s]
    assert [log.action_labels[code] for code in log.action] == [str(each) for each in frame.a]
    assert rltab.solve(log).policy.apply(frame[["s"]])["action"][0] == str(frame.a[0])


def test_long_decimal_ids_and_nanoseconds_stay_apart(tmp_path):
    ids = [900000000000000001, 900000000000000002]
    path = write(tmp_path / "ids.parquet", s=pa.array(map(Decimal, ids), pa.decimal128(38, 0)))
    assert states_each_way(path) == ids
    ticks = pa.array([1_700_000_000_000_000_001, 1_700_000_000_000_000_000], pa.timestamp("ns"))
    path = write(tmp_path / "ns.parquet", r=[2, 1], episode=[1, 1], t=ticks, done=[True, False])
    assert rltab.read_log(path).reward.tolist() == [1, 2]
