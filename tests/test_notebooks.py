"""The examples of docs/notebooks.md run as they stand, at a smaller size and with no network."""

import gc
import json
import re
from pathlib import Path

import pytest

import sd_cql
from sd_cql.cli.main import main
from sd_cql.components.episodes import Episodes

PAGE = (Path(__file__).parents[1] / "docs/notebooks.md").read_text()
BLOCKS = re.findall("```python\n(.*?)```", PAGE, re.S)
SMALL = {"t_max": 6, "test_interval": 2, "log_interval": 2, "offline_data_size": 20}
SMALL |= {"batch_size": 4, "test_nepisode": 2, "use_tensorboard": False, "tuned": False}


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = sd_cql.train
    monkeypatch.setattr(sd_cql, "train", lambda *names, **k: train(*names, **k | SMALL))


def run(blocks):
    names = {"sd_cql": sd_cql}
    for block in blocks:
        exec(block, names)
    return names


def summaries():
    return [json.loads(e.read_text()) for e in sorted(Path().glob("results/sacred/*/summary.json"))]


def test_training_results_and_acting():
    assert main(re.findall("```sh\nsd-cql (.*)\n", PAGE)[0].split()) == 0
    names = run(BLOCKS[:-2])
    assert names["data"]["obs"].shape == (names["data"]["lengths"].sum(), 3, 12)
    assert list(names["losses"]) == [2, 4, 6]
    assert names["frame"].task.tolist() == ["cn-2", "cn-3", "cn-4", "cn-5"]
    assert names["policy"].probabilities.sum(1) == pytest.approx([1, 1])


def test_a_callback_stops_the_run_and_leaves_its_policy():
    run_dir = sd_cql.train("bc_t", task_set="cn-expert", callback=lambda step, _: step >= 4)
    assert summaries()[0]["step"] == 4
    assert sd_cql.load_policy(run_dir, load_step=4)
    with pytest.raises(sd_cql.InputError, match="callback is 3"):
        sd_cql.train(callback=3)


def test_a_finished_run_leaves_none_of_its_data_in_memory():
    def count():
        return sum(type(each) is Episodes for each in gc.get_objects())

    gc.collect()
    before, during = count(), []
    sd_cql.train("bc_t", task_set="cn-expert", callback=lambda *_: during.append(count()))
    assert count() == before < min(during)


def test_optuna_prunes_a_trial_before_its_end():
    pytest.importorskip("optuna")
    trials = run([BLOCKS[-2]])["study"].trials
    ends = {(t.state.name, each["step"]) for t, each in zip(trials, summaries(), strict=True)}
    assert {(state, step < 6) for state, step in ends} == {("COMPLETE", False), ("PRUNED", True)}


def test_wandb_gets_every_logged_step(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("STATS", "META", "MACHINE_INFO"):  # they would probe the machine
        monkeypatch.setenv(f"WANDB_X_DISABLE_{name}", "true")
    for name in ("CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / "home"))
    wandb = pytest.importorskip("wandb")
    try:
        run([BLOCKS[-1]])
    finally:
        wandb.teardown()
    (record,) = Path().glob("wandb/offline-run-*/*.wandb")
    assert record.read_bytes().count(b"train/loss") >= 3
