import dataclasses
import json
import shutil
from math import log
from pathlib import Path

import numpy as np
import pytest
import torch

from sd_cql.cli.main import main
from sd_cql.datasets.buffers.split import episode_ids, held_out_mask
from sd_cql.envs.lookup import find_task
from sd_cql.experiment import jobs
from sd_cql.runners.held_out import split_sources
from sd_cql.runners.source_data import SourceData
from sd_cql.runners.validation import Validation
from tests.datasets.samples import random_episodes as stored_episodes
from tests.tiny_runs import command, enter_project, outcome, read_json, refusal, stopped, write_data
from tests.training import make_learner, random_episodes

HELD_OUT = {"validation_share": 0.34, "test_tasks": "none", "t_max": 12}


@pytest.fixture
def run(tmp_path, monkeypatch):
    return enter_project(tmp_path, monkeypatch)


def test_a_split_keeps_whole_episodes_and_a_smaller_share_holds_out_a_subset():
    episodes = random_episodes("3m", range(1, 21))
    held_out, fewer = ({*episodes.lengths[held_out_mask(episodes, e)]} for e in (0.3, 0.1))
    assert (len(held_out), len(fewer)) == (6, 2)
    assert fewer < held_out


@pytest.mark.parametrize("seed", range(10))
def test_copies_stay_on_one_side_in_any_order(seed):
    rng, distinct = np.random.default_rng(seed), random_episodes("3m", range(1, 13), seed)
    numbers, sides = np.repeat(np.arange(12), rng.integers(1, 9, 12)), []
    for _ in range(2):
        episodes = distinct.select(rng.permutation(numbers))
        episodes.reward[:] *= rng.random()
        mask = held_out_mask(episodes, 0.25)
        assert not {*episodes.lengths[mask]} & {*episodes.lengths[~mask]}
        assert abs(mask.sum() - len(numbers) / 4) <= 4.5
        sides.append({*episodes.lengths[mask]})
    assert sides[0] == sides[1] != set()


@pytest.mark.parametrize("algorithm", ["relational", "sd_cql_e2e"])
def test_no_held_out_episode_reaches_training(run, algorithm, monkeypatch):
    def spoilt(*arguments):
        split = split_sources(*arguments)
        for task, each in split.held_out.items():
            split.held_out[task] = dataclasses.replace(each, reward=each.reward * 50, obs=-each.obs)
        return split

    assert main(command(algorithm, **HELD_OUT)) == 0
    monkeypatch.setattr(jobs, "split_sources", spoilt)
    assert main(command(algorithm, **HELD_OUT | {"test_interval": 100})) == 0
    first, second = outcome(run), outcome(run.with_name("2"))
    assert first["tensors"] == second["tensors"]
    assert first["summary.json"] != second["summary.json"]


def test_the_likelihood_and_agreement_of_a_policy_that_prefers_one_action():
    episodes, learner = random_episodes("2m", [3, 2], dead=0), make_learner("2m", algorithm="bc_t")
    episodes.avail_actions[:] = np.arange(8) // 4 == 0
    episodes.actions[:] = [1, 2]
    learner.agent.values = lambda batch: log(3) * torch.eye(8)[1].expand(len(batch.cells), 8)
    metrics = Validation(learner, {find_task("2m"): episodes}).metrics()
    expected = (log(3 / 6) + log(1 / 6)) / 2
    assert metrics["validation/log_likelihood"] == pytest.approx(expected)
    assert metrics["validation/2m/loss"] == pytest.approx(-expected)
    assert metrics["validation/agreement"] == pytest.approx(0.5)


def test_an_untested_run_resumes_exactly_and_is_reported(run, capsys):
    assert main(command(**HELD_OUT)) == 0
    assert stopped(command(**HELD_OUT), "update", 10) == 143
    assert main(["resume", str(run.with_name("2"))]) == 0
    assert outcome(run) == outcome(run.with_name("2"))
    summary = read_json(run / "summary.json")
    assert (summary["engine"], summary["tasks"]) == ("none", {})
    capsys.readouterr()
    assert main(["report", str(run), "--out", "report"]) == 0
    shown = capsys.readouterr().out
    assert f"{100 * summary['validation']['4m/agreement']:.1f}" in shown
    assert f"{summary['validation']['log_likelihood']:.3f}" in shown
    assert "validation/loss" in (run.parents[2] / "report/curves.csv").read_text()


@pytest.mark.parametrize(
    ("share", "cause"), [(0.01, "hold out"), (0.99, "train on"), (1, "train on")]
)
def test_a_share_that_leaves_a_side_empty_is_refused(run, share, cause, capsys):
    assert cause in refusal(command(validation_share=share), capsys)
    assert not run.exists()


QUICK = {"t_max": 2, "test_tasks": "none", "use_tensorboard": False, "entity_embed_dim": 4}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"offline_data_size": 5},
        {"offline_data_size": 4, "offline_data_shuffle": True},
        {"offline_data_folder": "mixed", "offline_data_quality": "medium-expert"},
    ],
)
def test_episodes_that_a_checkpoint_trained_on_cannot_be_held_out(run, capsys, changes):
    assert main(command(**QUICK)) == 0
    for task in ("3m", "4m"):
        shutil.copytree(f"data/{task}/medium", f"mixed/{task}/medium-expert")
    words = command(init_from=run, **QUICK | HELD_OUT | changes)
    assert "that would now be held out" in refusal(words, capsys)


def test_the_guard_follows_a_chain_of_runs_and_lets_new_episodes_pass(run, capsys):
    write_data(Path("other"), seed=1)
    write_data(Path("third"), seed=2)
    assert main(command(**QUICK)) == 0
    online = {"runner": "online", "batch_size_run": 2, "updates_per_run": 1, "test_tasks": "3m"}
    assert main(command(init_from=run, **QUICK | online)) == 0
    later = {"init_from": run.with_name("2"), "offline_data_folder": "other"}
    assert main(command(**QUICK | HELD_OUT | later)) == 0
    last = QUICK | HELD_OUT | {"init_from": run.with_name("3")}
    assert "2 of the 2 episodes of 3m" in refusal(command(**last), capsys)
    for folder in ("other", "third"):
        assert main(command(**last, offline_data_folder=folder)) == 0


def test_a_checkpoint_without_a_list_of_its_episodes_keeps_its_split_or_is_refused(run, capsys):
    assert main(command(**QUICK | HELD_OUT)) == 0
    (run / "models/12/seen.json").unlink()
    later = QUICK | HELD_OUT | {"init_from": run}
    assert "does not record" in refusal(command(**later), capsys)
    card = run / "models/12/checkpoint.json"
    card.write_text(json.dumps(read_json(card) | {"format": 1}))
    assert "does not record" in refusal(command(**later, offline_data_size=5), capsys)
    assert main(command(**later)) == 0
    ids = episode_ids(stored_episodes(6, 0, find_task("3m")))
    seen = read_json(run.with_name("2") / "models/12/seen.json")["episodes"]
    assert [number for number, each in enumerate(ids) if each not in seen] == [2, 5]


def test_a_task_too_small_to_split_is_trained_on_whole():
    tasks = {find_task("3m"): [2] * 9, find_task("4m"): [2]}
    sources = [
        SourceData(t, "", random_episodes(t.name, n), "", "", None) for t, n in tasks.items()
    ]
    split = split_sources(sources, 0.34, None, False, print)
    assert [[len(e) for e in side.values()] for side in split[:2]] == [[6, 1], [3]]


@pytest.mark.parametrize("algorithm", ["hissd", "relational", "omiga"])
def test_validation_has_every_term_of_the_training_loss(run, algorithm):
    assert main(command(algorithm, **QUICK | {"validation_share": 0.34})) == 0
    *_, training, held_out = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    terms = [name.removeprefix("train/") for name in training if name.endswith("_loss")]
    assert len(terms) >= 2
    assert all(held_out[f"validation/{name}"] != 0 for name in terms)


def test_bc_r_is_judged_without_the_rewards_to_come():
    learner, episodes = make_learner(algorithm="bc_r"), random_episodes("3m", [1] * 9)

    def fit(scale):
        scaled = dataclasses.replace(episodes, reward=episodes.reward * scale)
        return Validation(learner, {find_task("3m"): scaled}).metrics()["validation/log_likelihood"]

    before = fit(1)
    assert fit(50) == before
    learner.agent.target_return = -50
    assert fit(1) != before
