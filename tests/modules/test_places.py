import pytest
import torch

from sd_cql.components.entities import Entities
from sd_cql.envs.lookup import find_task
from sd_cql.envs.spread.suite import SpreadSuite
from sd_cql.modules.layers.places import PlaceAttention, has_places


def attention_and_features(n_agents):
    torch.manual_seed(n_agents)
    shapes = (5, 1, 4), (5, n_agents, 2), (5, n_agents - 1, 2)
    return PlaceAttention(SpreadSuite.family, 8), Entities(*map(torch.randn, shapes))


def test_only_enemies_that_are_not_attacked_are_places():
    assert has_places(SpreadSuite.family)
    assert not has_places(find_task("3m").layout.family)


@pytest.mark.parametrize("n_agents", [1, 2, 6])
def test_weights_follow_the_places_and_not_the_order_of_allies(n_agents):
    attention, features = attention_and_features(n_agents)
    weights, order = attention(features), torch.randperm(n_agents)
    shuffled = features._replace(enemy=features.enemy[:, order], ally=features.ally.flip(1))
    torch.testing.assert_close(weights.sum(1), torch.ones(5))
    torch.testing.assert_close(attention(shuffled), weights[:, order])


def test_unseen_places_and_allies_change_nothing():
    attention, features = attention_and_features(3)
    enemy, ally = (torch.cat([each, torch.zeros(5, 1, 2)], 1) for each in features[1:])
    weights = attention(features._replace(enemy=enemy, ally=ally))
    torch.testing.assert_close(weights[:, :3], attention(features))
    assert not weights[:, 3].any()


def test_what_nearer_agents_leave_unmet():
    attention = PlaceAttention(find_task("lbf-8-3-1").layout.family, 8)
    own = torch.tensor([[[1.0, 0, 0, 0, 0]]])
    food = torch.tensor([[[2.0, 1, 3, 4]]])  # x, y, distance, level
    allies = torch.tensor([[[2.0, 0, 2, 2], [-1, 0, 1, 2]]])
    offsets = torch.tensor([[0.0, 0], [2, 0], [-1, 0]])[None, :, None] - food[..., :2]
    facts = attention._needs(Entities(own, food, allies), offsets)[0, :, 0]
    assert facts.tolist() == [[3, 1, 4, 2, 1], [1, 2, 4, 4, 1], [4, 2, 4, 1, 1]]
