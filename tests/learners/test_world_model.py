"""The model-based recipe, end to end on a made-up battle."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import sd_cql
from sd_cql import envs
from sd_cql.cli.main import main
from sd_cql.datasets.formats.writing import write_dataset
from sd_cql.envs.smac.world_model import fitting
from sd_cql.envs.smac.world_model.accuracy import shuffled_actions
from sd_cql.envs.smac.world_model.units import HEALTH
from sd_cql.experiment.imagining import imagined_engine
from sd_cql.learners.model_check import check_model
from sd_cql.learners.world_model import WorldModelLearner
from sd_cql.ope import imagined
from sd_cql.runners.episode_runner import record
from sd_cql.runs.checkpoints import find_checkpoint
from tests import tiny_runs
from tests.learners import duel

TASK_SET = """\
env: duels
train_tasks: [duel-3]
test_tasks: [duel-3, duel-4]
offline_data_quality: medium
offline_data_size: 300
"""
SHORT = {"seed": 1, "model_rounds": 7, "clone_steps": 80, "extra_agents": 1, "minibatches": 4}
SHORT |= {"task_set": "duels.yaml", "use_tensorboard": False, "use_cuda": False}


@pytest.fixture(scope="module", autouse=True)
def project(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("duels"))
        (folder / "duels.yaml").write_text(TASK_SET)
        patch.setattr(fitting, "TURNS_PER_ROUND", 12_000)
        patch.setattr(fitting, "UPDATES_PER_ROUND", 50)
        patch.setattr(envs.REGISTRY, "_entries", envs.REGISTRY._entries | {"duels": duel.Duels})
        yield folder


@pytest.fixture(scope="module")
def run():
    return sd_cql.train("world_model", **SHORT, t_max=100, minibatch_steps=400, test_nepisode=200)


def summary(run):
    return json.loads((run / "summary.json").read_text())


def logs(count):
    task = duel.Duels("duels").find_task("duel-3")
    return task, record(duel.Duel(task, count, 5), duel.Careless(np.full(count, 0.3), 5))[0]


def test_the_recipe_beats_its_clone_and_the_logs(run):
    assert summary(run)["stages"]["check"]["passed"]
    assert (run / "model_check.png").read_bytes().startswith(b"\x89PNG")
    clone = sd_cql.evaluate(run / "models" / "0")["mean_win_rate"]["overall"]
    assert summary(run)["mean_win_rate"]["overall"] > clone + 0.15
    assert summary(run)["tasks"]["duel-3"]["return_mean"] > logs(300)[1].returns.mean() + 1


def test_the_model_recovers_damage_range_and_reward(run):
    engine = imagined_engine(find_checkpoint(run), print)
    model = engine.make_env.__self__
    physics, _, reward = model.fitted()
    assert physics.health_damage[[0, 1], [1, 0]] == pytest.approx(
        [duel.OUR_DAMAGE, duel.THEIR_DAMAGE], rel=0.01
    )
    assert physics.scale == pytest.approx([duel.STEP] * 2, rel=0.01)
    ranges = physics.sight[0], physics.reach[0]
    assert np.array(ranges) * duel.STEP == pytest.approx([duel.SIGHT, duel.REACH], rel=0.01)
    assert not physics.splash.any()
    scale = reward.full_return[0] / (3 * reward.losses[1, 0] + reward.events[0])
    assert np.array([reward.losses[1, 0], reward.events[0]]) * scale == pytest.approx(
        [1, duel.WIN], 0.01
    )

    def share_that_hits(distance):
        """Of lone, rested archers that are told to attack from this far."""
        env = engine.make(duel.Duels("duels").find_task("duel-1"), 200, 0)
        opening = np.float32([[0, 0, 1, 0, 0], [distance / duel.STEP, 0, 1, 0, 0]])
        env._draw = lambda count, _: (np.tile(opening, (count, 1, 1)), np.tile([0, 1], (count, 1)))
        env.reset()
        return np.mean(env.step(np.full((200, 1), 6)).state[:, HEALTH] < 1)

    assert share_that_hits(duel.RANGE - 0.03) > 0.8
    assert share_that_hits(duel.RANGE + 0.03) < 0.2


def test_the_checks_control_swaps_actions_and_keeps_them_available():
    _, episodes = logs(20)
    rows = episodes.step_rows
    logged = episodes.actions[rows]
    shuffled = shuffled_actions(episodes, np.random.default_rng(0))[rows]
    assert np.take_along_axis(episodes.avail_actions[rows], shuffled[..., None], -1).all()
    assert (shuffled != logged).mean() > 0.1
    assert sorted(shuffled.clip(max=6).ravel()) == sorted(logged.clip(max=6).ravel())


def test_a_model_that_flatters_the_clone_fails_the_check(run):
    model = imagined_engine(find_checkpoint(run), print).make_env.__self__
    clone, (task, episodes) = find_checkpoint(run / "models/0").load_agent(), logs(100)
    for share, passes in ((1, True), (0.5, False)):
        held_out = {task: replace(episodes, reward=share * episodes.reward)}
        scores = check_model(model, held_out, clone, torch.Generator(), 0).scores
        assert scores["the clone's excess return"].passed == passes


@pytest.mark.parametrize("fault", ["shuffled actions", "five episodes"])
def test_a_failed_check_leaves_the_clone(fault, tmp_path, capsys):
    task, episodes = logs(5 if fault == "five episodes" else 100)
    if fault == "shuffled actions":
        masks = episodes.avail_actions[episodes.step_rows] @ 2 ** np.arange(task.layout.n_actions)
        actions = episodes.actions[episodes.step_rows]
        for mask in np.unique(masks):  # so that they stay available, and keep the team's habits
            actions[masks == mask] = np.random.default_rng(0).permutation(actions[masks == mask])
        episodes.actions[episodes.step_rows] = actions
    card = {"engine": "duels", "simulator_version": None, "policy": "careless", "seed": 0}
    write_dataset(tmp_path / "duel-3/medium/run", task, episodes, **card, win_rate=None)
    data = {"offline_data_folder": tmp_path, "offline_data_size": 0, "clone_steps": 20}
    run = sd_cql.train("world_model", **SHORT | data | {"model_rounds": 4}, test_nepisode=2)
    stages = summary(run)["stages"]
    assert not stages["check"]["passed"]
    assert stages["improve"] == {"skipped": True}
    cause = "can be held out" if fault == "five episodes" else "effect of the actions"
    assert cause in stages["check"]["failures"][0]
    assert "the result is the cloned policy" in capsys.readouterr().out
    state = torch.load(next(run.glob("models/3000/training.pt")))
    assert not any(each["state"] for each in state["optimisers"].values())


def test_a_run_stopped_in_any_stage_resumes_to_the_same_weights(project, monkeypatch):
    monkeypatch.setattr(fitting, "UPDATES_PER_ROUND", 3)
    monkeypatch.setattr("sd_cql.envs.world_model.Score.passed", True)
    monkeypatch.setattr("sd_cql.learners.model_check.ModelCheck.picture", lambda self: b"")
    settings = SHORT | {"model_rounds": 4, "clone_steps": 4, "t_max": 12, "minibatch_steps": 40}
    settings |= {"test_nepisode": 2, "offline_data_size": 50, "ensemble_size": 2}
    whole = sd_cql.train("world_model", **settings)
    words = [f"{key}={value}" for key, value in settings.items()]
    command = ["--config=world_model", "with", *words, "local_results_path=stopped"]
    for step in (-6, -2, 4):
        assert tiny_runs.stopped(command, "update", step) != 0
        command = ["resume", "stopped/sacred/1"]
    assert main(command) == 0
    ours, theirs = (
        torch.load(each / "models/12/training.pt")["networks"]
        for each in (whole, project / "stopped/sacred/1")
    )
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_estimate_ranks_on_an_unseen_size_in_a_model_of_its_own(run, monkeypatch, capsys):
    def short_stages(self, stages=WorldModelLearner.stages):
        assert self.config.seed != SHORT["seed"]
        self.settings = self.Settings(model_rounds=7, clone_steps=80)
        return stages(self)

    monkeypatch.setattr(WorldModelLearner, "stages", short_stages)
    monkeypatch.setattr(imagined, "EPISODES", 128)
    clone = run / "models" / "0"
    assert main(["estimate", str(clone), str(run), "--tasks", "duel-4"]) == 0
    out = capsys.readouterr().out
    rows = [line.split()[:2] for line in out.splitlines() if " world_model " in line]
    assert rows == [["1", str(run)], ["2", str(clone)]]
    assert "imagined episodes of duel-4" in out


def test_it_does_not_go_on_with_a_model_of_other_data(run):
    with pytest.raises(sd_cql.InputError, match="fitted to other data"):
        sd_cql.train(checkpoint_path=run, t_max=200, offline_data_size=50)


def test_a_run_without_a_model_has_none_to_watch(capsys):
    other = sd_cql.train(
        "bc_t", task_set="duels.yaml", t_max=1, test_tasks="none", use_tensorboard=False
    )
    with pytest.raises(sd_cql.InputError, match="holds no world model"):
        imagined_engine(find_checkpoint(other), print)


def test_a_suite_without_a_model_is_refused(capsys):
    line = tiny_runs.refusal(["--config=world_model", "with", "task_set=cn-expert"], capsys)
    assert "--config=relational" in line
