"""UPDeT's agent, which BC-t and BC-r use too: the entity encoder and one linear head."""

from abc import ABC
from typing import Annotated

from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, Extras
from sd_cql.components.layout import Family
from sd_cql.components.packing import Packing
from sd_cql.config.schema import Config
from sd_cql.config.values import Range, Width
from sd_cql.envs.base import Task
from sd_cql.modules.agents.base import Agent, check_id_bits
from sd_cql.modules.layers.encoder import EntityEncoder
from sd_cql.modules.layers.value_heads import TiedHead, acting_kinds
from sd_cql.utils.errors import InputError


class TokenAgent(Agent, ABC):
    """The settings that the transformer agents share."""

    class Settings(Agent.Settings):
        entity_embed_dim: Width = 64
        """The width of an entity's token."""
        feed_forward_dim: Width = 256
        """The width of the feed-forward layers."""
        agent_id_bits: Annotated[int, Range(0, 16)] = 0
        """Binary digits of an agent's id in its input."""

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        check_id_bits(config.settings_of(cls.Settings).agent_id_bits, task)


class TransformerAgent(TokenAgent):
    def __init__(
        self, family: Family, settings: TokenAgent.Settings, *, return_to_go: bool = False
    ) -> None:
        super().__init__()
        width = settings.entity_embed_dim
        self.hidden_size = width
        self.extras = Extras(settings.agent_id_bits, return_to_go)
        self.encoder = EntityEncoder(family, width, settings.feed_forward_dim, self.extras)
        self.head = TiedHead(family, width)
        self._acting_kinds = acting_kinds(family)

    def forward(self, features: Entities, hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        encoded, hidden_state = self.encoder(features, hidden_state)
        return self.head(encoded, None), hidden_state

    def values(self, batch: Batch) -> Tensor:
        def read_out(encoded: Entities, packing: Packing | None) -> list[Tensor]:
            return [self.head(encoded, packing)]

        return self.encoder.unroll(batch, read_out, kinds=self._acting_kinds)[0]


class ReturnAgent(TransformerAgent):
    """Reads the return that the team has still to earn."""

    class Settings(TokenAgent.Settings):
        target_return: Annotated[float, Range(-(10**6), 10**6)] | None = None
        """The return to ask for. Unset, the task's best."""

    def __init__(self, family: Family, settings: Settings) -> None:
        super().__init__(family, settings, return_to_go=True)
        self.target_return = settings.target_return

    @classmethod
    def check(cls, config: Config, task: Task) -> None:
        super().check(config, task)
        if config.settings_of(cls.Settings).target_return is None and task.best_return is None:
            raise InputError(f"the best return of {config.env} tasks is unknown; set target_return")
        if config.normalise_rewards:
            raise InputError(
                f"{config.name} reads the environment's own rewards in play; "
                "leave normalise_rewards out"
            )
