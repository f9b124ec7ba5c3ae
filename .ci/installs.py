"""Install the last commit as a user would, outside the checkout, and run it.

    .venv/bin/python .ci/installs.py          # both versions of Python
    .venv/bin/python .ci/installs.py 3.13

Python 3.11 gets the oldest dependencies that pyproject.toml allows, and 3.13 the newest. Neither
gets an extra. Each install is read-only, and if this runs as root the commands run as `nobody`.
A Python that is not on the PATH is fetched from conda-forge, given micromamba.
"""

import json
import os
import pwd
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("rltab", "rltab_deep")
OLDEST, NEWEST = "3.11", "3.13"
COMPILING = "compiling kernels"
NOBODY = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

# Treating always pays, so the answer is known. The accent must survive as one character.
VISITS = "state,action,reward,done\n" + "fièvre,treat,1,1\nfièvre,wait,0,1\n" * 100
STUDY = '[eval]\nruns = 2\n[data]\ndataset_ids = ["walks.parquet"]\nepisodes_max = 9\n'
# Each command, with the extra that it must name in place of working.
USES = {
    "rltab demo": None,
    "rltab inspect visits.csv": None,
    "rltab fit visits.csv --out fit": None,
    "rltab evaluate visits.csv fit/policy.csv": None,
    "rltab apply fit visits.csv --out scored.xlsx": None,
    "rltab solve 4x4 --plot lake.png --animate lake.gif": None,
    "rltab generate 4x4 --out walks.parquet --episodes 50": None,
    "rltab bench study.toml": None,
    "rltab metrics results": None,
    "rltab plot results --out study.svg": None,
    "rltab trials -a sarsa-parl2 q-learning -e gw5s cartpole_d --episodes 3 --out runs": None,
    "rltab compare runs": None,
    "rltab compile compare": None,
    "rltab generate": "minari",
    "rltab bench quick": "minari",
    "rltab bench study.toml --scheduler tcp://127.0.0.1:8786": "dask",
    "rltab play 4x4": "play",
    "rltab-deep generate data": "deep",
    "rltab-deep validate visits.csv": "deep",
    "rltab-deep train visits.csv": "deep",
    "rltab-deep benchmark visits.csv": "deep",
    "rltab-deep report --run-dir deep": "deep",
    "rltab-deep online small": "deep",
}
LIST_COMMANDS = """
import rltab.cli.main as a, rltab_deep.cli.main as b
print(*(f"rltab {c}" for c in a.COMMANDS), *(f"rltab-deep {c}" for c in b.COMMANDS), sep="\\n")
"""


def require(condition, complaint):
    if not condition:
        sys.exit(f"FAILED: {complaint}")


def call(*words, status=0, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    require(done.returncode == status, f"{done.args}\n{done.stdout}{done.stderr}")
    return done


def unprivileged():
    return {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []} if NOBODY else {}


def build(scratch):
    """Return what pip is given for each form, and the files that each must install."""
    source, dist = scratch / "source", scratch / "dist"
    call("git", "clone", ROOT, source)
    names = call("git", "ls-files", *PACKAGES, cwd=source).stdout.splitlines()
    files = {name: (source / name).read_bytes() for name in names}
    call(sys.executable, "-m", "build", "--outdir", dist, source)
    (wheel,), (sdist,) = dist.glob("*-py3-none-any.whl"), dist.glob("*.tar.gz")
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    require(shipped == set(files), f"the wheel and the commit differ in {shipped ^ set(files)}")
    require({f"{package}/py.typed" for package in PACKAGES} <= shipped, "py.typed is missing")
    return {"wheel": wheel, "sdist": sdist, "git URL": f"git+{source.as_uri()}"}, files


def oldest_dependencies(scratch):
    project = tomllib.loads((scratch / "source" / "pyproject.toml").read_text("utf-8"))["project"]
    return [requirement.replace(">=", "==") for requirement in project["dependencies"]]


def interpreter(version, scratch):
    """Return a Python of that version which the unprivileged user can run."""
    for folder in os.get_exec_path():
        python = Path(folder, f"python{version}")
        try:
            tried = subprocess.run([python, "-c", ""], capture_output=True, **unprivileged())
        except OSError:
            continue
        if tried.returncode == 0:
            return python
    require(shutil.which("micromamba"), f"put python{version} or micromamba on the PATH")
    prefix = scratch / f"python{version}"
    call("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", f"python={version}")
    return prefix / "bin" / "python"


class Site:
    """A virtual environment, and the folders of someone who cannot write to it."""

    def __init__(self, python, folder):
        self.folder, self.venv = folder, folder / "venv"
        call(python, "-m", "venv", "--without-pip", self.venv)
        (self.packages,) = self.venv.glob("lib/python3.*/site-packages")
        for name in ("work", "home", "tmp", "bytecode"):
            (folder / name).mkdir()
            if NOBODY:
                os.chown(folder / name, NOBODY.pw_uid, NOBODY.pw_gid)
        (folder / "work" / "visits.csv").write_text(VISITS, "utf-8")
        (folder / "work" / "study.toml").write_text(STUDY, "utf-8")

    def install(self, files, *what):
        call("chmod", "-R", "u+w", self.venv)
        python = self.venv / "bin" / "python"
        call(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *what)
        found = [path for package in PACKAGES for path in (self.packages / package).rglob("*")]
        held = {str(p.relative_to(self.packages)): p.read_bytes() for p in found if p.is_file()}
        require(held == files, f"{what[0]} did not install the files of the commit")
        for name in files:  # the bytes are the same in every form, so one compilation serves all
            os.utime(self.packages / name, (1e9, 1e9))
        call("chmod", "-R", "a-w", self.venv)

    def run(self, line, *, home=True, status=0):
        env = {
            "PATH": f"{self.venv / 'bin'}{os.pathsep}{os.defpath}",
            "HOME": str(self.folder / "home" if home else self.venv / "nowhere"),
            "TMPDIR": str(self.folder / "tmp"),
            "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode"),
            "LANG": "C.UTF-8",
        } | {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS")}
        words, work = shlex.split(line), self.folder / "work"
        done = call(*words, status=status, env=env, cwd=work, timeout=900, **unprivileged())
        require("Traceback" not in done.stderr, f"{line}\n{done.stderr}")
        return done

    def main_job(self, *, compiles, home=True):
        done = self.run(
            "env RLTAB_INTERPRET=0 rltab fit visits.csv --json --out main --overwrite", home=home
        )
        found = json.loads(done.stdout)
        choices = [(row["state"], row["action"]) for row in found["policy"]]
        require((found["verdict"], choices) == ("better", [("fièvre", "treat")]), done.stdout)
        require((self.folder / "work" / "main" / "report.html").is_file(), "no report was saved")
        require((COMPILING in done.stderr) == compiles, f"{compiles=}, but: {done.stderr!r}")

    def every_command(self):
        commands = self.run(f"python -c {shlex.quote(LIST_COMMANDS)}").stdout.splitlines()
        untried = set(commands) - {" ".join(line.split()[:2]) for line in USES}
        require(not untried, f"add {untried} to USES in {__file__}")
        for line, extra in USES.items():
            said = self.run(line, status=2 if extra else 0).stderr
            require(not extra or f"rltab[{extra}]" in said, f"{line} said {said!r}")


def checks(version, forms, files, scratch):
    """Make each check in turn, and yield its name."""
    site = Site(interpreter(version, scratch), scratch / version)
    site.install(
        files, forms["wheel"], *(oldest_dependencies(scratch) if version == OLDEST else ())
    )
    yield f"the wheel installs, with the {'oldest' if version == OLDEST else 'newest'} dependencies"
    for home in (True, False):
        site.main_job(compiles=True, home=home)
        site.main_job(compiles=False, home=home)
        yield f"it fits a log with {'a' if home else 'no'} home, and a second run does not compile"
    site.every_command()
    yield "every command works or names its extra"
    for form in ("sdist", "git URL"):
        site.install(files, forms[form], "--force-reinstall", "--no-deps")
        site.main_job(compiles=False)
        yield f"the {form} installs the same files, and fits a log"


def main(versions):
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="rltab-installs-") as name:
        (scratch := Path(name)).chmod(0o755)
        forms, files = build(scratch)
        print(f"The wheel holds the {len(files)} files of the packages, and no other", flush=True)
        for version in versions:
            started = time.monotonic()
            for passed in checks(version, forms, files, scratch):
                print(
                    f"Python {version}, {time.monotonic() - started:3.0f} s: {passed}", flush=True
                )


if __name__ == "__main__":
    main(sys.argv[1:] or (OLDEST, NEWEST))
