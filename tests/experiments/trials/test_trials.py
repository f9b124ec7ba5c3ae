"""Running trials: what a row holds, what it depends on, and stopping and going on."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import rltab
from rltab import InputError
from rltab.envs import Task, tasks
from rltab.experiments.trials import blocks, schedule
from rltab.online import Definition, Sarsa, definition

PAIR = ["sarsa-parl2", "sarsa-normal"], ["chain10s", "gw5s"]


def same(one, other):
    order = ["algorithm", "environment", "seed", "trial"]
    frames = [result.to_frame().sort_values(order, ignore_index=True) for result in (one, other)]
    pd.testing.assert_frame_equal(*frames, check_exact=True, check_like=True)
    curves = [
        r.curves().sort_values([*order[:2], "episode"], ignore_index=True) for r in (one, other)
    ]
    pd.testing.assert_frame_equal(*curves, check_exact=True)


@pytest.fixture
def calls(monkeypatch):
    """The returns of each trial that is really run."""
    seen, run = [], blocks.run

    def counting(*arguments, **settings):
        seen.append((done := run(*arguments, **settings)).returns)
        return done

    monkeypatch.setattr(blocks, "run", counting)
    return seen


@pytest.fixture
def two_threads():
    rltab.set_threads(2)
    yield
    rltab.set_threads(None)


def paying(rng):
    """One step, whose reward is the drawn prize whatever is done."""
    prize = rng.random()
    return rltab.MDP(np.zeros((1, 2, 1)), np.full((1, 2), prize)), {"prize": prize}


def test_a_row_holds_what_was_drawn_and_what_came_of_it():
    task = Task("prize", paying, episodes=7, bounds=(0, 1))
    result = rltab.trials(["sarsa-parl2", "sarsa-normal"], task, trials=20, seed=5)
    rows = result.to_frame()
    assert rows.trial.tolist() == [*range(20)] * 2
    assert (set(rows.seed), set(rows.steps), set(rows.diverged)) == ({5}, {7}, {False})
    np.testing.assert_allclose(rows.score, rows.env_prize)
    np.testing.assert_allclose(rows.final, rows.env_prize)
    assert rows.env_prize.nunique() == rows.gamma.nunique() == 40
    assert rows.alpha_text[:20].eq("parl2").all()
    assert rows.alpha[20:].between(1e-3, 0.1).all()
    assert result.bounds == {"prize": (0, 1)}


def test_curves_and_means_are_those_of_the_returns(calls):
    result = rltab.trials("sarsa-parl2", "gw5s", trials=30, threads=1)
    curves, scores = result.curves(), np.mean(calls, axis=1)
    np.testing.assert_allclose(curves["mean"], np.mean(calls, axis=0))
    np.testing.assert_allclose(curves["std"], np.std(calls, axis=0, ddof=1))
    np.testing.assert_allclose(result.to_frame().score, scores)
    assert result.means().standard_error[0] == pytest.approx(pd.Series(scores).sem())


def test_a_trial_depends_on_its_seed_names_and_number_alone(monkeypatch, two_threads):
    whole = rltab.trials(*PAIR, trials=40)
    monkeypatch.setattr(schedule, "BLOCK_SECONDS", 0)
    same(whole, rltab.trials(PAIR[0][::-1], PAIR[1][::-1], trials=40, threads=1))
    few, other = (rltab.trials("sarsa-normal", "gw5s", trials=5, seed=s).to_frame() for s in (0, 1))
    assert few.score.tolist() == whole.to_frame().score[120:125].tolist()
    assert not set(few.gamma) & set(other.gamma)


def test_twins_run_once_on_a_table_and_apart_elsewhere(calls):
    twins = ["sarsa-normal", "sarsa-scaled"]
    rows = rltab.trials(twins, "gw5d", trials=4).to_frame()
    assert len(calls) == 4
    assert rows.score[:4].tolist() == rows.score[4:].tolist()
    assert rltab.trials(twins, "cartpole_d", trials=2, episodes=2).to_frame().gamma.nunique() == 4
    changed = {"a": "sarsa-normal", "b": definition("sarsa-scaled", lam=0.0)}
    assert rltab.trials(changed, "gw5d", trials=1).to_frame().lam.ne(0).tolist() == [True, False]


def test_groups_learners_and_dicts_are_understood():
    mine = {"bold": Sarsa(epsilon=0.5), "meek": Sarsa(epsilon=0.0)}
    result = rltab.trials(mine, ["discrete", "cliff", {"lake": "4x4"}], trials=1, episodes=2)
    assert result.algorithms == ("bold", "meek")
    assert result.environments == (*list(tasks())[:8], "cliff", "lake")
    assert result.to_frame().epsilon.tolist() == [0.5, 0.0] * 10
    assert "2 algorithms, 10 environments, 1 trial each" in result._repr_html_()


def test_the_suite_reaches_both_the_learner_and_the_environment():
    row = rltab.trials("q-parl2", "gw5s", trials=1, suite="jordan2020").to_frame().iloc[0]
    assert (row.time_out, row.after_exploring, row.env_slip_sideways) == ("end", "keep", False)


def test_a_folder_is_extended_without_running_anything_twice(tmp_path, calls):
    rltab.trials(PAIR[0][0], PAIR[1], trials=10, out=tmp_path / "out")
    longer = rltab.trials(*PAIR, trials=25, out=tmp_path / "out")
    assert len(calls) == 100
    assert longer.notes == ("20 trials came from earlier runs.",)
    assert len(rltab.trials(PAIR[0][0], "gw5s", trials=3, out=tmp_path / "out")) == 100
    same(rltab.load(tmp_path / "out"), rltab.trials(*PAIR, trials=25))
    table = pd.read_csv(tmp_path / "out" / "trials.csv", dtype={"score": str})
    assert list(map(float, table.score)) == longer.to_frame().score.tolist()
    assert {path.name for path in tmp_path.iterdir()} - {".rltab-lock"} == {"out"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "holds trials of seed 0"),
        ({"episodes": 5}, "different settings .* environment chain10s"),
        ({"suite": "jordan2020"}, "different settings .* sarsa-parl2 on chain10s"),
    ],
)
def test_a_folder_of_other_settings_is_replaced_only_if_asked(tmp_path, changes, message):
    chosen = {"algorithms": "sarsa-parl2", "environments": "chain10s", "out": tmp_path / "out"}
    first = rltab.trials(**chosen, trials=3)
    with pytest.raises(InputError, match=message):
        rltab.trials(**chosen, trials=5, **changes)
    same(rltab.load(tmp_path / "out"), first)
    assert len(rltab.trials(**chosen, trials=2, overwrite=True, **changes)) == 2


def test_a_learner_whose_rule_was_edited_does_not_extend_its_old_trials(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Edited(Sarsa):
        def start(self, world):
            return Sarsa(alpha=0.5).start(world)

    assert Edited().settings() == Sarsa().settings()
    rltab.trials({"mine": Sarsa()}, "gw5d", trials=2, out=tmp_path / "out")
    with pytest.raises(InputError, match=r"different settings .* mine on gw5d"):
        rltab.trials({"mine": Edited()}, "gw5d", trials=4, out=tmp_path / "out")


@pytest.mark.parametrize("lost", [None, "0.npz", "7.npz"])
def test_a_stopped_run_goes_on_where_it_was(tmp_path, monkeypatch, calls, lost):
    run = blocks.run

    def interrupted(*arguments, **settings):
        if len(calls) == 60:
            raise KeyboardInterrupt
        return run(*arguments, **settings)

    with monkeypatch.context() as patch:
        patch.setattr(blocks, "run", interrupted)
        patch.setattr(schedule, "CHECKPOINT_SECONDS", 0)
        with pytest.raises(KeyboardInterrupt):
            rltab.trials(*PAIR, trials=30, out=tmp_path / "out", threads=1)
    [journal] = tmp_path.iterdir()
    if lost:
        (journal / lost).write_bytes(b"torn")
    resumed = rltab.trials(*PAIR, trials=30, out=tmp_path / "out")
    assert 120 <= len(calls) <= (180 if lost else 136)
    same(resumed, rltab.trials(*PAIR, trials=30))
    assert not journal.exists()


def test_stopped_work_is_counted_and_found_in_any_order(tmp_path, monkeypatch, calls):
    run, out = blocks.run, tmp_path / "out"

    def interrupted(*arguments, **settings):
        if len(calls) == 60:
            raise KeyboardInterrupt
        return run(*arguments, **settings)

    rltab.trials(*PAIR, trials=2, out=out)
    with monkeypatch.context() as patch:
        patch.setattr(blocks, "run", interrupted)
        with pytest.raises(KeyboardInterrupt) as stop:
            rltab.trials(*PAIR, trials=30, out=out, threads=1)
    calls.clear()
    resumed = rltab.trials(*(names[::-1] for names in PAIR), trials=30, out=out)
    kept = 120 - len(calls)
    assert kept > 8
    assert stop.value.__notes__[0].startswith(f"Kept {kept} trials")
    assert resumed.notes[0].startswith(f"{kept} trials came from earlier runs, {kept - 8} of them")
    same(resumed, rltab.trials(*PAIR, trials=30))


def test_a_time_budget_leaves_an_even_prefix_of_every_cell(two_threads):
    def dawdling(instance, rng):
        time.sleep(0.02 * (rng.random() < 0.3))
        return Sarsa(epsilon=rng.random())

    chosen = [Definition("slow", dawdling), "sarsa-parl2"], "chain10d"
    cut = rltab.trials(*chosen, minutes=0.005)
    sizes = cut.means().trials
    assert 1 <= sizes.min() <= sizes.max() <= 2 * sizes.min() + 8
    assert "Time ran out" in cut.notes[0]
    whole = rltab.trials(*chosen, trials=sizes.max())
    for key, cell in cut.cells.items():
        assert cell.scores.tolist() == whole.cells[key].scores[: len(cell)].tolist()
    assert rltab.trials(*PAIR, minutes=1e-9).means().trials.tolist() == [1] * 4


def test_two_runs_into_one_folder_both_land(tmp_path):
    def into(name):
        rltab.trials(name, "gw5d", trials=20, out=tmp_path / "out")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(into, PAIR[0]))
    same(rltab.load(tmp_path / "out"), rltab.trials(PAIR[0], "gw5d", trials=20))


def test_settings_may_differ_from_trial_to_trial(tmp_path, monkeypatch):
    def fickle(rng):
        drawn = [{"size": 2}, {"size": 0.5, "kind": 'a "b", c'}, {"size": "big"}, {"kind": ""}]
        return "cliff", drawn[rng.integers(4)]

    chosen = "sarsa-parl2", Task("fickle", fickle, episodes=1)
    result = rltab.trials(*chosen, trials=40, out=tmp_path / "out")
    rows = result.to_frame()
    assert set(rows.env_size.dropna()) == {2, 0.5}
    assert set(rows.env_size_text.dropna()) == {"big"}
    assert set(rows.env_kind.dropna()) == {'a "b", c', ""}
    monkeypatch.setattr(schedule, "BLOCK_SECONDS", 0)
    same(rltab.load(tmp_path / "out"), rltab.trials(*chosen, trials=40))


def rarely_broken(instance, rng):
    return Sarsa(epsilon=1 / int(rng.random() < 0.98))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithms": "sarsa-parl"}, "must be one of"),
        ({"algorithms": []}, "at least one algorithm"),
        ({"algorithms": 3}, "a Learner or a Definition"),
        ({"algorithms": [Sarsa(), Sarsa(lam=0.1)]}, "two algorithms are called Sarsa"),
        ({"algorithms": {"=1+1": "ppo"}}, "plain text"),
        ({"algorithms": Definition("x", lambda *_: None)}, "must draw a Learner"),
        ({"algorithms": Definition("x", rarely_broken)}, r"x on gw5d, trial \d+.*ZeroDivision"),
        ({"algorithms": "no_such_module:name"}, "cannot be loaded"),
        ({"environments": "cartpole"}, "did you mean cartpole_d"),
        ({"environments": Task("t", lambda rng: 1 / 0)}, "environment t raised ZeroDivision"),
        ({"trials": 0}, "trials must be"),
        ({"trials": 10**9}, "past the limit"),
        ({"episodes": 10**10}, "past the limit"),
        ({"minutes": -1}, "minutes must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_refused(changes, message):
    usual = {"algorithms": "sarsa-parl2", "environments": "gw5d", "trials": 400}
    with pytest.raises(InputError, match=message):
        rltab.trials(**usual | changes)
