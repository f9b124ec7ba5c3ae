"""The Python examples of each page run, in order, and print what the page says."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    "README.md": "better",
    "docs/environments.md": "return 71.5307, 25.1",
    "docs/estimators.md": "",
    "docs/experiments.md": "5 runs at 3 sizes",
    "docs/planning.md": "repair",
    "docs/scaling.md": "better",
    "docs/stored-formats.md": "",
    "docs/verdict.md": "Verdict: better",
    "docs/your-log.md": "treat",
}


@pytest.mark.parametrize(("page", "printed"), PAGES.items())
def test_the_examples_run(page, printed, tmp_path, monkeypatch, capsys):
    if page == "docs/scaling.md":
        pytest.importorskip("dask.dataframe")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rltab.experiments.sweeping.DATASET_EPISODES", 2000)
    text = (ROOT / page).read_text("utf-8")
    examples = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    assert "rltab" in examples
    exec(examples, {})
    assert printed in capsys.readouterr().out
    for written in re.findall(r'"([\w-]+\.(?:png|gif|svg))"', examples):
        assert (tmp_path / written).is_file()
