"""`rltab fit`, `rltab evaluate` and `rltab demo`."""

import json
import math

import pandas as pd
import pytest

import rltab
from rltab.cli.main import main
from rltab.envs import models

METHADONE = (
    "--episode who --step week --state prev_dose,prev_urine --action dose --reward opioid_free "
    "--terminated left_treatment --truncated end_of_window"
)


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        assert main([str(word) for word in words]) == status
        printed = capsys.readouterr()
        if status:
            return printed.err
        return json.loads(printed.out) if "--json" in words else printed.out

    return run


@pytest.fixture
def visits(tmp_path):
    path = tmp_path / "visits.csv"
    rows = "fever,rest,0,1\nfever,rest,0,1\nfever,drug,1,1\ncough,rest,1,1\n" * 50
    path.write_text(f"state,action,reward,done\n{rows}")
    return path


def test_fit_prints_the_verdict_the_values_and_both_policies(command, visits):
    printed = command("fit", visits)
    for words in ("Verdict: better", "doubly robust", "naive value", "pessimistic", "naive action"):
        assert words in printed
    row = next(line for line in printed.splitlines() if "fever" in line)
    assert row.split() == ["fever", "drug", "50", "150", "rest", "1", "drug"]


def test_a_saved_policy_can_be_evaluated(command, visits, tmp_path):
    out = tmp_path / "out"
    found = command("fit", visits, "--out", out, "--json")
    assert found["gain"]["value"] == pytest.approx(0.5)
    assert {row["state"]: row["action"] for row in found["policy"]}["fever"] == "drug"
    assert command("evaluate", visits, out, "--json")["value"] == 1
    assert "Value 1 " in command("evaluate", visits, "--policy", out / "policy.csv")
    assert "--overwrite" in command("fit", visits, "--out", out, status=2)
    command("fit", visits, "--out", out, "--overwrite")


def test_evaluate_also_gives_the_value_over_the_logged_steps(command, tmp_path):
    log = rltab.simulate(models.chain(), episodes=200, max_steps=10, seed=0)
    found = command("evaluate", log.save(tmp_path / "log"), "uniform", "--json")
    assert (found["horizon"], found["over_log"]["horizon"]) == (None, 10)
    assert found["over_log"]["low"] < log.returns(0.99).mean() < found["over_log"]["high"]


def test_bad_input_exits_with_two(command, visits):
    assert "gamma" in command("fit", visits, "--gamma", 2, status=2)
    assert "reward_range" in command("fit", visits, "--reward-range", -1, 0, status=2)
    assert "name one policy" in command("evaluate", visits, status=2)
    assert "method" in command("evaluate", visits, "uniform", "--method", "luck", status=2)
    assert "episodes" in command("demo", "--episodes", 0, status=2)


@pytest.mark.parametrize("problem", [[], ["lake"]])
def test_the_demo_sets_the_truth_beside_its_estimates(command, problem):
    found = command("demo", *problem, "--json")
    assert found["verdict"] == "better"
    for name in ("value", "baseline", "gain"):
        assert found[name]["low"] < found["truth"][name] < found[name]["high"]
    assert f"{found['truth']['value']:.4g}" in command("demo", *problem)


def test_the_demo_finds_the_rule_that_made_its_table(command, tmp_path):
    table = tmp_path / "subscribers.csv"
    found = command("demo", "--table", table, "--json")
    assert {row["state"]: row["action"] for row in found["policy"]} == {
        "days_inactive < 14": "no offer",
        "days_inactive >= 14 and plan in {basic}": "discount",
        "days_inactive >= 14 and plan in {premium}": "phone call",
    }
    lapsed = math.exp(-14 / 20)  # what logged practice loses on the rest, and misses on these
    gain = (1 - lapsed) * (10 + 12) / 4 + lapsed * (0.6 * (12 - 8 / 4) + 0.4 * (20 - 22 / 4))
    assert found["truth"]["gain"] == pytest.approx(gain, abs=0.03)
    assert pd.read_csv(table).equals(rltab.demo_table())
    assert "--overwrite" in command("demo", "--table", table, status=2)


@pytest.mark.parametrize(
    ("name", "flags", "counts"),
    [
        (
            "bus_engines.csv",
            "--gamma 0.9999 --episode Bus_ID --step period --action decision",
            (4292, 37, 78, 2, 105),
        ),
        ("tictactoe.csv.gz", "--gamma 1", (406_541, 100_000, 2763, 9, 4626)),
        ("ctn_methadone_weekly.csv", METHADONE, (9672, 504, 12, 4, 38)),
    ],
)
def test_public_logs_go_through_fit(command, shared_data, name, flags, counts):
    found = command("fit", shared_data / "real" / name, *flags.split(), "--json")
    sizes = ("transitions", "episodes", "states", "actions", "pairs")
    assert tuple(found[f"n_{size}"] for size in sizes) == counts
    assert found["value"]["low"] <= found["value"]["value"] <= found["value"]["high"]
    if name.startswith("tic"):
        assert found["verdict"] == "better"
        published = pytest.approx((0.05449, 0.97339), abs=1e-5)
        assert (found["baseline"]["value"], found["naive_value"]) == published
        assert found["value"]["high"] <= 1
