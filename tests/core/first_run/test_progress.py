import sys
from types import SimpleNamespace

from rltab.core.first_run.progress import NOTICE, Display


def compile_twice(display):
    for _ in range(2):
        with display.compiling():
            pass


def test_a_pipe_gets_one_line_from_a_command_and_none_from_python(capsys):
    compile_twice(display := Display())
    assert capsys.readouterr() == ("", "")
    display.owes_notice = True
    compile_twice(display)
    assert capsys.readouterr() == ("", NOTICE + "\n")


def test_a_terminal_gets_a_count_that_is_wiped_away(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    compile_twice(Display())
    *_, shown, wiped, end = capsys.readouterr().err.split("\r")
    assert (shown, wiped, end) == (f"{NOTICE} (1 done, 0 s)", " " * len(shown), "")


def test_each_cell_of_a_notebook_gets_one_line_that_is_updated(monkeypatch):
    outputs, shell = [], SimpleNamespace(kernel=None, execution_count=1)

    def display(shown, **_):
        outputs.append(dict(shown))
        return SimpleNamespace(update=lambda new, own=outputs[-1], **_: own.update(new))

    monkeypatch.setitem(sys.modules, "ipykernel", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    compile_twice(ours := Display())
    shell.execution_count += 1
    compile_twice(ours)
    assert [each["text/plain"][:25] for each in outputs] == ["rltab: compiled 2 kernels"] * 2
