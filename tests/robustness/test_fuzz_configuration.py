import json
from dataclasses import asdict

import pytest

from rltab import InputError
from rltab.experiments.runner.config import as_tables, as_toml, configured
from rltab.experiments.sweep.study import StudyConfig
from rltab_deep.settings import Config, Online
from tests.robustness.fuzzing import fuzz, mutated_bytes, mutated_tree

SOUND = {StudyConfig: {"data": {"dataset_ids": ["a", "b"]}}, Config: {}, Online: {"steps": 9}}
PIECES = [b"[", b"]", b"=", b'"', b"\n", b".", b"inf", b"-", b"9" * 400, b"1979-05-27", b"\\ud800"]


@pytest.mark.parametrize("cls", SOUND)
def test_settings_that_are_accepted_can_be_written_and_read_again(tmp_path, cls):
    sound = configured(cls, SOUND[cls])

    def case(rng):
        file = tmp_path / rng.choice(("settings.json", "settings.toml"))
        if file.suffix == ".json":
            file.write_text(json.dumps(mutated_tree(rng, json.loads(json.dumps(asdict(sound))))))
        else:
            file.write_bytes(mutated_bytes(rng, as_toml(sound).encode(), PIECES))
        found = configured(cls, file)
        if cls is Online:
            found = found.resolved()
        (again := tmp_path / "again.toml").write_text(as_toml(found), "utf-8")
        assert configured(cls, again) == found == configured(cls, as_tables(found))

    fuzz(case, 150)


@pytest.mark.parametrize("odd", [{"agent.cb": 10**400}, {"data.exp_name": "\ud800"}])
def test_what_json_can_spell_and_no_setting_can_hold(odd):
    with pytest.raises(InputError, match=next(iter(odd))):
        configured(StudyConfig, SOUND[StudyConfig], odd)
