"""Scaling fitted on episodes, and kept with the weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Block, Family, Layout
from sd_cql.components.scaling import fit_scaling, scaled_vectors
from sd_cql.controllers.policy import AgentPolicy
from sd_cql.modules.agents.transformer import TransformerAgent
from tests.modules.depot import DEPOT, depot_episodes
from tests.training import whole_batch


def scaled(own, enemy, rows, later=None):
    """A lone agent's observations of one enemy, or `later` ones, under the scaling of `rows`."""
    blocks = Block("own", own), Block("enemy", enemy)
    layout = Layout(Family("f", blocks, (Block("ally", ("s",)),), ("a", "b"), False, False), 1, 1)
    obs, count = np.array([*rows, rows[0]], np.float32)[:, None], len(rows) + 1
    rest = np.ones((count, 1, 2), bool), np.zeros((count, 1), int), *np.zeros((2, count))
    episodes = Episodes(layout, np.array([count - 1]), obs, obs[:, 0, :1], *rest)
    seen = torch.tensor(later or rows, dtype=torch.float32)
    result = scaled_vectors(layout, fit_scaling([episodes]), "obs", seen)
    return result.double().numpy().round(3).tolist()


def test_measures_are_standardised_flags_kept_and_constants_made_one():
    rows = [[5290, 0, 500, 0], [5310, 1, 500, 0]]
    assert scaled(("heat", "on", "size"), ("never",), rows) == [[-1, 0, 1, 0], [1, 1, 1, 0]]


@pytest.mark.parametrize("dust", [1e-6, 1e-21, 1e-45])
def test_a_column_that_hardly_moved_in_training_stays_bounded_in_play(dust):
    rows, later = [[0, 0]] * 9 + [[dust, 0]], [[0.5, 0], [-0.5, 0]]
    assert scaled(("speed",), ("never",), rows, later) == [[100, 0], [-100, 0]]
    assert np.isfinite(scaled(("speed",), ("never",), rows)).all()


def test_an_unseen_entity_stays_zero_and_a_usual_one_stays_apart_from_it():
    assert scaled(("a",), ("heat",), [[0, 290], [0, 310], [0, 0]]) == [[0, 1], [0, 3], [0, 0]]


def test_an_offset_keeps_its_direction():
    rows = [[0, 30, 3], [0, -30, 6]]
    assert scaled(("a",), ("relative_x", "relative_y"), rows) == [[0, 1, 0.1], [0, -1, 0.2]]


def test_one_name_has_one_scale_unless_its_columns_differ_in_kind():
    (own, enemy), (_, later) = scaled(("x",), ("x",), [[100, 110], [110, 120]])
    assert enemy - own == pytest.approx(later - enemy, abs=0.01)
    assert scaled(("x",), ("x",), [[5290, -10], [5310, 10]]) == [[-1, -1], [1, 1]]


def agent_for(episodes):
    torch.manual_seed(0)
    agent = TransformerAgent(DEPOT, TransformerAgent.Settings(entity_embed_dim=8))
    agent.input_scaling = fit_scaling([episodes])
    return agent


def test_the_units_change_neither_training_nor_play():
    results = []
    for episodes in (depot_episodes(3, 2, (1, 1), shift=s, unit=u) for s, u in ((0, 1), (900, 50))):
        agent, batch = agent_for(episodes), whole_batch(episodes)
        trained = batch.by_row(agent.distributions(batch, None).log_probabilities.exp())
        policy = AgentPolicy(agent, DEPOT)
        policy.act(episodes.obs[0], episodes.avail_actions[0])
        alive = episodes.alive[0]
        np.testing.assert_allclose(
            policy.probabilities[alive], trained[0][alive].detach(), atol=1e-5
        )
        batch = batch.scaled(agent.input_scaling).scaled(agent.input_scaling)
        results.append([trained, batch.obs, batch.state])
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def test_weights_bring_their_own_scaling_or_none():
    episodes = depot_episodes(2, 2, unit=9)
    fitted, other = agent_for(episodes), agent_for(replace(episodes, obs=2 * episodes.obs))
    plain = TransformerAgent(DEPOT, TransformerAgent.Settings(entity_embed_dim=8))
    other.load_state_dict(plain.state_dict())
    plain.load_state_dict(fitted.state_dict())
    assert other.input_scaling is None
    assert torch.equal(plain.input_scaling, fitted.input_scaling)
