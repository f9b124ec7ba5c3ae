"""The right values of the small faulty logs, and that the public logs run."""

import pytest

import rltab


def test_two_loggers(shared_data):
    log = rltab.read_log(shared_data / "faults/two_step_two_loggers.csv")
    found = rltab.fit(log, gamma=1)
    assert (found.policy("first"), found.baseline.value) == ("y", pytest.approx(0.495))
    for action, worth in (("x", 0.4), ("y", 0.55)):
        value = rltab.evaluate(log, {"first": action, "second": "rest"}, gamma=1).value
        assert value == pytest.approx(worth, abs=0.02)
    assert rltab.solve(log, gamma=1).start_value == pytest.approx(0.55)


def test_schools_that_were_assigned_whole(shared_data):
    path = shared_data / "faults/cluster_randomised.csv"
    found = rltab.fit(path, state="", episode="school", one_step=True)
    assert (found.verdict, found.gain.reliable) == ("cannot tell", True)


def test_logged_practice_is_the_mean_return(shared_data):
    found = rltab.fit(shared_data / "faults/logged_practice_misses.csv", gamma=0.9).baseline
    assert (found.value, found.standard_error) == pytest.approx((9.6627, 0.0069), abs=1e-4)


@pytest.mark.parametrize(("name", "cause"), [("all_ones", "is 1"), ("of_treatment", "treatment")])
def test_impossible_propensities(shared_data, name, cause):
    with pytest.raises(rltab.InputError, match=cause):
        rltab.fit(shared_data / f"faults/propensity_{name}.csv", state="")


@pytest.mark.parametrize(
    ("name", "settings", "verdict", "practice"),
    [
        ("bus_engines.csv", {"episode": "Bus_ID"}, "cannot tell", -15.6951),
        ("tictactoe.csv.gz", {}, "better", 0.05449),
        (
            "obd_men_bts.csv.gz",
            {"state": "position", "action": "item_id", "reward": "click"},
            "cannot tell",
            0.0069,
        ),
        (
            "ctn0030_smart.csv",
            {"episode": "who", "step": "stage", "state": "prev_arm", "reward": "clean_urines"},
            "cannot tell",
            2.8714,
        ),
    ],
)
def test_public_logs(shared_data, name, settings, verdict, practice):
    found = rltab.fit(shared_data / "real" / name, gamma=1, **settings)
    assert (found.verdict, found.baseline.value) == (verdict, pytest.approx(practice, abs=1e-4))
