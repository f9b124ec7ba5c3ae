"""`rltab apply` against pandas' read, merge and write, each as a whole process."""

import subprocess
import sys

import pytest

import rltab

PANDAS = """
import pandas as pd
table = pd.read_csv("table.csv", dtype=str, keep_default_na=False)
policy = pd.read_csv("fit/policy.csv")[["region", "plan", "action"]]
table.merge(policy, how="left").to_csv("out.csv", index=False)
"""
OURS = "-m rltab apply fit table.csv --out out.csv --overwrite"


@pytest.mark.large(rows=[1_000_000])
@pytest.mark.parametrize("rows", [100_000, 1_000_000])
def test_apply(race, tmp_path, rows):
    table = rltab.demo_table(rows)
    table["subscriber"] = table.subscriber.map("{:08d}".format)
    table.to_csv(tmp_path / "table.csv", index=False)
    fit = rltab.fit(table[:50_000], state=["region", "plan"], action="offer", reward="profit")
    fit.save(tmp_path / "fit")

    def process(*words):
        def run():
            subprocess.run([sys.executable, *words], cwd=tmp_path, check=True, capture_output=True)
            return (tmp_path / "out.csv").read_bytes()

        return run

    expected = process("-c", PANDAS)()

    def check(written):
        assert written == expected

    race(
        "apply", f"{rows:,} rows", process(*OURS.split()), {"pandas": process("-c", PANDAS)}, check
    )
