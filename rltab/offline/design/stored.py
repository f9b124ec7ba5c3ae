"""How a next step is stored in its fit's folder."""

from typing import Any

from rltab.core.checks import check_choice
from rltab.core.hooks import delegate
from rltab.io.store.kinds import policy_part
from rltab.io.store.layout import AbsentError, Codec, Layout, Part, setting
from rltab.offline.design.next_step import EXPLORE, MEND, PROVE, RULE_OUT, NextStep

TABLES = {"policy": "logging_policy.csv", "baseline": "logged_practice.csv"}  # for the commands
_AIM = setting(lambda aim: check_choice("aim", aim, (PROVE, RULE_OUT, MEND, EXPLORE)))
_LAYOUT = Layout(NextStep, {"aim": _AIM, **dict.fromkeys(TABLES, policy_part())})


def _write(part: Part, name: str, step: NextStep | None) -> None:
    if step is not None:
        _LAYOUT.write(Part(part.folder, name, part.sizes), step)
        for field, file in TABLES.items():
            if (policy := getattr(step, field)) is not None:
                delegate("to_csv", policy, part.folder.path / file)


def _read(part: Part, name: str, _: Any) -> Any:
    if name not in part.folder.meta:
        raise AbsentError(f"it has no {name}")
    return _LAYOUT.read(Part(part.folder, name, part.sizes))


NEXT_STEP = Codec(_write, _read)
