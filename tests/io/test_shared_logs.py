"""The reference figures that are published with the public logs."""

import numpy as np
import pytest

import rltab

LEARNERS = {"episode": "learner", "step": "lesson", "state": "level"}
MACHINES = {"episode": "machine", "step": "day", "state": ["wear", "load"]}
OFFERS = {"state": "segment", "action": "offer"}
FORMS = [  # options, transitions, states acted in, all states, actions, returns, mean at 0.9
    ("01", {}, 13, 3, 4, 2, [9, 8, -1], 2.9820),
    ("02", {}, 9, 6, 8, 3, [5, -3, 8, -2], 1.7950),
    ("03", MACHINES, 10, 4, 4, 2, [6, -4, 2], 1.4320),
    ("04", {}, 18, 4, 4, 2, [7, 0, 1], 1.4479),
    ("05", LEARNERS, 8, 2, 3, 2, [6, 5, -3], 1.8953),
    ("06", OFFERS, 12, 2, 2, 3, [1, 0, 0, 0, 1, 1, 1, 0, 1, 1, 0, 0], 0.5),
    ("07", {}, 11, 2, 3, 2, [10, -2, -2, 9], 3.1225),
    ("08", {}, 9, 2, 4, 2, [5, -2, -4, 6], 1.0975),
    ("09", {}, 8, 3, 5, 2, [7, 5, -6], 0.7470),
    ("10", {}, 10, 3, 4, 2, [3, 1, 2], 1.6045),
    ("11", {}, 6, 2, 3, 2, [4.25, 4.75], 3.9814),
]


@pytest.fixture
def form(shared_data):
    return lambda number, **options: rltab.read_log(
        next(shared_data.glob(f"forms/{number}_*")), **options
    )


def weighted(log, target):
    """Return IPS, self-normalised IPS and the effective sample size."""
    weights = np.multiply.reduceat(target / log.propensity, log.offsets[:-1])
    gains = weights * log.returns()
    return gains.mean(), gains.sum() / weights.sum(), weights.sum() ** 2 / (weights**2).sum()


@pytest.mark.parametrize("row", FORMS, ids=lambda row: row[0])
def test_forms(form, row):
    number, options, *counts, returns, discounted = row
    log = form(number, **options)
    assert [len(log), len(set(log.state)), log.n_states, log.n_actions] == counts
    assert log.returns().tolist() == returns
    assert log.returns(0.9).mean() == pytest.approx(discounted, abs=5.001e-5)  # four decimals


def test_the_finer_points_of_the_forms(form):
    assert list(form("01").state_labels) == [1, 2, 3, 5]
    lagged = form("05", **LEARNERS).to_frame()
    assert lagged.query("level == 'mid' and prior_action == 'quiz'").reward.tolist() == [5, 4, -3]
    offers = form("06", **OFFERS)
    coupon = offers.action == offers.action_labels.code("coupon")
    assert weighted(offers, coupon) == pytest.approx((1.1667, 0.875, 2.2857), abs=5e-5)
    assert rltab.solve(form("07"), gamma=0.9).V[:2] == pytest.approx([9, 10], abs=1e-5)
    assert form("08").terminated.sum() == 3


@pytest.mark.parametrize(
    ("name", "clicks", "states", "ips", "size"),
    [("random", 46, 230, 0.0046, 10_000), ("bts", 69, 238, 0.003009, 655.7)],
)
def test_shop(shared_data, name, clicks, states, ips, size):
    log = rltab.read_log(
        shared_data / f"real/obd_men_{name}.csv.gz",
        state=[f"user_feature_{n}" for n in range(4)],
        action="item_id",
        reward="click",
    )
    assert (log.n_episodes, log.reward.sum(), log.n_states) == (10_000, clicks, states)
    assert weighted(log, 1 / 34)[::2] == pytest.approx((ips, size), rel=2e-4)


def test_buses(shared_data):
    found = rltab.inspect(shared_data / "real/bus_engines.csv", episode="Bus_ID")
    assert (found.transitions, found.truncated, found.states) == (4292, 37, 78)
    assert found.mean_return == pytest.approx(-15.6359, abs=5e-5)


def test_methadone(shared_data):
    found = rltab.inspect(
        shared_data / "real/ctn_methadone_weekly.csv",
        episode="who",
        state=["prev_dose", "prev_urine"],
        action="dose",
        reward="opioid_free",
        terminated="left_treatment",
        truncated="end_of_window",
    )
    assert (found.transitions, found.terminated, found.truncated) == (9672, 118, 386)
    assert (found.states, found.actions, found.pairs_seen) == (12, 4, 38)
    assert any("Set aside 386 rows" in note for note in found.notes)


def test_tictactoe(shared_data):
    found = rltab.inspect(shared_data / "real/tictactoe.csv.gz")
    assert (found.transitions, found.episodes, found.terminated) == (406_541, 100_000, 100_000)
    assert (found.states_acted_in, found.states, found.pairs_seen) == (1893, 2763, 4626)
    assert found.mean_return == pytest.approx(0.05449)


def test_stroke_trial(shared_data):
    file = shared_data / "real/stroke_trial.csv.gz"
    log = rltab.read_log(
        file, state="RATRIAL", action="RXASP", cost="ID14", episode="HOSPNUM", one_step=True
    )
    rows = log.to_frame()
    assert (len(log), len(log.clusters.labels)) == (19_435, 466)
    assert rows.groupby("RXASP").cost.mean().round(4).to_dict() == {"N": 0.0936, "Y": 0.0897}
    assert (rows.RATRIAL == "(missing)").sum() == 984
    log = rltab.read_log(file, state="", action="RX*", cost="FDEAD", missing="drop")
    assert (len(log), len(log.unfinished)) == (19_435 - 57 - 99, 57 + 99)


def test_two_stage_trial(shared_data):
    file = shared_data / "real/ctn0030_smart.csv"
    log = rltab.read_log(
        file, episode="who", step="stage", state="stage,job,prev_arm", reward="clean_urines"
    )
    assert (len(log), log.n_episodes, np.count_nonzero(log.lengths == 2)) == (1013, 653, 360)
    assert log.returns().mean() == pytest.approx(2.8714, abs=5e-5)
    always = log.action == log.action_labels.code("SMM")
    assert weighted(log, always) == pytest.approx((3.0567, 3.0520, 206.0), rel=3e-4)
