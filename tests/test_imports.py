"""Imports run one way, down the table of CONTRIBUTING.md."""

import ast
import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import rltab
from rltab.core import hooks

ROOT = Path(__file__).parents[1]
TABLE = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
LAYERS = [n.replace("/", ".") for n in re.findall(r"^\| `(rltab[/_][\w/]+)` \|", TABLE, re.M)]
SOURCES = [*ROOT.glob("rltab/*/**/*.py"), *ROOT.glob("rltab_deep/**/*.py")]


def layer_of(name):
    return max((each for each in LAYERS if f"{name}.".startswith(f"{each}.")), key=len, default="")


def imports(node, package):
    """Yield what a file imports or names in a string, but for the sake of annotations."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            home = resolve_name("." * child.level + (child.module or ""), package)
            yield from (f"{home}.{alias.name}" for alias in child.names)
        elif isinstance(child, ast.Constant) and isinstance(child.value, str):
            if re.fullmatch(r"rltab(_deep)?\.[a-z][\w.:]*", child.value):
                yield child.value.replace(":", ".")
        elif not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from imports(child, package)


def faults(package, source):
    layer, found = layer_of(package), []
    for name in imports(ast.parse(source), package):
        if name.startswith("rltab.") and (public := name.removeprefix("rltab.")) in rltab.__all__:
            name = getattr(getattr(rltab, public), "__module__", name)
        is_below = layer_of(name) and LAYERS.index(layer_of(name)) > LAYERS.index(layer)
        is_torch = name.partition(".")[0] == "torch" and layer.startswith("rltab.")
        if is_below or is_torch or (layer_of(name).endswith(".cli") and not layer.endswith(".cli")):
            found.append(name)
    return found


def test_a_folder_imports_only_from_those_above_it():
    found = {}
    for path in SOURCES:
        package = ".".join(path.relative_to(ROOT).parts[:-1])
        assert layer_of(package), f"{package} is not in the table"
        if path.name != "__main__.py":
            found[str(path)] = faults(package, path.read_text("utf-8"))
    assert len(found) > 100
    assert not {path: names for path, names in found.items() if names}


@pytest.mark.parametrize(
    ("package", "source"),
    [
        ("rltab.online", "from rltab.experiments.runner.config import setting"),
        ("rltab.envs", "def f():\n    from ..online import x"),
        ("rltab.core", "from rltab import fit"),
        ("rltab.core", "class A:\n    def f(self):\n        import rltab.planning.solvers.exact"),
        ("rltab.core", "class A:\n    def save(self):\n        import rltab.io.store"),
        ("rltab.offline", "def save_fit():\n    from rltab.report import page"),
        ("rltab.core", "import_module('rltab.report.solutions')"),
        ("rltab.core", "import_module(f'rltab.report.{name}')"),
        ("rltab.ope", "register('rltab.Estimate', plot='rltab.report.fits:plot')"),
        ("rltab.cli", "def f():\n    import torch"),
        ("rltab_deep.offline", "from rltab.cli.output import print_json"),
    ],
)
def test_a_wrong_import_is_noticed(package, source):
    assert faults(package, source)


def check_for_cycles(sources):
    """Raise if some of these modules, given by name, need each other."""
    graph = {}
    for module, source in sources.items():
        names = set(imports(ast.parse(source), module.rpartition(".")[0]))
        graph[module] = (names | {name.rpartition(".")[0] for name in names}) & set(sources)
    TopologicalSorter(graph).prepare()


def test_no_modules_import_each_other():
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in SOURCES}
    check_for_cycles({name: path.read_text("utf-8") for name, path in modules.items()})


@pytest.mark.parametrize(
    "back", ["def f():\n    from . import a", "import_module('rltab.io.a')", "f('rltab.io.a:g')"]
)
def test_a_hidden_cycle_is_noticed(back):
    with pytest.raises(CycleError):
        check_for_cycles({"rltab.io.a": "from rltab.io.b import f", "rltab.io.b": back})


def test_every_registered_job_has_its_class_and_its_function():
    classes = {
        f"{path.relative_to(ROOT).parts[0]}.{name}"
        for path in SOURCES
        for name in re.findall(r"^class (\w+)", path.read_text("utf-8"), re.M)
    }
    assert set(hooks.REGISTERED) <= classes
    for owner, jobs in hooks.REGISTERED.items():
        if owner.startswith("rltab."):
            assert all(map(hooks.resolved, jobs.values()))


def test_a_result_is_saved_whichever_module_came_first(tmp_path):
    program = (
        "import sys; from rltab.core.policy import Policy\n"
        "assert not [name for name in sys.modules if name.startswith(('rltab.io', 'rltab.rep'))]\n"
        "Policy.from_array([1, 0]).save(sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "policy"], check=True)
    assert rltab.load(tmp_path / "policy").actions.tolist() == [1, 0]
