"""An entity that is declared absent changes nothing."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from sd_cql.components.entities import Entities
from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Block, Roles
from sd_cql.modules import agents
from sd_cql.modules.base import set_tuned
from sd_cql.modules.layers.action_scorer import ActionScorer
from sd_cql.modules.mixers.attention import AttentionMixer
from tests.modules.depot import DEPOT, depot_episodes
from tests.training import whole_batch

ANY_SIZE = ["sd_cql", "transformer", "odis", "stairs", "hissd", "pooled", "relational"]


def build(cls):
    torch.manual_seed(0)
    return cls(DEPOT, cls.Settings())


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("name", ANY_SIZE)
def test_empty_slots_change_no_score(name, tuned):
    agent = build(agents.REGISTRY[name])
    set_tuned(agent, tuned)
    small, padded = (whole_batch(depot_episodes(3, 2, spare)) for spare in ((0, 0), (2, 3)))
    ours, theirs = (batch.by_row(agent.values(batch))[:, :3, :5] for batch in (small, padded))
    torch.testing.assert_close(theirs, ours, atol=1e-4, rtol=1e-4)


def test_the_paths_agree_in_predictions_and_gradients():
    tuned, batch = build(agents.REGISTRY["sd_cql"]), whole_batch(depot_episodes(3, 2, (1, 2)))
    plain, results = copy.deepcopy(tuned), []
    set_tuned(plain, False)
    for agent in (tuned, plain):
        values, _, next_obs = agent.unroll(batch, agent.heads, stop_gradient=False)
        sum(each.square().mean() for each in (values, *next_obs)).backward()
        results.append([values, *next_obs, *(each.grad for each in agent.parameters())])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


def test_empty_slots_change_no_team_value():
    mixer, results = build(AttentionMixer), []
    for spare in ((0, 0), (2, 3)):
        batch = whole_batch(depot_episodes(3, 2, spare))
        values = (batch.obs[..., :2] * batch.living[..., None])[batch.steps]
        results.append(mixer(values, batch, batch.steps))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_stated_life_overrides_the_available_actions_and_is_kept():
    stated = depot_episodes(2, 1)
    stated.avail_actions[:, 0, 1:] = False  # alive, but can only wait
    implied = replace(stated, alive=None)
    assert stated.living[:, 0].all()
    assert not implied.living[:, 0].any()
    joined = Episodes.concatenate([stated.select(np.array([1])), implied])
    assert joined.alive.tolist() == stated.alive[5:8].tolist() + implied.living.tolist()


def test_stated_roles_take_the_place_of_the_usual_names():
    def focused_columns(**roles):
        family = replace(DEPOT, roles=Roles(present="here", **roles))
        family.check_roles()
        target = ActionScorer(family, 4, 4, focus_fire=True).focused_target
        return target and target.hidden.in_features

    assert focused_columns() == 3
    assert focused_columns(health=None) is None
    assert focused_columns(distance="x") == 2
    assert focused_columns(unit_types=("battery",)) == 5  # with the type and the target's slot
    with pytest.raises(ValueError, match=r"roles\.health 'hp'.*choose from health, here, x"):
        focused_columns(health="hp")


@pytest.mark.parametrize("place_columns", [True, False])
def test_a_place_is_chosen_by_its_other_columns_too(place_columns):
    seen = ("relative_x", "relative_y", "level")
    blocks = Block("own", ("size",)), Block("enemy", seen), Block("ally", seen)
    family = replace(DEPOT, observation=blocks, attacks=False, roles=Roles())
    torch.manual_seed(0)
    attention = ActionScorer(family, 8, 8, focus_fire=False, place_columns=place_columns).places
    mirrored = torch.tensor([[[1.0, 0, 1], [-1, 0, 3]]])
    ((left, right),) = attention(Entities(torch.ones(1, 1, 4), mirrored, torch.ones(1, 0, 3)))
    assert (abs(left - right) > 1e-3) == place_columns
