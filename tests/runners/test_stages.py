"""A plug-in's learner with several stages, optimisers and sources, through the command line."""

import json
import shutil

import pytest
import torch
from torch import nn

from sd_cql import learners, runners
from sd_cql.cli.main import main
from sd_cql.experiment import jobs
from sd_cql.learners.bc import bc_loss
from sd_cql.plugins import BatchSource, Learner, Optimiser, Stage
from tests.tiny_runs import (
    command,
    enter_project,
    outcome,
    read_json,
    refusal,
    saved_steps,
    stopped,
)


class Counting(BatchSource):
    """Each round counts for three steps."""

    rounds = 0

    def next(self, generator):
        self.rounds, self.stride = self.rounds + 1, 3
        return self.rounds + generator.random()

    def state(self):
        return self.rounds

    def restore(self, state):
        self.rounds = state


class Staged(Learner):
    """Steps -14 to -11 fit, -11 to -4 count, -4 to 0 warm up; the check has none."""

    class Settings(Learner.Settings):
        critic_rate: float = 0.1
        skips: str = "nothing"

    def __init__(self, config, family):
        super().__init__(config, family)
        self.critic = nn.Linear(1, 1)

    def stages(self):
        self.temporary = [nn.Linear(1, 1)]
        critic = Optimiser(self.critic, lr=self.settings.critic_rate, weight_decay=0.5)
        halved = Optimiser(self.agent, schedule=lambda progress: 1 - progress / 2, grad_norm_clip=0)
        fit = {"fit": Optimiser(self.temporary[0])}
        return [
            Stage("fit", 3, fit, source=None, update=self.fit, log_interval=1),
            Stage("check", source=None, end=self.verify),
            Stage("count", 7, source="counting", update=self.count),
            Stage("warm_up", 3, {"actor": Optimiser(self.agent)}, batch_size=1),
            Stage("improve", optimisers={"actor": halved, "critic": critic}),
        ]

    def fit(self, _):
        noise = nn.functional.dropout(torch.randn(9, 1, generator=self.generator))
        loss = self.temporary[0](noise + self.rng.random()).square().mean()
        loss.backward()
        self.descend()
        self.memory["fit"] = self.memory.get("fit", 0) + loss.item()
        return {"fit_loss": loss}

    def verify(self, run):
        with (run.folder / "checks.txt").open("a") as file:
            file.write("checked\n")
        run.say("The check ran")
        run.report(fit=self.memory["fit"], sizes={t.name: len(e) for t, e in self.episodes.items()})
        if self.settings.skips != "nothing":
            run.skip(self.settings.skips)

    def count(self, number):
        return {"number": number}

    def losses(self, batch):
        critic = self.critic(batch.reward[batch.steps, None])[:, 0]
        loss = bc_loss(batch, self.agent.values(batch))[0] + batch.step_mean(critic.square())
        return {"loss": loss, "episodes": torch.tensor(float(len(batch.lengths)))}


def words(**changes):
    chosen = {"learner": "staged", "t_max": 8, "entity_embed_dim": 4, "feed_forward_dim": 4}
    return command(**chosen | {"test_tasks": "none", "use_tensorboard": False} | changes)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setitem(learners.REGISTRY._entries, "staged", Staged)
    monkeypatch.setitem(runners.REGISTRY._entries, "counting", Counting)
    return enter_project(tmp_path, monkeypatch)


def logged(run, name):
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {line["step"]: line[name] for line in lines if name in line}


def networks(run, step, prefix):
    state = torch.load(run / f"models/{step}/training.pt")["networks"]
    return torch.cat([each.flatten() for name, each in state.items() if name.startswith(prefix)])


def test_each_stage_has_its_own_length_source_batch_size_and_schedule(run, capsys):
    assert main(words(lr=0.4, validation_share=0.34)) == 0
    assert list(logged(run, "train/fit_loss")) == [-13, -12, -11]
    assert max(logged(run, "train/number")) == -4  # its last round is cut at the stage's end
    assert logged(run, "train/episodes") == {0: 1, 6: 2, 8: 2}
    assert logged(run, "train/actor_lr") == pytest.approx({6: 0.25, 8: 0.2})
    assert logged(run, "train/critic_lr") == {6: 0.1, 8: 0.1}
    assert (list(logged(run, "train/critic_grad_norm")), logged(run, "train/actor_grad_norm")) == (
        ([6, 8], {})
    )
    assert {-11, -4, 0, 8} <= {*saved_steps(run)}
    assert read_json(run / "summary.json")["stages"]["check"]["sizes"] == {"3m": 4, "4m": 4}
    assert "The check ran" in capsys.readouterr().out


@pytest.mark.parametrize("rate", [0, 0.1])
def test_a_critic_at_learning_rate_0_stays_as_it_is(run, rate):
    assert main(words(critic_rate=rate)) == 0
    first, warm, last = (networks(run, step, "critic") for step in (-11, 0, 8))
    assert torch.equal(first, warm)  # it had gradients, but no optimiser
    assert torch.equal(first, last) == (rate == 0)
    assert not torch.equal(networks(run, 0, "agent"), networks(run, 8, "agent"))


def test_a_run_stopped_in_every_stage_ends_the_same_and_repeats_no_hook(run):
    assert main(words()) == 0
    again = run.with_name("2")
    assert stopped(words(), "update", -13) == 143
    for step in (-11, -8, -4, -2, 4):
        assert stopped(["resume", str(again)], "update", step) == 143
    assert main(["resume", str(again)]) == 0
    assert outcome(again) == outcome(run)
    assert (again / "checks.txt").read_text() == "checked\n"


@pytest.mark.parametrize(("stage", "losses"), [("warm_up", [6, 8]), ("improve", [0])])
def test_a_hook_skips_a_later_stage(run, stage, losses):
    assert main(words(skips=stage)) == 0
    summary = read_json(run / "summary.json")
    assert (summary["stages"][stage], summary["step"]) == ({"skipped": True}, 8)
    assert (list(logged(run, "train/loss")), saved_steps(run)[-1]) == (losses, 8)
    shutil.rmtree(run / "models/8")
    (run / "summary.json").unlink()
    assert main(["resume", str(run)]) == 0
    assert read_json(run / "summary.json") == summary


def test_a_misspelt_stage_is_not_skipped_in_silence(run, capsys):
    assert "did you mean 'improve'" in refusal(words(skips="improv"), capsys, 1)


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        (
            lambda e: [Stage("a", 0, {"x": Optimiser(e), "y": Optimiser(e.critic)})],
            "two optimisers",
        ),
        (lambda e: [Stage("a", 1), Stage("a")], "two stages of one name"),
        (lambda e: [Stage("a", source=None)], "give it losses, or an update"),
        (lambda e: [Stage("a", source="rollouts")], "unknown batch source"),
        (lambda e: [Stage("a", source="replay")], "runner=online"),
        (
            lambda e: setattr(e, "own", torch.optim.SGD(e.critic.parameters())) or [Stage("a")],
            "optimiser of its own in self.own",
        ),
    ],
)
def test_a_faulty_list_of_stages_is_refused(run, plan, cause, monkeypatch, capsys):
    monkeypatch.setattr(Staged, "stages", plan)
    assert cause in refusal(words(), capsys)
    assert not run.exists()


@pytest.mark.parametrize(("name", "step"), [("train/loss", 6), ("validation/loss", 8)])
def test_a_callback_gets_each_line_and_can_stop_the_run(run, name, step, monkeypatch):
    lines, trainer = [], jobs.Trainer

    def callback(step, metrics):
        lines.append({"step": step, **metrics})
        return step > 0 and name in metrics

    monkeypatch.setattr(jobs, "Trainer", lambda *given: trainer(*given[:-1], callback))
    assert main(words(t_max=20, validation_share=0.34)) == 0
    assert lines == [*map(json.loads, (run / "metrics.jsonl").read_text().splitlines())]
    summary = read_json(run / "summary.json")
    assert (summary["step"], saved_steps(run)[-1]) == (step, step)
    assert summary["stages"]["improve"] == {"stopped": True}
