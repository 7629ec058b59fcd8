"""UPDeT's agent, which BC-t and BC-r use too: the entity encoder and one linear head."""

from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.entities import Entities, Extras
from sd_cql.components.layout import Family
from sd_cql.components.packing import Packing
from sd_cql.config.settings import ReturnAgentSettings, TransformerSettings
from sd_cql.modules.agents.base import Agent
from sd_cql.modules.layers.encoder import EntityEncoder
from sd_cql.modules.layers.value_heads import TiedHead, acting_kinds


class TransformerAgent(Agent):
    def __init__(
        self, family: Family, settings: TransformerSettings, *, return_to_go: bool = False
    ) -> None:
        super().__init__()
        width = settings.entity_embed_dim
        self.history_size = width
        self.extras = Extras(settings.agent_id_bits, return_to_go)
        self.encoder = EntityEncoder(family, width, settings.feed_forward_dim, self.extras)
        self.head = TiedHead(family, width)
        self._acting_kinds = acting_kinds(family)

    def forward(self, features: Entities, history: Tensor) -> tuple[Tensor, Tensor]:
        encoded, history = self.encoder(features, history)
        return self.head(encoded, None), history

    def values(self, batch: Batch, *, tuned: bool) -> Tensor:
        def read_out(encoded: Entities, packing: Packing | None) -> list[Tensor]:
            return [self.head(encoded, packing)]

        return self.encoder.unroll(batch, read_out, tuned=tuned, kinds=self._acting_kinds)[0]


class ReturnAgent(TransformerAgent):
    """Reads the return that the team has still to earn."""

    def __init__(self, family: Family, settings: ReturnAgentSettings) -> None:
        super().__init__(family, settings, return_to_go=True)
        self.target_return = settings.target_return
