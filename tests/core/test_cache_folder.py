import os
from pathlib import Path

import pytest
from numba.core import config
from numba.core.caching import FunctionCache

from rltab.core.cache_folder import cache_for, private_folder

pytestmark = pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs POSIX owners")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path / f"rltab-kernels-{os.geteuid()}"


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """A function for which Numba finds no folder: a file stands where each would be."""
    (blocked := tmp_path / "__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    monkeypatch.setattr(config, "CACHE_DIR", "")
    (source := tmp_path / "loop.py").write_text("def loop(): pass\n")
    exec(compile(source.read_text(), str(source), "exec"), names := {})
    return names["loop"]


def test_the_last_resort_is_a_private_folder(folder, homeless):
    assert Path(cache_for(homeless, FunctionCache).cache_path).parent == folder
    assert folder.stat().st_mode & 0o777 == 0o700
    assert config.CACHE_DIR == ""


def test_a_folder_that_others_can_write_to_is_not_used(folder, homeless):
    folder.mkdir()
    folder.chmod(0o777)
    with pytest.raises(RuntimeError):
        cache_for(homeless, FunctionCache)


def test_a_link_is_not_used(folder):
    (target := folder.with_name("elsewhere")).mkdir(0o700)
    folder.symlink_to(target)
    assert private_folder() is None


@pytest.mark.parametrize(("mode", "is_used"), [(0o777, False), (0o1777, True)])
def test_a_shared_parent_must_be_sticky(folder, mode, is_used):
    folder.parent.chmod(mode)
    assert (private_folder() == folder) == is_used
