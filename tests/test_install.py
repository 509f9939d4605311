"""Installed from a wheel or from a git URL, and run outside the checkout, TensorWasm runs the README's example.

Nothing is downloaded: the build and the example use the dependencies of the environment that runs the tests.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from . import tools

ROOT = Path(__file__).parent.parent
PIP_OPTIONS = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of what git would commit, since a build litters its source folder."""
    git = tools.require_program("git")
    tools.require(None if (ROOT / ".git").exists() else "this is not a git checkout")
    for name in run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file() or (ROOT / name).is_symlink():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name, follow_symlinks=False)
    return tmp_path / "source"


def as_wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", source)  # by way of the source distribution
    [wheel] = source.glob("dist/*.whl")
    return wheel


def as_git_url(source):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        run("git", *step, cwd=source, env=environment)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_copy_runs_the_readme_example(package, source, tmp_path):
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    run(sys.executable, "-m", "pip", "install", *PIP_OPTIONS, "--target", site, package(source))
    assert package_files(site) == package_files(source)

    elsewhere.mkdir()
    search_path = [str(site), *(path for path in os.environ["PYTHONPATH"].split(os.pathsep) if path != str(ROOT))]
    options = {"cwd": elsewhere, "env": {**os.environ, "PYTHONPATH": os.pathsep.join(search_path)}}
    readme = (ROOT / "README.md").read_text("utf-8")
    commands = [shlex.split(line, comments=True) for line in re.findall(r"^tensorwasm (.*)", readme, re.MULTILINE)]
    printed = {command[0]: run(site / "bin" / "tensorwasm", *command, **options) for command in commands}
    assert printed["compare"].startswith("match") and "saxpy.c:5" in printed["profile"]

    [example] = re.findall(r"^```python\n(.*?)^```", readme, re.MULTILINE | re.DOTALL)
    found = run(sys.executable, "-c", f"{example}\nprint(tw.__file__)", **options)
    assert Path(found.splitlines()[-1]).is_relative_to(site)


def package_files(folder):
    files = (
        Path(parent, name) for parent, _, names in os.walk(folder / "tensorwasm", followlinks=True) for name in names
    )
    return {path.relative_to(folder) for path in files if path.suffix != ".pyc"}
