import inspect
import json

import pytest

import rltab
from rltab.cli.main import main


@pytest.fixture
def path(tmp_path):
    text = "who;heat;ward;dose;gain\n1;36,5;é;low;1,5\n1;39;é;high;2\n2;38,5;é;low;0,5\n"
    (path := tmp_path / "log.csv").write_bytes(text.encode("cp1252"))
    return str(path)


FLAGS = ["--episode", "who", "--state", "heat,ward", "--action", "dose", "--reward", "gain"]


def test_json(path, capsys):
    flags = [*FLAGS, "--ends", "terminated", "--bins", "heat=38,", "--json"]
    assert main(["inspect", path, *flags]) == 0
    found = json.loads(capsys.readouterr().out)
    sizes = [found[name] for name in ("transitions", "episodes", "states", "actions")]
    assert (sizes, found["mean_return"]) == ([3, 2, 2, 2], 2)


def test_columns_may_follow_one_flag_and_the_file_may_follow_them(path, capsys):
    rest = ["inspect", *FLAGS[:2], *FLAGS[4:], "--ends", "terminated"]
    for words in ([path, "--state", "heat", "ward"], ["--state", "heat", "ward", path]):
        assert main([*rest, *words]) == 0
        assert "state 'heat', 'ward'" in capsys.readouterr().out
    assert main([*rest, "--state", "heat", "absent.csv"]) == 2


def test_text_states_the_reading(path, capsys):
    assert main(["inspect", path, *FLAGS, "--ends", "truncated"]) == 0
    printed = capsys.readouterr().out
    for fact in ("cp1252", "semicolons", "Set aside 2 rows", "1 transition in 1 episode", "36.5"):
        assert fact in printed


@pytest.mark.parametrize(
    ("flags", "expected"), [([], "--state"), (FLAGS, "--ends"), (["--bins", "a=b"], "--bins a=b")]
)
def test_bad_input_names_the_flag(path, capsys, flags, expected):
    assert main(["inspect", path, *flags]) == 2
    assert expected in capsys.readouterr().err


def test_every_keyword_has_a_flag(capsys):
    with pytest.raises(SystemExit):
        main(["inspect", "--help"])
    printed = capsys.readouterr().out
    for name in list(inspect.signature(rltab.read_log).parameters)[1:]:
        assert f"--{name.replace('_', '-')}" in printed
