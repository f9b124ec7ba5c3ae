import pytest

import rltab
from rltab.cli.main import dispatch, parse
from rltab.envs import models
from rltab_deep.cli.main import parse as parse_deep


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("inputs"), models.lake()
    rltab.trials(["sarsa", "ac"], "chain10d", trials=2, out=folder / "runs")
    rltab.simulate(model, episodes=20).save(folder / "log")
    model.save(folder / "model")
    rltab.solve(model, gamma=0.9).save(folder / "solved")
    (folder / "link").symlink_to("runs")
    return folder


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
@pytest.mark.parametrize(
    ("parser", "words"),
    [
        (parse, "compare runs --out runs"),
        (parse, "compare runs/trials.csv --out ./runs/"),
        (parse, "compare link --out runs"),
        (parse, "fit log --out log"),
        (parse, "fit --state a log --out log"),
        (parse, "solve model --out model"),
        (parse, "generate --policy solved/policy.csv --out solved/policy.csv"),
        (parse, "generate --policy solved --out solved/policy.csv"),
        (parse_deep, "train log --output-dir . --run-name log"),
        (parse_deep, "train log --env model --output-dir . --run-name model"),
        (parse_deep, "online small --config model/meta.json --out model"),
    ],
)
def test_no_command_replaces_its_input(folder, parser, words, flags, monkeypatch, capsys):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    if parser is parse_deep:
        pytest.importorskip("torch")
    monkeypatch.chdir(folder)
    before = contents()
    assert dispatch(parser([*words.split(), *flags])) == 2
    assert "would destroy the input" in capsys.readouterr().err
    assert contents() == before
