"""A kernel's own source as a Python function that computes what its machine code would.

Numba widens every integer to 64 bits and NumPy's scalars do not, so arrays become memoryviews,
whose items are Python's numbers. Those agree with Numba's, bit for bit, so long as no arithmetic
wraps around. Whatever else might differ raises instead, here or when it is reached: an unknown
function, single precision, a division by zero, a number too large for its array.
"""

import ast
import builtins
import math
from collections.abc import Callable
from functools import cache
from time import perf_counter, thread_time
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from rltab.core import sources

LARGEST_CONSTANT = 1 << 32  # larger ones are for hashing, which wraps around
SECONDS_AN_ITEM = 5e-8  # to read or write one, with its share of a loop's arithmetic
BUILTINS = ("abs", "bool", "float", "int", "len", "max", "min", "range")
UNLIKE = ast.Invert, ast.MatMult, ast.Try, ast.Lambda, ast.FunctionDef, ast.List, ast.ListComp


class NeedsCompiling(Exception):
    """Python might give another answer than the machine code."""


class TooLong(NeedsCompiling):
    """Python would take longer than it is allowed."""


class Clock:
    """The processor time that is left to the one translated call that is running."""

    stop = look_again = math.inf

    def start(self, seconds: float) -> None:
        self.stop, self.look_again = thread_time() + seconds, perf_counter() + seconds

    def allows(self, turns: Any = (None,), seconds_each: float = 0.0) -> Any:
        """Return a loop's `turns`, unless time has run out or they are sure to outlast it."""
        needed = len(turns) * seconds_each
        if perf_counter() + needed > self.look_again:  # far cheaper to read than thread_time
            if (left := self.stop - thread_time()) < needed:
                raise TooLong
            self.look_again = perf_counter() + left
        return turns


CLOCK = Clock()


def view(array: Any) -> Any:
    """Return an array as translated code takes it."""
    if array.dtype.kind not in "biu" and array.dtype != np.float64:
        raise NeedsCompiling(f"an array of {array.dtype}")
    return memoryview(array)


@cache
def translated(function: Any) -> Callable[..., Any]:
    """Return the translation of a function of the package, or of its dispatcher."""
    plain = getattr(function, "py_func", function)
    definition = _definition(plain)
    if plain.__closure__ or any(isinstance(node, UNLIKE) for node in _nodes(definition)):
        raise NeedsCompiling(f"the syntax of {plain.__qualname__}")
    names: dict[str, Any] = {name: _stand_in(value) for name, value in _globals(plain).items()}
    names |= HELPERS
    names["__builtins__"] = {name: getattr(builtins, name) for name in BUILTINS}
    parameters = ", ".join(each.arg for each in definition.args.args)
    module: Any = ast.parse(f"def {plain.__name__}({parameters}): ...")
    module.body[0].body = list(map(_Rewriter(definition).visit, definition.body))
    exec(compile(ast.fix_missing_locations(module), plain.__code__.co_filename, "exec"), names)
    found: Callable[..., Any] = names.pop(plain.__name__)
    return _unordered(found, definition) if reorders_sums(function) else found


def reorders_sums(function: Any) -> bool:
    return bool(getattr(function, "targetoptions", {}).get("fastmath"))


@cache
def code_size(function: Any) -> int:
    """Return the bytes of bytecode in a kernel and in the kernels that it names."""
    plain = function.py_func
    callees = [each for each in _globals(plain).values() if hasattr(each, "py_func")]
    return len(plain.__code__.co_code) + sum(code_size(k) for k in callees if k is not function)


def _globals(plain: Any) -> dict[str, Any]:
    return {n: plain.__globals__[n] for n in plain.__code__.co_names if n in plain.__globals__}


def _definition(plain: Any) -> ast.FunctionDef:
    """Parse a function, from its file as it was imported."""
    lines = sources.text(plain.__module__).splitlines(keepends=True)
    first = plain.__code__.co_firstlineno - 1
    last = max(end for _, end, _, _ in plain.__code__.co_positions() if end)
    text = b"".join(lines[first:last])
    tree: Any = ast.parse(b"if True:\n" + text if text[:1].isspace() else text)
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def _nodes(definition: ast.FunctionDef) -> list[ast.AST]:
    return [node for statement in definition.body for node in ast.walk(statement)]


def _unordered(function: Callable[..., Any], definition: ast.FunctionDef) -> Callable[..., Any]:
    """Only the compiler knows the order of a vector kernel's sums, but NaN is NaN in any."""
    writes = any(
        isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        for node in _nodes(definition)
    )

    def checked(*arguments: Any) -> float:
        if writes or not math.isnan(function(*arguments)):
            raise NeedsCompiling("sums in the compiler's order")
        return math.nan

    return checked


def _stand_in(value: Any) -> Any:
    """Return what a translation sees in place of one of its globals."""
    if isinstance(value, ModuleType | type):
        return KNOWN.get(value)
    if hasattr(value, "py_func"):
        return translated(value)
    if name := getattr(value, "method_name", None):
        method: Any = cache(lambda kind: translated(getattr(kind, name)))
        return lambda *arguments: method(type(arguments[0]))(*arguments)
    if isinstance(value, np.ndarray):
        return view(value)
    if isinstance(value, np.integer | np.float64):
        value = value.item()
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < LARGEST_CONSTANT):
        return value
    raise NeedsCompiling(f"the global {value!r}")


class _Rewriter(ast.NodeTransformer):
    """Times each loop, and supplies what a memoryview lacks."""

    def __init__(self, definition: ast.FunctionDef) -> None:
        # A memoryview gives no row of a matrix, so find the subscripts that may be asking for one.
        nodes, self.rows = _nodes(definition), set[ast.AST]()
        indexed = {getattr(n.value, "id", None) for n in nodes if isinstance(n, ast.Subscript)}
        for node in nodes:
            if isinstance(node, ast.Call) and getattr(node.func, "id", "abs") not in SCALAR:
                self.rows.update(node.args)
            elif isinstance(node, ast.Assign):
                target, value = node.targets[0], node.value
                pairs = zip(_parts(target), _parts(value), strict=False)
                for name, each in pairs:
                    if isinstance(name, ast.Name) and name.id in indexed:
                        self.rows.update((each, *ast.iter_child_nodes(each)))

    def visit(self, node: ast.AST) -> Any:
        match self.generic_visit(node):
            case ast.For() as loop:
                each = ast.Constant(SECONDS_AN_ITEM * (1 + _sure_items(loop)))
                loop.iter = _call("allows_", loop.iter, each)
            case ast.While() as loop:
                loop.body.insert(0, ast.Expr(_call("allows_")))
            case ast.Call(ast.Name("unsigned"), [number]):  # the commonest call by far
                return ast.BinOp(number, ast.BitAnd(), ast.Constant((1 << 64) - 1))
            case ast.Call(ast.Name("max" | "min" as name), [first, second]):
                return _chosen(ast.Lt() if name == "max" else ast.Gt(), first, second)
            case ast.Attribute(value, "size"):
                return _call("size_", value)
            case ast.Call(ast.Attribute(value, "copy"), []):
                return _call("copy_", value)
            case ast.Subscript(value, place) if node in self.rows:
                if not any(isinstance(each, ast.Slice) for each in _parts(place)):
                    return _call("item_", value, place)
            case ast.BinOp(left, ast.Pow(), ast.Constant(2)):
                return _call("square_", left)
            case ast.BinOp(op=ast.Pow()) | ast.AugAssign(op=ast.Pow()):
                raise NeedsCompiling("a power, which Numba multiplies out")
            case ast.Constant(int(number)) if abs(number) >= LARGEST_CONSTANT:
                raise NeedsCompiling("a constant for hashing")
        return node


def _chosen(is_passed_over: ast.cmpop, first: ast.expr, second: ast.expr) -> ast.expr:
    """Return `max` or `min` of two as a conditional, which Python runs several times as fast."""
    names = [f"value_{id(each)}" for each in (first, second)]
    kept = [
        ast.NamedExpr(ast.Name(n, ast.Store()), e)
        for n, e in zip(names, (first, second), strict=True)
    ]
    test = ast.Compare(kept[0], [is_passed_over], [kept[1]])
    return ast.IfExp(test, ast.Name(names[1], ast.Load()), ast.Name(names[0], ast.Load()))


def _sure_items(loop: ast.For) -> int:
    """Count the subscripts that every turn of a loop evaluates."""
    plain = [line for line in loop.body if isinstance(line, ast.Assign | ast.AugAssign)]
    return sum(isinstance(node, ast.Subscript) for line in plain for node in ast.walk(line))


def _parts(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _call(helper: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(helper, ast.Load()), list(arguments), [])


def _item(array: Any, place: Any) -> Any:
    if getattr(array, "ndim", 1) > (len(place) if isinstance(place, tuple) else 1):
        return memoryview(np.asarray(array)[place])
    return array[place]


def _cast(kind: Any) -> Callable[[Any], int]:
    least, mask = int(np.iinfo(kind).min), (1 << np.iinfo(kind).bits) - 1

    def signed(number: Any) -> int:
        return ((number - least) & mask) + least

    found: Any = signed if least else lambda number: number & mask
    found.dtype = np.dtype(kind)  # so that np.zeros takes it
    return found


def _zeros(shape: Any, kind: Any = np.float64) -> Any:
    return view(np.zeros(shape, kind))


CASTS = {kind: _cast(kind) for kind in (np.uint8, np.int32, np.uint32, np.int64, np.uint64)}
SCALAR = {*BUILTINS, "signed", "unsigned"} - {"len"}
# Only what IEEE 754 fixes to the last bit.
EXACT = {name: getattr(math, name) for name in ("inf", "nan", "sqrt", "isnan", "isfinite")}
NUMPY = EXACT | {kind.__name__: cast for kind, cast in CASTS.items()}
KNOWN: dict[Any, Any] = CASTS | {
    math: SimpleNamespace(**EXACT),
    np: SimpleNamespace(**NUMPY, zeros=_zeros, empty=_zeros, bool_=np.dtype(bool)),
}
HELPERS = {
    "allows_": CLOCK.allows,
    "size_": lambda array: array.nbytes // array.itemsize,
    "copy_": lambda array: view(np.array(array)),
    "item_": _item,
    "square_": lambda number: number * number,
}
