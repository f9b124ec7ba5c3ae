import json

import pytest

from rltab.cli.main import main


def test_a_misspelt_configuration_is_told_the_built_in_ones(capsys):
    assert main(["bench", "quik"]) == 2
    assert "quick, reference" in capsys.readouterr().err


@pytest.mark.parametrize("low", ["-1e3", "-.5", "-2"])
def test_a_negative_number_is_not_a_flag(low, tmp_path, capsys):
    (log := tmp_path / "log.csv").write_text("s,a,r,done\n" + "x,go,1,1\nx,stop,0,1\n" * 20)
    assert main(["evaluate", str(log), "uniform", "--reward-range", low, "1e3", "--json"]) == 0
    assert float(low) <= json.loads(capsys.readouterr().out)["low"] < 0.5
