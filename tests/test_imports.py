"""Imports run one way, down the table of docs/architecture.md."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import rltab

ROOT = Path(__file__).parents[1]
TABLE = (ROOT / "docs/architecture.md").read_text("utf-8")
LAYERS = [n.replace("/", ".") for n in re.findall(r"^\| `(rltab[/_][\w/]+)` \|", TABLE, re.M)]


def layer_of(name):
    return max((each for each in LAYERS if f"{name}.".startswith(f"{each}.")), key=len, default="")


def imports(node, package, *, in_class=False):
    """Yield what a file imports, but for annotations and the conveniences of a result."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            home = resolve_name("." * child.level + (child.module or ""), package)
            yield from (f"{home}.{alias.name}" for alias in child.names)
        elif isinstance(child, ast.FunctionDef) and (in_class or child.name.startswith("save_")):
            # Such a method may read, write or draw. Whatever else it imports is checked.
            allowed = ("rltab.io", "rltab.report")
            yield from (name for name in imports(child, package) if layer_of(name) not in allowed)
        elif not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from imports(child, package, in_class=isinstance(child, ast.ClassDef))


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
    for path in [*ROOT.glob("rltab/*/**/*.py"), *ROOT.glob("rltab_deep/**/*.py")]:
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
        ("rltab.cli", "def f():\n    import torch"),
        ("rltab_deep.offline", "from rltab.cli.output import print_json"),
    ],
)
def test_a_wrong_import_is_noticed(package, source):
    assert faults(package, source)
