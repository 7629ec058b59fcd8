"""Plug-ins, each in a process of its own: the installed example, and broken ones."""

import json
import math
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.training import random_episodes, whole_batch

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples/plugin"
QUIET = "threads=1 use_tensorboard=False"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder that pip has installed the example into."""
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copytree(EXAMPLE, folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index"]
    options = ["--no-build-isolation", "--target", folder / "site", folder / "source"]
    subprocess.run([*pip, *options], check=True, capture_output=True)
    return folder / "site"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(words, path, plugins=""):
    variables = os.environ | {"PYTHONPATH": str(path), "SD_CQL_PLUGINS": plugins}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *words], env=variables, **pipes)


def command(line, path, plugins="", status=0):
    process = start([ROOT / "src/main.py", *line.split()], path, plugins)
    out, error = process.communicate()
    assert process.returncode == status, out + error
    return error if status else out


def summary(number):
    return json.loads(Path(f"results/sacred/{number}/summary.json").read_text())


def test_the_installed_example_sweeps_resumes_evaluates_and_reports(installed):
    sweep = f"sweep --algorithms example,bc_t --task-sets fires with {QUIET} save_model_interval=20"
    process = start([ROOT / "src/main.py", *sweep.split()], installed)
    while process.poll() is None and not Path("results/sacred/1/models/20").exists():
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert not Path("results/sacred/1/summary.json").exists()
    missing = command("resume results/sacred/1", "", status=2)
    assert re.fullmatch(
        "error: unknown env 'street'; install its plug-in .*SD_CQL_PLUGINS.*\n", missing
    )

    assert "Going on from" in command("resume results/sacred/1", installed)
    assert "1 finished, 1 new" in command(sweep, installed)
    assert [summary(number)["algorithm"] for number in (1, 2)] == ["example", "bc_t"]
    assert summary(1)["tasks"]["fires-5"]["win_rate"] > 0.7
    assert summary(1)["data"]["fires-2"]["origin"] == "generated"

    command(f"with evaluate=True checkpoint_path=results/sacred/1 {QUIET}", installed)
    assert summary(3)["tasks"] == summary(1)["tasks"]
    report = command("report results/sacred/1 results/sacred/2", installed)
    assert re.search("fires: win rates .* street of fires.*bc_t +example", report, re.S)
    assert "in the street engine" in command("report results/sacred/1", "")

    play = (
        "import sd_cql; policy, env = sd_cql.load_policy('results/sacred/1'), "
        "sd_cql.make_env('fires-7', 2); policy.reset(env); print(policy.act(env.reset()).shape)"
    )
    assert start(["-c", play], installed).communicate()[0] == "(2, 7)\n"


def test_a_module_in_the_variable_adds_files_and_help_imports_no_torch():
    words = ["-X", "importtime", ROOT / "src/main.py", "--help"]
    out, imports = start(words, EXAMPLE, "sd_cql_example").communicate()
    assert re.search("--config: .*example.*task_set: .*fires", out, re.S)
    assert "torch" not in imports


def test_without_smoothing_the_example_is_bc_and_a_suites_setting_reaches_its_data():
    program = f"""
import json, torch, sd_cql
def train(algorithm, **changes):
    run = sd_cql.train(algorithm, task_set="fires", t_max=2, seed=1, threads=1, **changes)
    data = json.loads((run / "summary.json").read_text())["data"]
    return torch.load(run / "models/2/agent.pt")["head.linear.weight"], data
(bc, data), (plain, _) = train("bc_t"), train("example", smoothing=0)
smoothed, longer = train("example")[0], train("bc_t", street_length=9)[1]
print(torch.allclose(bc, plain), torch.allclose(bc, smoothed), data == longer, "{QUIET}")
"""
    out, error = start(["-c", program], EXAMPLE, "sd_cql_example").communicate()
    assert out.endswith(f"True False False {QUIET}\n"), error


REGISTER = "from sd_cql.learners import REGISTRY\nREGISTRY[{!r}] = {!r}\n"


@pytest.mark.parametrize(
    ("code", "line", "message"),
    [
        (None, "--help", r"plug-in mine \(from SD_CQL_PLUGINS\) .*No module named 'mine'"),
        (None, "--help", "install mine, or put its folder in PYTHONPATH"),
        ("raise ValueError('a\\nb')", "--help", r"plug-in mine .*\(ValueError: a b\)"),
        (REGISTER.format("BC_T", "mine:Other"), "--help", "both registered as learner 'BC_T'"),
        (REGISTER.format("x", "mine:Absent"), "with learner=x", "learner 'x' .*AttributeError"),
        (REGISTER.format("x", "os:PathLike"), "with learner=x", "no subclass of Learner"),
        (
            "from sd_cql.plugins import add_config_folder\nadd_config_folder('.')",
            "--config=bc_t",
            r"bc_t\.yaml and .*bc_t\.yaml have one name",
        ),
        ("", "with learner=mine:Code", "unknown learner 'mine:Code'"),
    ],
)
def test_a_faulty_plug_in_gets_one_line(tmp_path, code, line, message):
    if code is not None:
        Path("mine.py").write_text(code)
    if "add_config_folder" in str(code):
        Path("algs").mkdir()
        Path("algs/bc_t.yaml").write_text("extends: updet\n")
    assert re.fullmatch(f"error: .*{message}.*\n", command(line, tmp_path, "mine", status=2))


def test_the_examples_critic_runs_and_weights_by_its_td_error(installed):
    command(f"--config=bc_t with learner=weighted_bc task_set=fires t_max=3 {QUIET}", installed)
    assert "train/critic_lr" in Path("results/sacred/1/metrics.jsonl").read_text()

    learner = runpy.run_path(EXAMPLE / "sd_cql_example/critic.py")["WeightedBCLearner"]
    episodes = random_episodes("1m", [2], cut_short=[])
    changes = {"reward": np.float32([1, 2, 0]), "avail_actions": np.ones((3, 1, 7), bool)}
    by_hand = SimpleNamespace(
        settings=SimpleNamespace(gamma=0.5),
        critic=lambda _: torch.tensor([2.0, 3, 9]),
        target_critic=lambda _: torch.tensor([9.0, 4, 9]),
        agent=SimpleNamespace(values=lambda _: torch.zeros(2, 7)),
    )
    losses = learner.losses(by_hand, whole_batch(replace(episodes, **changes)))
    # The errors are 1 + 0.5 * 4 - 2 = 1 and, as the episode ends, 2 - 3 = -1.
    assert losses["td_loss"].item() == pytest.approx(1)
    assert losses["bc_loss"].item() == pytest.approx((math.e + 1 / math.e) / 2 * math.log(7))


def test_the_page_shows_the_examples_own_code():
    sources = "\n".join(
        path.read_text() for path in EXAMPLE.rglob("*") if path.suffix in (".py", ".yaml", ".toml")
    )
    page = (ROOT / "docs/extending.md").read_text()
    blocks = re.findall(r"```(?:python|yaml|toml)\n(.*?)```", page, re.S)
    assert len(blocks) >= 5
    assert [block for block in blocks if block not in sources] == []
