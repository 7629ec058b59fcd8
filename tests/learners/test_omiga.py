"""OMIGA on one step of two agents, worked out by hand; gamma is 0.5 and alpha 2.

            Q(a)   Q'(a)   V   next V'   w   w'   next w'   pi(a)
agent 0     1      3       1   2         2   1    3         1/4
agent 1     4      0       2   (dead)    1   2    5         1/2

The reward is 1, b is 0.5, and the next b' is 2.
"""

import ast
import dataclasses
from math import e, log
from pathlib import Path

import numpy as np
import pytest
import torch

from sd_cql import plugins
from sd_cql.datasets.buffers.offline import StepBuffer
from sd_cql.learners import omiga
from sd_cql.runners.updates import update_once
from tests.training import CPU, losses_and_gradients, make_learner, random_episodes, whole_batch

TASK = "2m_vs_1m"


def by_hand(v, terminated=False):
    episodes = random_episodes(TASK, [1], cut_short=[] if terminated else [0])
    alive, available = np.array([[1, 1], [1, 0]], bool), np.zeros_like(episodes.avail_actions)
    available[..., 0], available[..., 1], available[..., 2] = ~alive, alive, alive
    changes = {"actions": np.array([[1, 2], [1, 0]]), "reward": np.float32([1, 0])}
    batch = whole_batch(dataclasses.replace(episodes, avail_actions=available, **changes))
    count = len(batch.cells)  # the next step of agent 0 comes last, if it has one

    def scores(*rows):
        table = torch.nn.functional.pad(torch.tensor(rows)[:count], (1, 4), value=100)
        return lambda _: table

    learner = make_learner(TASK, algorithm="omiga", gamma=0.5, temperature=2)
    critic, target = learner.critic, learner.target_critic
    learner.agent.values = scores([0, log(3)], [0, 0], [0, 0])
    critic.q.values = scores([1.0, 9], [9, 4], [9, 9])
    target.q.values = scores([3.0, 9], [9, 0], [900, 900])
    critic.v.forward = lambda _: v[:count]
    target.v.forward = lambda _: torch.tensor([9.0, 9, 2])[:count]
    critic.mixer.forward = lambda *_: (torch.tensor([[2.0, 1]]), torch.tensor([0.5]))
    target.mixer.forward = lambda _: (torch.tensor([[1.0, 2], [3, 5]]), torch.tensor([9.0, 2]))
    return learner.losses(batch)


@pytest.mark.parametrize(("terminated", "target"), [(False, 1 + 0.5 * (3 * 2 + 2)), (True, 1)])
def test_the_three_losses(terminated, target):
    losses = by_hand(torch.tensor([1.0, 2, 0]), terminated)
    # z is 1 (3 - 1) / 2 = 1 and 2 (0 - 2) / 2 = -2, so M is 1.
    expected = {
        "q_loss": (2 * 1 + 1 * 4 + 0.5 - target) ** 2,
        "v_loss": (1 + e**-3 + (1 * 1 / 2 + 2 * 2 / 2) / e) / 2,
        "policy_loss": (e * log(4) + e**-2 * log(2)) / 2,
    }
    expected["loss"] = sum(expected.values())
    assert {name: losses[name].item() for name in expected} == pytest.approx(expected, rel=1e-5)


def test_v_rises_towards_a_far_larger_q():
    v = torch.tensor([-100.0, 2, 0], requires_grad=True)
    by_hand(v)["v_loss"].backward()
    assert v.grad[0] == pytest.approx(-(1 - e**-10) / 4)


@pytest.mark.parametrize(
    ("loss", "trained"),
    [
        ("q_loss", {"critic.q", "critic.mixer"}),
        ("v_loss", {"critic.v"}),
        ("policy_loss", {"agent"}),
    ],
)
def test_each_loss_trains_only_its_own_networks(loss, trained):
    learner = make_learner(algorithm="omiga")
    every = learner.losses
    learner.losses = lambda batch: {"loss": every(batch)[loss]}
    names = losses_and_gradients(learner, [whole_batch(random_episodes("3m", [4]))])[1]
    assert {".".join(name.split(".")[: 1 + name.startswith("critic")]) for name in names} == trained


def test_critic_lr_0_trains_the_policy_alone():
    learner = make_learner(algorithm="omiga", critic_lr=0)
    before = {name: each.clone() for name, each in learner.named_parameters() if each.requires_grad}
    update_once(learner, [StepBuffer(random_episodes("3m", [4]), CPU)])
    moved = [name for name, each in before.items() if (learner.get_parameter(name) != each).any()]
    assert {name.split(".")[0] for name in moved} == {"agent"}


def test_an_agent_with_a_hidden_state_is_refused():
    with pytest.raises(plugins.InputError, match="set agent=pooled"):
        make_learner(algorithm="omiga", agent="transformer")


def test_it_uses_no_private_name():
    nodes = list(ast.walk(ast.parse(Path(omiga.__file__).read_text())))
    imports = {e.module: e.names for e in nodes if isinstance(e, ast.ImportFrom)}
    plain = {name.name for e in nodes if isinstance(e, ast.Import) for name in e.names}
    assert {each for each in (*imports, *plain) if "sd_cql" in each} == {"sd_cql.plugins"}
    manual = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    for name in (each.name for each in imports["sd_cql.plugins"]):
        assert hasattr(plugins, name)
        assert f"`{name}" in manual
    private = {e.attr for e in nodes if isinstance(e, ast.Attribute) and e.attr.startswith("_")}
    assert private == {"__init__", "_kinds"}  # its own
