"""The program as a user starts it: in a checkout, and installed."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

import sd_cql
from sd_cql.cli.main import _COMMANDS

ROOT = Path(__file__).parents[1]


def run(*command, cwd, **variables):
    environment = os.environ | variables
    words = list(map(str, command))
    return subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("--help", 0),
        ("with lr=-1", 2),
        ("with task_set=marine", 2),
        ("with evaluate=True checkpoint_path=absent", 2),
        ("report absent", 2),
        *((f"{command} --help", 0) for command in _COMMANDS),
    ],
)
def test_help_and_refusals_import_nothing_slow(tmp_path, line, status):
    command = sys.executable, "-X", "importtime", ROOT / "src/main.py", *line.split()
    finished = run(*command, cwd=tmp_path)
    lines = finished.stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines if line.startswith("import time")}
    said = [line for line in lines if not line.startswith("import time")]
    assert finished.returncode == status
    assert "yaml" in imported
    assert not imported & {"torch", "numba", "sacred"}
    assert [line[:6] for line in said] == ["error:"] * bool(status)
    assert not list(tmp_path.iterdir())


def test_the_package_list_matches_the_folders():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent.relative_to(ROOT / "src") for path in (ROOT / "src").rglob("*.py")}
    assert sorted(listed) == sorted(".".join(["sd_cql", *each.parts]) for each in folders)


def test_the_public_names_and_their_arguments_are_those_of_the_manual():
    page = (ROOT / "docs/api.md").read_text()
    errors = {name for name in sd_cql.__all__ if name.endswith("Error")}
    calls = dict(re.findall(r"^\| `(\w+)\((.*?)\)` \|", page, re.M))
    assert calls.keys() == set(sd_cql.__all__) - errors
    assert all(f"`{name}`" in page for name in errors)
    for name, arguments in calls.items():
        documented = eval(f"lambda {arguments}: None")
        assert parameters(documented) == parameters(getattr(sd_cql, name)), name


def parameters(function):
    return [(e.name, e.kind, e.default) for e in inspect.signature(function).parameters.values()]


def test_installed_from_a_wheel_it_trains_and_evaluates_elsewhere_with_no_git(tmp_path):
    source, home, work = (tmp_path / name for name in ("source", "environment", "work"))
    ignored = shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "src", source / "src", ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    built = run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    assert built.returncode == 0, built.stderr

    # A bare environment that borrows this one's libraries, but not its editable install.
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/*/site-packages")
    pip = sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-index"
    installed = run(*pip, "--no-deps", "--no-compile", *source.glob("dist/*.whl"), cwd=tmp_path)
    assert installed.returncode == 0, installed.stderr
    assert [each.name for each in site.iterdir() if each.suffix != ".dist-info"] == ["sd_cql"]
    teams = (
        sorted(e.name for e in root.glob("envs/smac/teams/*"))
        for root in (site / "sd_cql", ROOT / "src")
    )
    assert next(teams) == next(teams) != []
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)

    # Navigation on the plain path compiles nothing, which keeps this test quick.
    work.mkdir()
    settings = "task_set=cn-expert t_max=2 offline_data_size=4 test_nepisode=2 tuned=False"
    for line in (settings, "evaluate=True checkpoint_path=results/sacred/1 test_tasks=cn-3"):
        finished = run(home / "bin/sd-cql", "with", *line.split(), cwd=work, PATH=str(home / "bin"))
        assert finished.returncode == 0, finished.stderr
    summary = json.loads((work / "results/sacred/2/summary.json").read_text())
    assert (summary["step"], list(summary["tasks"])) == (2, ["cn-3"])
