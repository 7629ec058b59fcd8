"""SD-CQL's next-observation loss (Eq. 5), on the observation or on its change."""

from collections.abc import Sequence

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
    now, following = _observations(batch)
    slots = [occupied(batch.layout.family, "obs", *each) for each in zip(KINDS, now, strict=True)]
    if scales is None:
        targets, counted = list(following), slots
    else:
        targets = [(b - a) / scale for a, b, scale in zip(now, following, scales, strict=True)]
        counted = _in_sight(batch, now, following)
    errors, columns = batch.obs.new_zeros(()), batch.obs.new_tensor(batch.layout.obs_size)
    for ours, target, counts, filled in zip(predicted, targets, counted, slots, strict=True):
        errors = errors + ((ours - target).square().sum(2) * counts).sum(1)
        columns = columns - (1 - filled).sum(1) * target.shape[2]
    return batch.agent_mean(errors * _has_next(batch) / columns)


def change_scales(batches: Sequence[Batch]) -> Entities:
    """The root mean square of each feature's change from one step to the next, [feature]."""
    scales = []
    for parts in zip(*map(_squared_changes, batches), strict=True):
        squares, counts = (torch.stack(each).sum(0) for each in zip(*parts, strict=True))
        scales.append((squares / counts.clamp_min(1)).sqrt().clamp_min(_LEAST_SCALE))
    return Entities(*scales)


def _squared_changes(batch: Batch) -> list[tuple[Tensor, Tensor]]:
    """For each kind, their sum over the entities that stay in sight, [feature], and the count."""
    now, following = _observations(batch)
    return [
        (((second - first).square() * stays[..., None]).sum((0, 1)), stays.sum())
        for first, second, stays in zip(
            now, following, _in_sight(batch, now, following), strict=True
        )
    ]


def _observations(batch: Batch) -> tuple[Entities, Entities]:
    """At each agent step, and at the next."""
    now, following = (
        split_observation(batch.layout, batch.at_agent_steps(batch.obs, ahead), batch.agents)
        for ahead in (False, True)
    )
    return now, following


def _in_sight(batch: Batch, now: Entities, following: Entities) -> list[Tensor]:
    """For each kind, which entities are seen at both steps: [agent step, entity]."""
    family = batch.layout.family
    lives = batch.played & _has_next(batch) & batch.at_agent_steps(batch.living, ahead=True)
    return [
        shown(family, "obs", kind, first) & shown(family, "obs", kind, second) & lives[:, None]
        for kind, first, second in zip(KINDS, now, following, strict=True)
    ]


def _has_next(batch: Batch) -> Tensor:
    """Whether the next observation was logged, [agent step]."""
    return batch.at_agent_steps(batch.avail_actions, ahead=True).any(-1)
