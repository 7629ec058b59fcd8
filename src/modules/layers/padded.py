"""The plain path: PyMARL's loop over a padded batch. Every faster path is tested against it."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Extras, observation_tokens

# (features, hidden state, *inputs) -> (outputs, next hidden state), each [agent, ...]
StepFunction = Callable[..., tuple[Sequence[Tensor], Tensor]]


def step_by_step(
    batch: Batch, extras: Extras, hidden_size: int, step: StepFunction, *inputs: Tensor
) -> list[Tensor]:
    """Pad the batch, and run every agent through every time step.

    `inputs` and the results, one for each of `step`'s outputs, are [agent step, ...].
    """
    layout, rows = batch.layout, batch.padded_rows
    index = batch.upload(rows)
    obs = batch.obs[index] * (index >= 0)[..., None, None]
    previous_actions = batch.previous_actions[index]
    returns = batch.returns_to_go[index][..., None].expand_as(previous_actions)
    active = batch.upload(batch.active[rows])
    padded = [obs, previous_actions, returns, *(batch.by_row(each)[index] for each in inputs)]
    agents = torch.arange(layout.n_agents, device=obs.device).repeat(len(rows))
    hidden_state = obs.new_zeros(len(agents), hidden_size)
    outputs = []
    for time in range(rows.shape[1]):
        now = [each[:, time].flatten(0, 1) for each in padded]
        features = observation_tokens(layout, extras, now[0], now[1], agents, now[2])
        output, updated = step(features, hidden_state, *now[3:])
        hidden_state = torch.where(active[:, time].reshape(-1, 1), updated, hidden_state)
        outputs.append(output)
    episode, time_of_row = map(batch.upload, map(np.ascontiguousarray, np.nonzero(rows >= 0)))
    tables = (
        torch.stack(each).unflatten(1, (len(rows), -1)) for each in zip(*outputs, strict=True)
    )
    return [batch.at_agent_steps(table[time_of_row, episode]) for table in tables]
