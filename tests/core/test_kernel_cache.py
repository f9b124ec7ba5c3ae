"""The kernel cache never runs old code. Each test edits a small copy of the package."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NEEDED = (
    "jit",
    "numba_internals",
    "sources",
    "cache_folder",
    "errors",
    "threads",
    "checks",
    "arrays",
    "limits",
)
KERNEL = """
from rltab.constants import FACTOR
from rltab.core.jit import kernel

@kernel
def scaled(x):
    return FACTOR * x
"""
CALL = """
from rltab.scaling import scaled
print(scaled(1), "loaded" if scaled.stats.cache_hits else "compiled")
"""
BY_METHOD = """
from numba.extending import overload
from rltab.core.jit import kernel

def method(box): ...
overload(method)(lambda box: box.instance_class.value)

@kernel
def scaled(box):
    return method(box)
"""
BOX = """
from typing import NamedTuple
class Box(NamedTuple):
    x: int
    def value(box): return {} * box.x
"""
UPGRADE = "open('rltab/constants.py', 'w').write('FACTOR = 30')\n"
FULL_DISK = """
from numba.core.caching import IndexDataCacheFile
def fail(*_): raise OSError(28, "No space left on device")
IndexDataCacheFile._save_data = fail
"""


class Install:
    def __init__(self, folder):
        self.folder, self.package = folder, folder / "rltab"
        (self.package / "core").mkdir(parents=True)
        for name in ("__init__", *NEEDED):
            shutil.copy(ROOT / f"rltab/core/{name}.py", self.package / "core")
        shutil.copytree(ROOT / "rltab/core/first_run", self.package / "core/first_run")
        self.write("__init__", "from rltab.core.sources import watch\nwatch(__name__, __file__)")
        self.write("constants", "FACTOR = 2")
        self.write("scaling", KERNEL)

    def write(self, module, source):
        (self.package / f"{module}.py").write_text(source)

    def run(self, program=CALL):
        env = os.environ | {"NUMBA_CACHE_DIR": str(self.folder / "cache")}
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=self.folder, env=env, text=True).strip()

    def files(self, pattern="*"):
        return sorted(self.folder.glob(f"cache/*/{pattern}"))


@pytest.fixture
def install(tmp_path):
    found = Install(tmp_path)
    assert found.run() == "2 compiled"
    return found


def test_an_imported_constant_changes(install):
    install.write("constants", "FACTOR = 2")  # the same bytes, as after a reinstall
    assert install.run() == "2 loaded"
    install.write("constants", "FACTOR = 3")
    assert [install.run(), install.run()] == ["3 compiled", "3 loaded"]


@pytest.mark.parametrize(
    "line",
    [
        "from rltab.constants import (\n    FACTOR,\n)",
        "from rltab import constants as c\nFACTOR = c.FACTOR",
        "import os, rltab.constants\nFACTOR = rltab.constants.FACTOR",
        "from .constants import FACTOR",
    ],
)
def test_a_constant_changes_two_imports_away(install, line):
    install.write("middle", line)
    install.write("scaling", KERNEL.replace("rltab.constants", "rltab.middle"))
    assert install.run() == "2 compiled"
    install.write("constants", "FACTOR = 3")
    assert install.run() == "3 compiled"


def test_the_method_of_an_argument_changes(install):
    install.write("scaling", BY_METHOD)
    call = "from rltab.box import Box\n" + CALL.replace("scaled(1)", "scaled(Box(1))")
    for factor, expected in (2, "2 compiled"), (2, "2 loaded"), (3, "3 compiled"):
        install.write("box", BOX.format(factor))
        assert install.run(call) == expected


def test_a_file_that_the_kernel_does_not_import_costs_no_compiling(install):
    install.write("other", KERNEL)
    install.run(CALL.replace("scaling", "other"))
    assert install.run() == "2 loaded"
    (install.package / "other.py").unlink()
    install.write("constants", "FACTOR = 3")
    install.run()
    assert not install.files("other.*")


def test_stale_entries_do_not_pile_up(install):
    before = install.files()
    install.write("scaling", "\n\n" + KERNEL)  # Numba names its files after the kernel's line
    install.run()
    assert len(install.files()) == len(before) == 2
    assert not set(before) & set(install.files())


def test_an_open_process_does_not_pass_off_old_code_as_the_upgrade(install):
    assert install.run("import rltab.constants\n" + UPGRADE + CALL) == "2 compiled"
    assert install.run() == "30 compiled"


@pytest.mark.parametrize("imported", ["", "import importlib, rltab.constants as c; c.FACTOR\n"])
def test_an_open_process_does_not_give_new_modules_old_kernels(install, imported):
    early = "from rltab.core.sources import fingerprint; fingerprint('rltab')\n"
    reload = "importlib.reload(c)\n" if imported else ""
    assert install.run(imported + early + UPGRADE + reload + CALL) == "30 compiled"
    install.write("constants", "FACTOR = 2")
    assert install.run() == "2 loaded"


def test_the_disk_fills_between_the_index_and_its_data(install):
    (data,) = install.files("*.nbc")
    old = data.read_bytes()
    install.write("constants", "FACTOR = 3")
    assert install.run(FULL_DISK + CALL) == "3 compiled"
    (index,) = install.files()
    assert install.run(FULL_DISK + CALL) == "3 compiled"
    index.with_suffix(".1.nbc").write_bytes(old)  # the index now names the earlier code
    assert [install.run(), install.run()] == ["3 compiled", "3 loaded"]


def test_an_index_names_the_data_of_another_signature(install):
    install.run("from rltab.scaling import scaled; scaled(0.5)")
    first, second = install.files("*.nbc")
    first.write_bytes(second.read_bytes())
    assert install.run() == "2 compiled"


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda data: b""),
        ("*.nbi", lambda data: data[:-9]),
        ("*.nbc", lambda data: data[: len(data) // 2]),
        ("*.nbc", lambda data: data[:900] + bytes(500) + data[1400:]),
    ],
    ids=["empty index", "cut index", "cut data", "zeros in the data"],
)
def test_a_damaged_entry_compiles_again_and_is_mended(install, pattern, damage):
    (file,) = install.files(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert [install.run(), install.run()] == ["2 compiled", "2 loaded"]


def test_the_real_packages_are_watched_whole():
    import rltab_deep
    from rltab.core import sources

    for name, package in sources.WATCHED.items():
        assert set(map(Path, package.stamps)) == set((ROOT / name).rglob("*.py"))
    deep = sources.dependencies(f"{rltab_deep.__name__}.offline.batches")
    assert {"rltab_deep.offline.batches", "rltab.core.jit", "rltab.core.errors"} <= deep


def test_dependencies_hold_every_import_that_the_parser_finds():
    import rltab_deep  # noqa: F401
    from rltab.core import sources

    for package in sources.WATCHED.values():
        for module in package.modules():
            tree = ast.parse(Path(package.path_of(module)).read_text("utf-8"))
            named = {
                name
                for node in ast.walk(tree)
                if isinstance(node, ast.ImportFrom) and node.module.startswith(package.prefix)
                for name in (node.module, *(f"{node.module}.{a.name}" for a in node.names))
            }
            assert named & set(package.modules()) <= sources.dependencies(module), module


def test_private_parts_of_numba_and_torch_are_used_in_one_module_each():
    private = re.compile(
        r"numba\.(?!extending|core import event|core\.errors)\w+[\w.]* import|\b_nrt\b"
        r"|torch\.(_[a-z]|ops)"
    )
    users = [p.name for p in ROOT.glob("rltab*/**/*.py") if private.search(p.read_text("utf-8"))]
    assert sorted(users) == ["numba_internals.py", "torch_internals.py"]
