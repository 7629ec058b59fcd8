"""`collect`, from each kind of player."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import sd_cql
from sd_cql.cli.main import main
from sd_cql.datasets.formats.reading import select
from sd_cql.datasets.metadata import fingerprint, read_metadata
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.data.generate import generate

QUALITIES = ["expert", "medium", "medium-replay"]
QUICK = {"t_max": 800, "batch_size": 4, "batch_size_run": 4, "test_interval": 200, "threads": 1}
QUICK |= {"test_nepisode": 2, "use_tensorboard": False, "save_model_interval": 200}
TRAINING = ["with", *(f"{key}={value}" for key, value in QUICK.items())]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    results = tmp_path_factory.mktemp("results")
    return sd_cql.train("qmix", "sc2", seed=1, local_results_path=results, **QUICK)


def collect(*words):
    return main(["collect", "--episodes", "6", "--name", "a", *map(str, words)])


def cards(name="3m"):
    return {
        path.parent.name: read_metadata(path) for path in sorted(Path("dataset", name).glob("*/a"))
    }


def steps(run):
    return sorted(int(path.name) for path in (run / "models").iterdir())


@pytest.mark.parametrize(("name", "policy"), [("3m", "shipped QMIX"), ("4m", "script")])
def test_the_default_is_the_data_that_a_run_would_generate(name, policy):
    assert collect(name) == 0
    task = find_task(name)
    assert list(cards(name)) == QUALITIES
    for quality, card in cards(name).items():
        episodes, win_rate = generate(task, quality, 6)
        assert fingerprint(select(Path("dataset"), task, quality).read()) == fingerprint(episodes)
        assert (card.map, card.engine, card.seed, card.episodes) == (name, "builtin", 0, 6)
        assert (card.return_mean, card.win_rate) == (episodes.returns.mean(), win_rate)
        assert card.policy.startswith(policy)
    assert [each.name for each in Path("dataset").iterdir()] == [name]


def test_the_script_and_the_seed(capsys):
    assert collect("3m", "--script", "--quality", "Medium") == 0
    assert collect("3M", "--script", "--quality", "medium", "--name", "0", "with", "seed=1") == 0
    assert "so train with offline_data_name=0" in capsys.readouterr().out
    first, second = (read_metadata(Path("dataset/3m/medium", name)) for name in "a0")
    assert first.policy == second.policy
    assert first.policy.startswith("script")
    assert first.fingerprint != second.fingerprint


def test_a_fresh_run_gives_its_real_replay_buffer():
    assert collect("3m", "--train", "qmix", "--medium-winrate", "0", *TRAINING) == 0
    first, *_, last = steps(Path("results/sacred/1"))
    assert [card.policy.split(": ")[1] for card in cards().values()] == [
        f"expert, step {last}",
        f"medium, step {first}",
        f"the replay buffer at step {first}",
    ]
    assert cards()["medium-replay"].episodes == 6


def test_training_stops_at_medium_if_no_expert_is_wanted():
    words = ["--train", "qmix", "--medium-winrate", "0", "--quality", "medium"]
    assert collect("3m", *words, *TRAINING) == 0
    assert json.loads(Path("results/sacred/1/summary.json").read_text())["step"] < 500
    assert list(cards()) == ["medium"]


def test_a_finished_run_gives_an_approximate_replay_buffer(run):
    assert collect("3m", "--checkpoint", run, "--medium-winrate", "0") == 0
    assert cards()["medium"].policy.endswith(f"step {steps(run)[0]}")
    assert "approximated" in cards()["medium-replay"].policy


def test_a_run_that_never_gets_to_medium_still_gives_its_expert(run, capsys):
    assert collect("3m", "--checkpoint", run, "--medium-winrate", "1") == 2
    assert "wins 100% of its episodes (the best:" in capsys.readouterr().err
    assert list(cards()) == ["expert"]


def test_one_checkpoint_plays_the_quality_that_it_is_given(run):
    step = steps(run)[1]
    assert collect("3m", "--checkpoint", run / f"models/{step}", "--quality", "medium") == 0
    assert cards()["medium"].policy == f"qmix of seed 1: medium, step {step}"


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("3x", "3x"),
        ("reachable --quality medium", "unknown quality"),
        ("3m --quality expret", "did you mean 'expert'"),
        ("3m --episodes 0", "--episodes must be"),
        ("3m --episodes 100000000", "limit of 32 GiB"),
        ("3m --name ../b", "plain folder name"),
        ("3m --script --train qmix", "not allowed with"),
        ("3m --train bc_t", "needs an online algorithm"),
        ("3m --medium-winrate 0.3", "needs --train or --checkpoint"),
        ("3m with t_max=5", "not t_max"),
        ("3m --engine sc2", "StarCraft II"),
        ("3m --checkpoint nowhere", "--checkpoint nowhere is not a folder"),
        ("4m --checkpoint RUN", "trained on 3m and cannot play 4m"),
        ("3m --checkpoint STEP --quality medium-replay", "either expert or medium"),
        ("3m --out file", "cannot write to"),
        ("5m", "already exists"),
    ],
)
def test_refusals_come_before_any_work(words, fault, run, capsys):
    Path("file").touch()
    Path("dataset/5m/medium/a").mkdir(parents=True)
    before = sorted(Path().rglob("*"))
    places = {"RUN": run, "STEP": run / f"models/{steps(run)[0]}"}
    assert collect(*(places.get(word, word) for word in words.split())) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert fault in line
    assert sorted(Path().rglob("*")) == before


def test_a_kill_between_two_parts_leaves_no_dataset():
    script = """
import os, signal
from sd_cql.cli.main import main
from sd_cql.datasets.formats import writing
write = writing._write_part
def write_and_die(*arguments):
    write(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
writing._write_part, writing.PART_EPISODES = write_and_die, 2
main(["collect", "cn-2", "--episodes", "4"])
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    [part] = Path("dataset").rglob("part_*.h5")
    assert part.parts[1].startswith(".")
    assert not Path("dataset/cn-2").exists()
    assert collect("cn-2") == 0
    assert list(cards("cn-2")) == QUALITIES
