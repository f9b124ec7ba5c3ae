import json

import pytest

from bench.against import main


def saved(path, **seconds):
    cases = [{"fullname": k, "name": k, "stats": {"min": v}} for k, v in seconds.items()]
    path.write_text(json.dumps({"benchmarks": cases}))
    return str(path)


@pytest.mark.parametrize(
    ("now", "status", "printed"),
    [
        ({"a": 1.1, "b": 1.0}, 0, "-50%"),
        ({"a": 1.3, "b": 1.0}, 1, "+30%  SLOWER"),
        ({"a": 1.0}, 1, "not run"),
    ],
)
def test_a_case_that_is_slower_or_gone_fails(now, status, printed, tmp_path, capsys):
    assert main([saved(tmp_path / "1", a=1.0, b=2.0), saved(tmp_path / "2", **now)]) == status
    assert printed in capsys.readouterr().out
