"""The manual is true: its examples and notebooks run, its links hold, and its API is the API."""

import inspect
import re
import shlex
import subprocess
from importlib import import_module
from pathlib import Path

import pytest

import rltab
from rltab.cli import main as tabular
from rltab_deep.cli import main as deep

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "bench/**/*.md")
    for path in ROOT.glob(pattern)
)
PROGRAMS = {"rltab": tabular, "rltab-deep": deep}
PACKAGES = [
    "rltab",
    "rltab.envs",
    "rltab.online",
    "rltab.experiments",
    "rltab.report",
    "rltab_deep",
]
# A block that cannot run here says why in a comment above it. Its commands are still parsed.
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n+)?```(python|sh)\n(.*?)^```", re.M | re.S)
EXTRAS = {"docs/how-to/large-logs.md": "dask.dataframe", "docs/how-to/deep-learners.md": "torch"}
# In the README and the tutorials, text that is shown under an example is what it prints.
OUTPUT = re.compile(r"^```\n\n```text\n(.*?)^```", re.M | re.S)
MOST_WORDS = 29_000
PRINTED = {
    "CONTRIBUTING.md": "10,000 transitions",
    "docs/reference/environments.md": "return 71.5307, 25.1",
    "docs/how-to/sweep.md": "5 runs at 3 sizes",
    "docs/how-to/large-logs.md": "better",
    "docs/how-to/read-the-verdict.md": "Verdict: better",
    "docs/how-to/read-a-log.md": "treat",
}


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def run_commands(block, *, only_parse):
    """Run rltab's commands in this process, which saves starting each, and others in a shell."""
    for line in block.replace("\\\n", " ").splitlines():
        name, *words = shlex.split(line, comments=True) or [""]
        if name in PROGRAMS:
            args = PROGRAMS[name].parse(words)
            if not (only_parse or words[0] == "play"):  # it would wait for a player
                assert tabular.dispatch(args) == 0, line
        elif name and not only_parse:
            assert name not in ("pip", "python", "python3"), f"mark this block as not run: {line}"
            subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text_of(page))])
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    pytest.importorskip(EXTRAS.get(page, "rltab"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    names = {"__name__": "__main__"}
    for match in BLOCK.finditer(text := text_of(page)):
        excuse, language, block = match.groups()
        if language == "sh":
            run_commands(block, only_parse=bool(excuse))
        else:
            lines_above = "\n" * text.count("\n", 0, match.start(3))  # for tracebacks
            code = compile(lines_above + block, ROOT / page, "exec")
            if not excuse:
                exec(code, names)
        for picture in re.findall(r"[\w/-]+\.(?:png|gif|svg)\b", "" if excuse else block):
            assert (tmp_path / picture).is_file()
    printed = capsys.readouterr().out
    assert PRINTED.get(page, "") in printed
    if page == "README.md" or page.startswith("docs/tutorials"):
        for shown in OUTPUT.findall(text):
            assert shown in printed


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.name)
def test_the_notebooks_run(path, tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    nbclient.NotebookClient(notebook, timeout=600).execute(cwd=str(tmp_path))
    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output for output in outputs if output.output_type == "error"]  # of a view
    assert {"image/png", "text/html"} <= {kind for o in outputs for kind in o.get("data", ())}


def anchors(text):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", text), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", text_of(page)))
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target.read_text("utf-8")), link


def test_the_contents_list_every_page_and_notebook_once():
    contents = ROOT / "docs/README.md"
    links = re.findall(r"\]\(([^)#]+)", contents.read_text("utf-8"))
    targets = [(contents.parent / link).resolve() for link in links]
    for path in {*ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.ipynb")} - {contents}:
        assert targets.count(path.resolve()) == 1, path


def test_the_manual_is_short():
    manual = [page for page in PAGES if page == "README.md" or page.startswith("docs/")]
    assert sum(len(text_of(page).split()) for page in manual) < MOST_WORDS


def test_the_checks_run_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest$", text_of("README.md"), re.M)
    assert command in text_of(".ci/run")


def test_the_citation_and_the_changelog_have_the_version():
    assert f"\n## {rltab.__version__}\n" in text_of("CHANGELOG.md")
    assert f"\nversion: {rltab.__version__}\n" in text_of("CITATION.cff")


def listed(heading, page="docs/reference/api.md"):
    """Return the code in the first column of the tables under a heading."""
    section = text_of(page).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"`([^`]+)`", " ".join(re.findall(r"^\|([^|]+)", section, re.M)))


@pytest.mark.parametrize("name", PACKAGES)
def test_the_api_page_has_the_public_names_and_their_real_arguments(name):
    pytest.importorskip("torch" if name == "rltab_deep" else name)
    package = import_module(name)
    calls = {code.partition("(")[0]: code.partition("(")[2] for code in listed(f"`{name}`")}
    public = {each: getattr(package, each) for each in package.__all__}
    elsewhere = {
        each
        for each, value in public.items()
        if f"{name}.{each}" in PACKAGES
        or (package is not rltab and each in rltab.__all__ and getattr(rltab, each) is value)
    }
    assert set(calls) == set(public) - elsewhere
    for each, arguments in calls.items():
        if shown := re.findall(r"\w+", arguments):
            assert set(shown) <= set(inspect.signature(public[each]).parameters), each


def test_the_command_page_has_every_command():
    commands = {f"{name} {each}" for name, cli in PROGRAMS.items() for each in cli.COMMANDS}
    shown = listed("Commands", "docs/reference/command-line.md")
    assert {" ".join(code.split()[:2]) for code in shown} == commands
