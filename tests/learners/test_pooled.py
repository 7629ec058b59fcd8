"""The pooled agent."""

import pytest
import torch

from sd_cql.components.entities import Entities
from tests.training import make_learner, random_episodes, whole_batch


@pytest.mark.parametrize("seed", range(3))
def test_the_agent_ignores_order_blanks_and_a_doubling_of_both_teams(seed):
    agent = make_learner("3m", algorithm="sd_cql_plus").agent
    own, enemy, ally = whole_batch(random_episodes("3m", [6], seed)).tokens(agent.extras)
    expected = agent(Entities(own, enemy, ally), None)[0]
    grown = (torch.cat([each.flip(1), each, each[:, :1] * 0], dim=1) for each in (enemy, ally))
    found = agent(Entities(own, *grown), None)[0]
    torch.testing.assert_close(found[:, [0, 1, 2, 3, 4, 5, 8, 7, 6]], expected)
    torch.testing.assert_close(found[:, 9:12], expected[:, 6:])


@pytest.mark.parametrize(
    ("task", "focus_fire", "alike"),
    [("3m", True, True), ("3m", False, False), ("2s3z", True, False)],
)
def test_a_team_of_one_type_ranks_enemies_alike_from_anywhere(task, focus_fire, alike):
    agent = make_learner(task, algorithm="sd_cql_plus", focus_fire=focus_fire).agent
    own, enemy, ally = whole_batch(random_episodes(task, [6])).tokens(agent.extras)
    moved = enemy.clone()
    moved[..., [1, 2, 3, -1]] = torch.rand(4, generator=torch.Generator().manual_seed(0))
    here, there = (agent(Entities(own, each, ally), None)[0][:, 6:] for each in (enemy, moved))
    assert torch.allclose(here.softmax(-1), there.softmax(-1), atol=1e-5) == alike
