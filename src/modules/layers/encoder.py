"""The entity transformer with a history token, which every agent network starts with."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, observation_tokens, token_sizes
from sd_cql.components.layout import Family
from sd_cql.modules.kernels.attention import attend
from sd_cql.modules.kernels.history import unroll_history
from sd_cql.modules.layers.transformer import TransformerBlock

ReadOut = Callable[[Entities], tuple[Tensor, ...]]


class PerKind(nn.Module):
    """A linear layer for each kind of entity. Iterates in the order of `Entities`."""

    def __init__(self, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> None:
        super().__init__()
        self.own, self.enemy, self.ally = map(nn.Linear, inputs, outputs)

    def __iter__(self) -> Iterator[nn.Linear]:
        return iter((self.own, self.enemy, self.ally))

    def forward(self, entities: Entities) -> Entities:
        return Entities(*(layer(part) for layer, part in zip(self, entities, strict=True)))


class EntityEncoder(nn.Module):
    """Encodes each entity that an agent observes, in the light of the others and of its history."""

    def __init__(self, family: Family, width: int, feed_forward_width: int, id_bits: int) -> None:
        super().__init__()
        self.width = width
        self.id_bits = id_bits
        self.embedding = PerKind(token_sizes(family, id_bits), (width,) * 3)
        self.block = TransformerBlock(width, feed_forward_width)
        self.output = nn.Linear(width, width)

    def forward(self, features: Entities, history: Tensor) -> tuple[Entities, Tensor]:
        """One step: the encodings, [agent, entity, width], and next history, [agent, width]."""
        tokens = torch.cat([*self.embedding(features), history[:, None]], dim=1)
        sizes = [part.shape[1] for part in features]
        *encoded, history = self.output(self.block(tokens)).split([*sizes, 1], dim=1)
        return Entities(*encoded), history[:, 0]

    def unroll(self, batch: Batch, read_out: ReadOut, tuned: bool) -> Sequence[Tensor]:
        """Encode whole episodes, and return what `read_out` makes of them, each [agent step, ...].

        If `tuned`, it is called once with packed encodings, [token, width] for each kind.
        Otherwise it is called at each time with those of `forward`.
        """
        return read_out(self._packed(batch)) if tuned else self._step_by_step(batch, read_out)

    def _packed(self, batch: Batch) -> Entities:
        packing = batch.packing
        features = observation_tokens(
            batch.layout,
            batch.at_agent_steps(batch.obs),
            batch.at_agent_steps(batch.previous_actions),
            batch.cells % batch.layout.n_agents,
            self.id_bits,
        )
        tokens = torch.cat(self.embedding(packing.pack(features)))
        block = self.block.folded()
        weight, bias = self.block.fold_output(self.output)
        history = unroll_history(tokens, packing, block, weight, bias)
        mixed = attend(tokens @ block.query_key, tokens, packing, history)
        return packing.split(torch.addmm(bias, block.finish(tokens, mixed), weight))

    def _step_by_step(self, batch: Batch, read_out: ReadOut) -> list[Tensor]:
        """PyMARL's loop: pad the batch, and run every agent through every time step."""
        layout, rows = batch.layout, batch.padded_rows
        index = batch.upload(rows)
        obs = batch.obs[index] * (index >= 0)[..., None, None]
        previous_actions = batch.previous_actions[index]
        active = batch.upload(batch.active[rows])
        agents = torch.arange(layout.n_agents, device=obs.device).repeat(len(rows))
        history = obs.new_zeros(len(agents), self.width)
        outputs = []
        for time in range(rows.shape[1]):
            now = obs[:, time].flatten(0, 1), previous_actions[:, time].flatten()
            encoded, updated = self(observation_tokens(layout, *now, agents, self.id_bits), history)
            history = torch.where(active[:, time].reshape(-1, 1), updated, history)
            outputs.append(read_out(encoded))
        episode, time_of_row = map(batch.upload, map(np.ascontiguousarray, np.nonzero(rows >= 0)))
        tables = (
            torch.stack(each).unflatten(1, (len(rows), -1)) for each in zip(*outputs, strict=True)
        )
        return [batch.at_agent_steps(table[time_of_row, episode]) for table in tables]
