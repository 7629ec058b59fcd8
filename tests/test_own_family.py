"""A family of the user's own, from its arrays to a policy that plays."""

import re
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import sd_cql
from sd_cql.cli.main import main
from sd_cql.envs.custom import suite as registered
from sd_cql.envs.lookup import suite_for
from sd_cql.experiment.data.stored import load_dataset
from sd_cql.runners.episode_runner import record
from sd_cql.runs.summary import TaskResult
from tests.datasets.samples import padded, random_episodes, save
from tests.tiny_runs import contents, outcome, read_json, refusal, stopped

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/fires.py"))
Fires = EXAMPLE["Fires"]
SHORT = {"t_max": 4, "batch_size": 2, "test_nepisode": 2, "threads": 1, "entity_embed_dim": 16}
TRAIN = ["--config=bc_t", "task_set=fires.yaml", "seed=1", *(f"{k}={v}" for k, v in SHORT.items())]
FIRST, SECOND = Path("results/sacred/1"), Path("results/sacred/2")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registered, "REGISTERED", {})
    shutil.copy(EXAMPLE["TASK_SET"], "fires.yaml")


@pytest.fixture
def data():
    for task in ("fires-2", "fires-3"):
        EXAMPLE["write_episodes"](task, 4, Path("fires-data", task, "expert", "part_0.h5"))


def test_the_worked_example(capsys):
    EXAMPLE["main"](**SHORT)
    assert re.search(r"wins \d+% of fires-5", capsys.readouterr().out)
    assert main(["report"]) == 0
    assert re.search("the registered engine.*fires-5", capsys.readouterr().out, re.S)
    assert main(["inspect", "fires-data", "--task-set", "fires.yaml"]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"200 episodes.*win rate +unknown.*5-6 +enemy 2 +burning, offset", shown, re.S)

    # Its data teaches a task that it does not hold.
    quick = SHORT | {"test_tasks": "fires-5", "batch_size": 8, "test_nepisode": 40, "seed": 1}
    runs = [
        sd_cql.train("bc_t", task_set="fires.yaml", **quick | changes)
        for changes in ({"t_max": 2}, {"t_max": 80, "lr": 0.01})
    ]
    before, after = (read_json(run / "summary.json")["mean_win_rate"]["unseen"] for run in runs)
    assert after >= 0.8 > 0.6 >= before


def test_without_an_environment_a_run_trains_and_resumes_and_is_tested_later(data, capsys):
    assert "sd_cql.register_env" in refusal(TRAIN, capsys)
    assert not FIRST.exists()
    untested = [*TRAIN, "test_tasks=none", "test_interval=2"]
    assert main(untested) == 0
    assert "trained, not tested" in capsys.readouterr().out
    assert stopped(untested, "update", 2) == 143
    Path("fires.yaml").rename("moved.yaml")  # a run holds its own copy
    assert main(["resume", str(SECOND)]) == 0
    assert outcome(SECOND) == outcome(FIRST)

    evaluate = ["evaluate=True", f"checkpoint_path={FIRST}"]
    assert "as in test_tasks=fires-2" in refusal(evaluate, capsys)
    assert "register_env" in refusal([*evaluate, "test_tasks=fires-5"], capsys)
    assert main(["report"]) == 2
    assert "Not tested" in capsys.readouterr().err
    assert "cannot be drawn" in refusal(["watch", str(FIRST)], capsys)
    assert "cannot be drawn" in refusal(["skills", str(FIRST)], capsys)

    sd_cql.register_env("moved.yaml", Fires)
    summary = sd_cql.evaluate(FIRST, test_tasks="fires-5", threads=1)
    assert (summary["engine"], summary["tasks"]["fires-5"]["role"]) == ("registered", "unseen")
    assert main(["report"]) == 0
    assert re.search("fires-5.*Not tested", capsys.readouterr().out, re.S)


def test_a_run_with_an_environment_goes_on_only_where_that_is_registered(data, capsys):
    sd_cql.register_env("fires.yaml", Fires)
    assert stopped(TRAIN, "update", 2) == 143
    registered.REGISTERED.clear()
    before = contents(FIRST)
    assert "in a module that SD_CQL_PLUGINS names" in refusal(["resume", str(FIRST)], capsys)
    assert contents(FIRST) == before
    sd_cql.register_env("fires.yaml", Fires)
    assert read_json(sd_cql.train(checkpoint_path=FIRST, threads=1) / "summary.json")["step"] == 4

    # The task set may gain tasks, but its columns may not change.
    text = Path("fires.yaml").read_text()
    Path("grown.yaml").write_text(text.replace("5", "6"))
    assert "fires-6" in sd_cql.evaluate(FIRST, task_set="grown.yaml", threads=1)["tasks"]
    Path("other.yaml").write_text(text.replace("[burning, offset]", "[offset, burning]"))
    sd_cql.register_env("other.yaml", Fires)
    for attempt in (
        lambda: sd_cql.evaluate(FIRST),
        lambda: sd_cql.evaluate(FIRST, task_set="other.yaml"),
        lambda: sd_cql.load_policy(FIRST).reset(sd_cql.make_env("fires-2")),
    ):
        with pytest.raises(sd_cql.InputError, match="differently laid out fires"):
            attempt()


@pytest.mark.filterwarnings("error:Initializing zero-element")
@pytest.mark.parametrize(("algorithm", "agents"), [("sd_cql", 1), ("sd_cql", 3), ("odis", 2)])
def test_a_family_without_enemies_and_with_a_name_of_ours(algorithm, agents):
    family = {"name": "plain", "actions": ["wait", "go"], "tasks": {"3m": {"agents": agents}}}
    family |= {"observation": {"own": ["x"]}, "state": {"ally": ["x"]}}
    episodes = random_episodes(3, task=next(iter(suite_for({"family": family}).tasks.values())))
    save(Path("data/3m/medium/part_0.h5"), padded(episodes))
    chosen = SHORT | {"t_max": 1, "pretrain_steps": 1, "seed": 1, "offline_data_folder": "data"}
    runs = [
        sd_cql.train(algorithm, family=family, test_tasks=[], tuned=tuned, **chosen)
        for tuned in (True, False)
    ]
    tuned, plain = (read_json(run / "metrics.json")["train/loss"]["values"] for run in runs)
    assert tuned == pytest.approx(plain, rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_plays_as_its_episodes_do_alone(seed):
    seeds, closed = [], []

    class Watched(Fires):
        def __init__(self, task, seed):
            super().__init__(task, seed)
            seeds.append(seed)

        def close(self):
            closed.append(self)

    sd_cql.register_env("fires.yaml", Watched)
    alone = sd_cql.make_env("fires-2", 1, seed).reset()
    closed.clear()
    seeds.clear()
    with sd_cql.make_env("fires-2", 5, seed) as env:
        step, twins = env.reset(), [Fires("fires-2", each) for each in seeds[-5:]]
        assert step.first.all()
        assert np.array_equal(step.obs[0], alone.obs[0])
        assert len(set(seeds[-5:])) == 5
        for twin in twins:
            twin.reset()
        while not step.done.all():
            actions = np.array([EXAMPLE["expert_actions"](twin) for twin in twins])
            before, step = step, env.step(actions)
            for place, twin in enumerate(twins):
                frozen = 0, True, {"won": before.won[place]}
                expected = frozen if before.done[place] else twin.step(actions[place])
                assert (step.reward[place], step.done[place], {"won": step.won[place]}) == expected
                assert np.array_equal(step.obs[place], twin.get_obs())
    assert len(closed) == len(seeds)


@pytest.mark.parametrize(
    ("method", "result", "fault"),
    [
        ("get_obs", np.zeros((2, 5)), "shape (2, 5) as get_obs(), not (2, 6)"),
        ("get_obs", [[0], [0, 0]], "no array of numbers as get_obs()"),
        ("get_state", np.full(6, np.inf), "infinity"),
        ("get_avail_actions", np.zeros((2, 5)), "leaves an agent no action"),
        ("step", (0, False), "return (reward, done, info)"),
        ("step", ([0, 0], False, {}), "shape (2,) as step()'s reward"),
        ("step", (0, False, {}), "has not ended after 20 steps"),
        ("reset", None, "has no reset()"),
    ],
)
def test_a_faulty_environment_is_named(monkeypatch, method, result, fault):
    monkeypatch.setattr("sd_cql.envs.custom.suite.MOST_STEPS", 20)
    faulty = type("Faulty", (Fires,), {method: None if result is None else lambda *_: result})
    sd_cql.register_env("fires.yaml", faulty)

    def play():
        env = sd_cql.make_env("fires-2")
        env.reset()
        for _ in range(20):
            env.step([[0, 0]])

    with pytest.raises(sd_cql.InputError, match=re.escape(fault)):
        play()


def test_a_name_is_never_imported():
    with pytest.raises(sd_cql.InputError, match="pass a function or class"):
        sd_cql.register_env("fires.yaml", "fires:Fires")


@pytest.mark.parametrize("info", [{}, {"episode_limit": True}])
def test_a_time_out_that_the_environment_flags_is_not_terminal(info):
    class Endless(EXAMPLE["Fires"]):
        def step(self, actions):
            self.steps += 1
            return 0, self.steps == 3, info if self.steps == 3 else {}

    sd_cql.register_env(EXAMPLE["TASK_SET"], Endless)
    with sd_cql.make_env("fires-2", 2) as env:
        waiting = SimpleNamespace(reset=lambda _: None, act=lambda _: np.zeros((2, 2), int))
        episodes, outcomes = record(env, waiting)
    assert episodes.terminated.sum() == (0 if info else 2)
    result = TaskResult("fires-2", "source", outcomes, 0, None)
    assert result.metrics()["timeout_rate"] == (1 if info else None)


def test_an_environment_without_masks_offers_no_action_on_an_absent_entity():
    class Unmasked:
        def __init__(self, task, seed):
            self.reset = self.step = lambda *_: None
            self.get_obs = lambda: [[0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0]]
            self.get_state = lambda: np.zeros(6)

    text = Path("fires.yaml").read_text().replace("family:", "family:\n  roles: {present: burning}")
    Path("fires.yaml").write_text(text)
    sd_cql.register_env("fires.yaml", Unmasked)
    step = sd_cql.make_env("fires-2").reset()
    assert step.avail_actions.tolist() == [[[1, 1, 1, 1, 0], [1, 1, 1, 0, 0]]]


PLUGIN = """
import runpy
import numpy as np
import sd_cql

sd_cql.register_env("fires.yaml", runpy.run_path({example!r})["Fires"])

def last(obs, avail_actions):
    return [np.flatnonzero(each)[-1] for each in avail_actions]

def any_one(obs, avail_actions, rng):
    return (rng.random(avail_actions.shape) * avail_actions).argmax(1)

class WaitsOnce:
    waited = False
    def __call__(self, obs, avail_actions):
        before, self.waited = self.waited, True
        return np.multiply(last(obs, avail_actions), before)

illegal, single, odd = lambda obs, mask: [9, 9], lambda obs, mask: 0, lambda: 0
"""


@pytest.fixture
def plugin(monkeypatch):
    example = str(EXAMPLE["TASK_SET"].with_suffix(".py"))
    Path("my_fires.py").write_text(PLUGIN.format(example=example))
    monkeypatch.syspath_prepend(Path.cwd())
    yield ["collect", "fires-2", "--episodes=5", "--out=fires-data", "--policy"]
    sys.modules.pop("my_fires", None)


def test_a_users_function_collects_data_that_loads_as_arrays_and_trains(plugin):
    def collected(name, quality, folder="a", seed=0):
        words = [f"--quality={quality}", f"--name={folder}", f"--seed={seed}"]
        assert main([*plugin, f"my_fires:{name}", *words]) == 0
        return load_dataset(Path("fires-data/fires-2", quality, folder))

    data = collected("last", "expert")
    assert (data["actions"] == 4 - data["avail_actions"][..., ::-1].argmax(-1)).all()
    assert np.bincount(data["episode"], data["reward"]).tolist() == data["returns"].tolist()
    goes_on = ~(data["terminated"] | data["truncated"])[:-1]
    assert (goes_on == (data["step"][1:] > 0)).all()
    assert (data["next_obs"][:-1] == data["obs"][1:])[goes_on].all()
    data = collected("WaitsOnce", "slow")
    assert (data["actions"].any(1) == (data["step"] > 0)).all()
    seeds = {"a": 1, "b": 1, "c": 2}
    a, b, c = (collected("any_one", "random", *each) for each in seeds.items())
    assert a["actions"].tolist() == b["actions"].tolist() != c["actions"].tolist()
    with pytest.raises(sd_cql.InputError, match="holds 5 datasets; give one"):
        load_dataset(Path("fires-data"))
    assert main([*TRAIN, "train_tasks=fires-2", "test_tasks=none"]) == 0


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("my_fires:illegal", "chose action 9, which agent 0 does not have"),
        ("my_fires:single", "a whole number for each of the 2 agents"),
        ("my_fires:odd", "takes other arguments"),
        ("my_fires:np", "is no function"),
        ("my_fires.py", "write MODULE:NAME"),
        ("absent:act", "PYTHONPATH"),
    ],
)
def test_a_faulty_policy_function_is_named(plugin, capsys, name, cause):
    assert cause in refusal([*plugin, name], capsys)
    assert not list(Path().rglob("*.h5"))
