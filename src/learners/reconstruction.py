"""SD-CQL's next-observation loss (Eq. 5), on the observation or on its change."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import KINDS, Entities, occupied, shown, split_observation

_LEAST_SCALE = 1e-5  # a smaller change is rounding


def reconstruction_loss(batch: Batch, predicted: Entities, scales: Entities | None) -> Tensor:
    """The mean squared error of living agents' predictions, [agent step, entity, feature].

    Without `scales`, they are of the next observation. With them, they are of each feature's
    change in units of its scale, and only entities that are seen at both steps count. Slots that
    are declared empty count for nothing.
    """
    errors, columns = batch.obs.new_zeros(()), batch.obs.new_tensor(batch.layout.obs_size)
    for place, (now, following, stays) in enumerate(_pairs(batch)):
        slots = occupied(batch.layout.family, "obs", KINDS[place], now)
        target = following if scales is None else (following - now) / scales[place]
        counted = slots if scales is None else stays
        errors = errors + ((predicted[place] - target).square().sum(2) * counted).sum(1)
        columns = columns - (1 - slots).sum(1) * now.shape[2]
    return batch.agent_mean(errors * _has_next(batch) / columns)


def change_scales(batches: Sequence[Batch]) -> Entities:
    """The root mean square of each feature's change from one step to the next, [feature]."""
    scales = []
    for pairs in zip(*map(_pairs, batches), strict=True):
        squares = torch.stack([((b - a).square() * c[..., None]).sum((0, 1)) for a, b, c in pairs])
        count = torch.stack([stays.sum() for _, _, stays in pairs]).sum().clamp_min(1)
        scales.append((squares.sum(0) / count).sqrt().clamp_min(_LEAST_SCALE))
    return Entities(*scales)


def _pairs(batch: Batch) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Each kind's features now and next, and which entities stay in sight: [agent step, entity]."""
    family = batch.layout.family
    now, following = (
        split_observation(batch.layout, batch.at_agent_steps(batch.obs, ahead), batch.agents)
        for ahead in (False, True)
    )
    lives = batch.played & _has_next(batch) & batch.at_agent_steps(batch.living, ahead=True)
    for kind, first, second in zip(KINDS, now, following, strict=True):
        stays = shown(family, "obs", kind, first) & shown(family, "obs", kind, second)
        yield first, second, stays & lives[:, None]


def _has_next(batch: Batch) -> Tensor:
    """Whether the next observation was logged, [agent step]."""
    return batch.at_agent_steps(batch.avail_actions, ahead=True).any(-1)
