"""Which place is this agent's, judged from where its allies are."""

from torch import Tensor, nn
from torch.nn import functional

from sd_cql.components.entities import Entities
from sd_cql.components.layout import Family

_ROUNDS = 3
_UNSEEN = -1e4


def has_places(family: Family) -> bool:
    """Whether enemies are not attacked, and both they and allies have an offset."""
    sides = family.observed_names("enemy"), family.observed_names("ally")
    offset = set(family.roles.offset)
    return bool(offset) and not family.attacks and all(offset <= set(names) for names in sides)


class PlaceAttention(nn.Module):
    """Attends to the places with a network over every pair of an agent and a place.

    A pair starts from its distance. Each round adds the maximum over its agent's pairs and over
    its place's, which keep their scale at any team size.
    """

    def __init__(self, family: Family, width: int) -> None:
        super().__init__()
        offset = family.roles.offset
        self._place_axes = [family.observed_names("enemy").index(name) for name in offset]
        self._ally_axes = [family.observed_names("ally").index(name) for name in offset]
        self.first, self.score = nn.Linear(1, width), nn.Linear(width, 1)
        self.rounds = nn.ModuleList(
            nn.ModuleList(nn.Linear(width, width) for _ in range(4)) for _ in range(_ROUNDS)
        )

    def forward(self, features: Entities) -> Tensor:
        """Weights that add up to 1, [agent, place]."""
        places, allies = features.enemy[..., self._place_axes], features.ally[..., self._ally_axes]
        agents = functional.pad(allies, (0, 0, 1, 0))  # this agent first, at the origin
        is_place = features.enemy.abs().sum(-1).sign()
        is_agent = functional.pad(features.ally.abs().sum(-1).sign(), (1, 0), value=1)
        unseen = _UNSEEN * (1 - is_agent[:, :, None] * is_place[:, None])[..., None]
        distances = (agents[:, :, None] - places[:, None]).square().sum(-1, keepdim=True).sqrt()
        pairs = self.first(distances)  # [agent, teammate, place, width]
        for layers in self.rounds:
            own, by_agent, by_place, output = layers.children()
            seen = pairs + unseen
            best = (seen.amax(axis, keepdim=True).clamp(min=_UNSEEN / 1e3) for axis in (2, 1))
            pairs = pairs + output(
                (own(pairs) + by_agent(next(best)) + by_place(next(best))).relu()
            )
        scores: Tensor = self.score(pairs[:, 0]) + unseen[:, 0]
        return scores[..., 0].softmax(1)
