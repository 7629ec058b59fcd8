"""`init_from` and `runner`: any policy, offline or online, on another task."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.settings.configure import configure
from sd_cql.runners.batch_sources import RolloutSource
from sd_cql.runners.updates import build_learner
from sd_cql.runs.checkpoints import find_checkpoint
from tests.reports.samples import columns_of
from tests.tiny_runs import OWN_SETTINGS, read_json, stopped
from tests.training import CPU, losses_and_gradients, make_learner, random_episodes, whole_batch

QUIET = {"threads": 1, "use_tensorboard": False, "test_nepisode": 2}
FIRST = QUIET | {"t_max": 2, "batch_size": 2, "offline_data_size": 4, "seed": 1, "test_tasks": "3m"}
ONLINE = QUIET | {"runner": "online", "t_max": 100, "batch_size_run": 2, "updates_per_run": 2}
OTHER_TASK = {"train_tasks": "4m", "test_tasks": "3m,4m,5m"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first_run(algorithm="sd_cql_plus", **changes):
    return sd_cql.train(algorithm, **FIRST | OWN_SETTINGS.get(algorithm, {}) | changes)


def weights(run):
    return torch.cat([each.flatten() for each in sd_cql.load_policy(run)._agent.parameters()])


def roles(summary):
    return {task: each["role"] for task, each in summary["tasks"].items()}


@pytest.mark.parametrize("algorithm", ["bc_r", "odis", "stairs", "sd_cql_e2e", "relational"])
def test_any_policy_is_fine_tuned_online_by_default_and_by_its_own_loss(algorithm):
    first = first_run(algorithm, train_tasks="2m,3m", entity_embed_dim=4, feed_forward_dim=4)
    settings = ONLINE | {"batch_size": 2, "optimizer": "adam", "lr": 1e-3, "pretrain_steps": 2}
    own = sd_cql.train(algorithm, init_from=first, **settings | OTHER_TASK)
    summary = read_json(own / "summary.json")
    assert (summary["algorithm"], summary["data"]) == (algorithm, {})
    assert roles(summary) == {"3m": "source", "4m": "source", "5m": "unseen"}
    default = sd_cql.train(init_from=first, **settings)
    config = read_json(default / "config.json")
    assert (config["learner"], config["train_tasks"]) == ("qmix", ["2m", "3m"])
    for tuned in (own, default):
        assert 1e-4 < (weights(tuned) - weights(first)).abs().max() < 0.05


@pytest.mark.parametrize("algorithm", ["qmix", "relational"])
def test_online_training_of_relational_trains_the_policy_that_plays(algorithm):
    learner = make_learner(algorithm=algorithm, agent="relational", runner="online")
    agent, batch = learner.agent, whole_batch(random_episodes("3m", [9, 7]))
    agent.advantage_weight.fill_(30)
    gradients = losses_and_gradients(learner, [batch])[1]
    trained = {name.split(".")[1] for name, each in gradients.items() if each.any()}
    assert {"clone", "advantages"} <= trained
    available, played = batch.at_agent_steps(batch.avail_actions), agent.distributions(batch, None)
    scores = agent.values(batch).where(available, -torch.inf)
    if algorithm == "qmix":
        assert torch.equal(scores.argmax(-1), played.best)
    else:
        torch.testing.assert_close(scores.softmax(-1), played.log_probabilities.exp())


def test_offline_fine_tuning_starts_afresh_but_for_the_policy():
    first = first_run(t_max=6)
    tuned = sd_cql.train(init_from=first, t_max=1, lr=1e-6, optimizer="muon", **QUIET | OTHER_TASK)
    training = torch.load(find_checkpoint(tuned).folder / "training.pt")
    assert training["step"] == 1
    assert 0 < (weights(tuned) - weights(first)).abs().max() < 1e-4
    target = training["networks"]["target_agent.head.weight"]
    assert torch.equal(target, sd_cql.load_policy(first)._agent.head.weight)


def test_another_algorithm_takes_the_network_as_it_is():
    first = first_run("bc_t", entity_embed_dim=8)
    settings = ONLINE | {"env_args.map_name": "4m", "batch_size": 2, "lr": 1e-6}
    tuned = sd_cql.train("qmix", init_from=first, **settings)
    config = read_json(tuned / "config.json")
    assert (config["learner"], config["agent"], config["entity_embed_dim"]) == (
        ("qmix", "transformer", 8)
    )
    assert (weights(tuned) - weights(first)).abs().max() < 1e-3


def test_a_task_stays_a_source_through_every_later_run():
    second = sd_cql.train(init_from=first_run(), **QUIET | OTHER_TASK)
    third = sd_cql.train(checkpoint_path=second, t_max=4, train_tasks="5m", **QUIET)
    summary = sd_cql.evaluate(third, **QUIET | {"test_tasks": "3m,4m,5m,6m"})
    assert list(roles(summary).values()) == ["source"] * 3 + ["unseen"]


@pytest.mark.parametrize("save_model", [True, False])
def test_a_stopped_fine_tuning_resumes_to_the_same_policy(save_model):
    words = ["with", f"init_from={first_run()}", "t_max=6", f"save_model={save_model}", "threads=1"]
    assert main(words) == 0
    assert stopped(words, "update", 3) == 143
    assert main(["resume", "results/sacred/3"]) == 0
    whole, resumed = (Path(f"results/sacred/{n}/metrics.jsonl").read_text() for n in (2, 3))
    assert resumed == whole


def test_a_report_pools_fine_tunings_and_keeps_them_from_fresh_runs():
    for seed in (1, 2):
        sd_cql.train(init_from=first_run(seed=seed), **QUIET)
    ((fresh, tuned),) = (each.items() for each in columns_of(Path("results")))
    assert (fresh, tuned) == (("sd_cql_plus", [1, 2]), ("sd_cql_plus, after a checkpoint", [1, 2]))


def test_several_tasks_are_played_online_and_qmix_trains_offline():
    run = sd_cql.train(
        "updet", **ONLINE | {"train_tasks": "2m,3m", "test_tasks": "3m", "batch_size": 2}
    )
    assert json.loads((run / "summary.json").read_text())["step"] >= 100
    run = sd_cql.train("qmix", **FIRST | {"runner": "offline"})
    assert read_json(run / "summary.json")["data"]["3m"]["episodes"] == 4


@pytest.mark.parametrize(
    ("first", "algorithm", "changes", "message"),
    [
        ("bc_t", "odis", {}, "learner=odis cannot train agent=transformer"),
        ("bc_t", None, {"entity_embed_dim": 8}, "trained with entity_embed_dim=64"),
        ("bc_t", None, {"task_set": "cn-expert"}, "trained on marine tasks"),
        ("bc_t", None, {"checkpoint_path": "results"}, "leave one out"),
        ("bc_t", None, {"evaluate": True}, "add checkpoint_path"),
        ("bc_t", None, {"buffer_size": 9}, "a setting of runner=online"),
        ("qmix", None, {"env_args.map_name": "4m"}, "holds an agent for 3m alone"),
    ],
)
def test_refusals(first, algorithm, changes, message):
    with pytest.raises(sd_cql.InputError, match=message):
        configure(algorithm, None, {"init_from": first_run(first), **changes})


def test_checkpoint_path_keeps_its_runner():
    with pytest.raises(sd_cql.InputError, match=r"runner=offline, not online.*use init_from"):
        configure(None, None, {"checkpoint_path": first_run(), "runner": "online"})


def test_rollouts_reach_every_initial_state():
    tasks = {"train_tasks": "train", "test_tasks": "train", "batch_size": 8, "seed": 0}
    config = configure("qmix", "four_rooms", tasks)
    learner = build_learner(config, find_task("train").layout.family, CPU)
    source = RolloutSource(learner, config.suite.builtin_engine())
    for learner.step in range(30):
        source.next(learner.rng)
    episodes, _ = source._replays[find_task("train")].latest(0)
    assert len(np.unique(episodes.state[episodes.starts], axis=0)) == 40
