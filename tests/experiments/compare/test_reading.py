import numpy as np
import pandas as pd
import pytest

import rltab
from rltab import InputError
from tests.experiments.compare import plain

CELLS = np.random.default_rng(0).normal(size=(3, 2, 6)).round(3)


@pytest.fixture
def table():
    return plain.table_of(CELLS)


def compare(source, **settings):
    return rltab.compare(source, **{"resamples": 100} | settings)


def assert_read(found, cells=CELLS):
    assert (found.algorithms, found.environments) == (("a0", "a1", "a2"), ("e0", "e1"))
    for (i, j), cell in found.scores.cells():
        np.testing.assert_array_equal(cell, np.sort(cells[i][j]))


def test_files_of_every_kind_and_several_at_once(table, tmp_path):
    table[:10].to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    table[10:20].rename(columns={"algorithm": "Agent"}).to_parquet(tmp_path / "b.parquet")
    table[20:30].to_excel(tmp_path / "c.xlsx", startrow=2, index=False)
    assert_read(compare([*sorted(tmp_path.iterdir()), table[30:]], decimal=","))


def test_tables_and_arrays_in_memory(table):
    arrays = {f"a{i}": row.T for i, row in enumerate(CELLS)}
    assert_read(compare(arrays, environment=["e0", "e1"]))
    assert_read(compare({k: pd.DataFrame(v, columns=["e0", "e1"]) for k, v in arrays.items()}))
    for source in (table.to_dict("records"), table.to_dict("list"), table.set_index("algorithm")):
        assert_read(compare(source))
    renamed = table.set_axis(["who", "where", "how well"], axis=1).assign(score=0)
    assert_read(compare(renamed, algorithm="who", environment="where", score="how well"))


def test_one_environment_must_be_asked_for(table):
    table = table.drop(columns="environment")
    with pytest.raises(InputError, match=r"no environment column.*environment=''"):
        compare(table)
    assert compare(table, environment="").scores.sizes.tolist() == [[12]] * 3


def test_missing_cells_are_named(table):
    table = table.query("not (algorithm == 'a1' and environment == 'e0')")
    with pytest.raises(InputError, match=r"no scores for 'a1' on 'e0'\..*exclude"):
        compare(table)
    assert compare(table, exclude="e0").environments == ("e1",)
    assert compare(table, exclude=["a1"]).algorithms == ("a0", "a2")


def test_missing_scores_are_named_and_handled_as_asked(table, tmp_path):
    table.loc[[13, 14, 35], "score"] = np.nan
    table.to_csv(path := tmp_path / "t.csv", index=False)
    named = "'a1' on 'e0' (2), 'a2' on 'e1' (1)"
    with pytest.raises(InputError, match=r"t.csv, row 15 \('a1' on 'e0'\)") as caught:
        compare(path)
    assert named in str(caught.value)
    dropped = compare(path, nan="drop")
    assert dropped.scores.sizes.tolist() == [[6, 6], [4, 6], [6, 5]]
    assert named in repr(dropped)
    cells = CELLS.copy()
    cells[1, 0, 1:3], cells[2, 1, 5] = -9, table.query("environment == 'e1'")["score"].min()
    assert_read(compare(path, nan="worst", bounds={"e0": (-9, None)}), cells)


def test_repeated_trials_are_refused(table):
    with pytest.raises(InputError, match="repeats the trials"):
        compare([table, table])
    table["seed"] = np.arange(36) % 3
    with pytest.raises(InputError, match=r"row 3 \('a0' on 'e0'\) has the same 'seed' as row 0"):
        compare(table)
    assert_read(compare(table, trial=""))


def test_bounds_are_known_or_said_to_come_from_the_data(table):
    assert "Bounds were taken from the data, so" in repr(compare(table))
    assert "from the data for 'e1'" in repr(compare(table, bounds={"e0": (-5, 5), "other": (0, 1)}))
    assert "Bounds" not in repr(compare(table, bounds=(-5, 5)))
    table.attrs["bounds"] = {"e0": (-5, 5), "e1": (0, 0.1)}
    found = compare(table)
    assert found.scores.known.tolist() == [[-5, 5], [-np.inf, np.inf]]
    assert "pass the bounds on record for 'e1'" in repr(found)


def test_trials_bring_their_bounds(tmp_path):
    run = rltab.trials(["sarsa-parl2", "q-parl2"], ["chain10d"], trials=4, out=tmp_path / "run")
    for source in (run, run.to_frame(), tmp_path / "run", tmp_path / "run/trials.csv"):
        found = compare(source)
        assert found.scores.known.tolist() == [[-199, -8]]
        assert sorted(found.scores.values) == sorted(run.to_frame()["score"])
    assert compare(run, score="steps").scores.unbounded.all()


def test_doubts_are_noted(table):
    assert "'A0' and 'a0' were kept apart" in repr(compare(table.replace({"a1": "A0"})))
    second = table["environment"] == "e1"
    for score in (table["score"] + 1000 * second, table["score"] * 1000**second):
        assert "different scales" in repr(compare(table.assign(score=score)))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda t: t.query("algorithm == 'a0'"), {}, "at least two algorithms"),
        (lambda t: t.replace({"a1": None}), {}, "row 12: the algorithm is empty"),
        (lambda t: t.assign(score=np.inf), {}, "row 0 .* the score inf"),
        (lambda t: t.assign(score=np.nan), {"nan": "worst"}, "no scores for"),
        (lambda t: t.assign(score="good"), {}, "'good' is not a number"),
        (lambda t: t.rename(columns={"score": "reward"}).assign(result=1), {}, "could be any of"),
        (lambda t: t, {"algorithm": "score", "score": "score"}, "two of the parts"),
        (lambda t: t, {"bounds": (0, 1)}, "on 'e0' run from .* outside the bounds"),
        (lambda t: t, {"bounds": (5, -5)}, "in that order"),
        (lambda t: t, {"bounds": 3}, "must be a pair"),
        (lambda t: t, {"bounds": {"E0": (0, 1)}}, "not for any of"),
        (lambda t: t, {"bounds": "data"}, "observed"),
        (lambda t: t, {"exclude": "b"}, "names 'b'"),
        (lambda t: t, {"interval": "wide"}, "interval must be one of"),
        (lambda t: t, {"interval": []}, "at least one"),
        (lambda t: t, {"resamples": 10**9}, "past the limit"),
        (lambda t: [], {}, "no scores"),
        (lambda t: {"a": np.ones((2, 2, 2))}, {}, r"must be \(runs, environments\)"),
        (lambda t: {"a": np.ones((2, 2))}, {"environment": ["x"]}, "name each"),
        (lambda t: {i: np.ones((1, 1)) for i in range(501)}, {}, "501 algorithms on 1"),
    ],
)
def test_bad_input_is_named(table, change, settings, message):
    with pytest.raises(InputError, match=message):
        compare(change(table), **settings)


ROW = np.arange(36)
SEED, STEP = ROW % 2, ROW % 6 // 2


@pytest.mark.parametrize(
    "columns",
    [
        {"random_seed": SEED},
        {"params.seed": SEED},
        {"seed": SEED, "run_id": ROW},
        {"seed": SEED, "trial": ROW, "step": STEP},
        {"seed": np.nan, "run": ROW, "_step": STEP},
        *({name: STEP} for name in ("step", "Timestep", "epoch", "global_step", "timesteps")),
    ],
)
def test_learning_curves_do_not_pass_for_trials(table, columns):
    with pytest.raises(InputError, match="Keep one row for each trial"):
        compare(table.assign(**columns))
    assert_read(compare(table.assign(**columns), trial=""))


@pytest.mark.parametrize(
    ("columns", "used"),
    [
        ({"seed": SEED, "trial": STEP, "steps": ROW}, "'seed', 'trial'"),
        ({"params.seed": ROW, "epoch": STEP, "run_id": ROW}, "'params.seed'"),
        ({"run": ROW, "step": 1000}, "'run'"),
        ({"steps": ROW, "time_per_step": ROW}, "none"),
    ],
)
def test_true_trials_pass_and_their_columns_are_named(table, columns, used):
    assert_read(found := compare(table.assign(**columns)))
    assert found.notes[0].endswith(f"score 'score'; trial {used}.")


def test_flat_lists_are_one_environment():
    found = compare({"a": [3, 1, 2], "b": pd.Series([5.0, 4.0])})
    assert (found.environments, found.scores.values.tolist()) == (("all",), [1, 2, 3, 4, 5])


def test_costs_are_negated_with_their_bounds_and_infinity_is_the_worst(table, tmp_path):
    cells = CELLS.copy()
    table.loc[0, "score"], cells[0, 0, 0] = -np.inf, -9
    table.to_csv(path := tmp_path / "scores.csv", index=False)
    assert_read(compare(path, nan="worst", bounds=(-9, 5)), cells)
    costs = table.assign(score=-table["score"])
    found = compare(costs, nan="worst", bounds=(-5, 9), lower_is_better=True)
    assert_read(found, cells)
    assert found.scores.known.tolist() == [[-9, 5]] * 2
    assert "shown negated" in found.to_latex()
    with pytest.raises(InputError, match="is past"):
        compare(costs, nan="worst")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env,seed,A,B\ne,0,1,2", r"melt\(id_vars=\['env', 'seed'\], var_name='algorithm'"),
        ("algo,env,0,1,2\nA,e,1,2,3", r"melt\(id_vars=\['algo', 'env'\], var_name='seed'"),
        ("algo,env,score\n", "the table of scores is empty"),
    ],
)
def test_a_wide_or_empty_table_is_told_so(text, message, tmp_path):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        compare(tmp_path / "scores.csv")


def test_a_score_that_is_named_like_a_cost_is_asked_about(table):
    losses = table.rename(columns={"score": "val_loss"})
    with pytest.raises(InputError, match=r"'val_loss' sounds like.*--no-lower-is-better"):
        compare(losses, score="val_loss")
    assert_read(compare(losses, score="val_loss", lower_is_better=True), -CELLS)
    assert_read(compare(losses, score="val_loss", lower_is_better=False), CELLS)
