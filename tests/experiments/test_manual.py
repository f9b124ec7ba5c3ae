import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "printed"), [("experiments.md", "5 runs at 3 sizes"), ("scaling.md", "better")]
)
def test_the_examples_run(tmp_path, monkeypatch, capsys, page, printed):
    pytest.importorskip("dask.dataframe")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rltab.experiments.sweeping.DATASET_EPISODES", 2000)
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    exec("\n".join(examples), {})
    assert printed in capsys.readouterr().out
