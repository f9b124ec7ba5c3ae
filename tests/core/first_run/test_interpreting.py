"""An uncompiled call gives the machine code's bits, or raises and changes nothing."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from numba.core.registry import CPUDispatcher

import rltab
from rltab.api.rehearsals import REHEARSALS
from rltab.core.first_run.interpreting import interpret
from rltab.core.first_run.translation import NeedsCompiling, TooLong

CALLS_CHECKED = 12  # of each kernel


def copied(value):
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(copied, value))
    return value.copy() if isinstance(value, np.ndarray) and value.flags.writeable else value


def bits(value):
    if isinstance(value, tuple):
        return list(map(bits, value))
    return (value.dtype, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [n for n in REHEARSALS if n.startswith(("fit", "solve"))])
def test_the_kernels_of_the_package_agree_with_their_machine_code(name, monkeypatch):
    tried, agreed, compiled = Counter(), set(), CPUDispatcher.__call__

    def both(kernel, *arguments):
        tried[kernel] += 1
        found = None
        if tried[kernel] <= CALLS_CHECKED:
            with suppress(Exception):
                own = copied(arguments)
                found = bits((interpret(kernel, own, 0.1), own))
        answer = compiled(kernel, *arguments)
        if found is not None:
            assert found == bits((answer, arguments)), kernel
            agreed.add(kernel)
        return answer

    monkeypatch.setenv("RLTAB_THREADS", "1")
    monkeypatch.setattr(rltab.core.threads, "_chosen", None)
    monkeypatch.setattr(CPUDispatcher, "__call__", both)
    REHEARSALS[name]()
    assert len(agreed) > len(tried) / 2


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("x[0] * x[0] + (x[1] << 9)", np.array([200, 200], np.uint8)),
        ("x[0] * x[1]", np.array([2**30, 2**30], np.int32)),
        ("x[0] + x[1]", np.array([True, True])),
        ("unsigned(x[0]), signed(unsigned(x[0])), np.int32(x[1])", np.array([-1, 2**31 + 5])),
        ("max(x[0], x[1]), max(x[1], x[0]), min(x[0], x[1])", np.array([np.nan, 1.0])),
        ("x[0] ** 2, np.sqrt(x[1]), x[0] // 0.1", np.array([0.1 + 0.2, 2.0])),
    ],
)
def test_arithmetic_is_numbas_and_not_numpys(kernels, body, x):
    f = kernels(f"@kernel\ndef f(x):\n    return {body}").f
    assert bits(interpret(f, (x,), 10)) == bits(f(x))


@pytest.mark.parametrize(
    ("line", "x"),
    [
        ("out[1] = x[0] * x[0]", np.float32([0.1])),
        ("out[1] = 1 / x[0]", np.zeros(1)),
        ("out[1] = np.sqrt(x[0])", -np.ones(1)),
        ("out[1] = np.exp(x[0])", np.ones(1)),
        ("out[1] = x.sum()", np.ones(1)),
        ("out[1] = x[0] ** 3", np.ones(1)),
        ("out[1] = ~x[0]", np.ones(1, bool)),
        ("out[1] = x[0] * 0x9E3779B97F4A7C15 >> 9", np.ones(1, np.uint64)),
        ("x[0] += 1", np.uint8([255])),
        ("out[1] = total(x)", np.ones(9)),
        ("return x[1:]", np.ones(2)),
    ],
)
def test_what_might_differ_raises_and_changes_nothing(kernels, line, x):
    total = "@vector_kernel\ndef total(x):\n    return x[0] + x[1] + x[2]\n"
    f = kernels(f"{total}@kernel\ndef f(x, out):\n    out[0] = 1\n    {line}").f
    with pytest.raises((NeedsCompiling, ArithmeticError, ValueError, AttributeError)):
        interpret(f, (x, out := np.zeros(2)), 10)
    assert not out.any()


def test_arguments_that_overlap_are_left_to_the_compiler(kernels):
    f = kernels("@kernel\ndef f(a, b):\n    a[1] = 5\n    return b[0]").f
    x = np.zeros(2)
    with pytest.raises(NeedsCompiling, match="overlap"):
        interpret(f, (x, x[1:]), 10)
    interpret(kernels("@kernel\ndef f(a, b):\n    a[1] = 5\n    b[0] = b[1]").f, (x, x), 10)
    assert x.tolist() == [5, 5]


@pytest.mark.parametrize("loop", ["while n:", "for _ in range(n):"])
def test_a_long_loop_is_stopped(kernels, loop):
    f = kernels(f"@kernel\ndef f(x, n):\n    {loop}\n        x[0] += 1").f
    with pytest.raises(TooLong):
        interpret(f, (x := np.zeros(1), 10**12), 0.01)
    assert x[0] == 0
