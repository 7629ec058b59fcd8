"""VDN's mixer."""

from torch import Tensor

from sd_cql.components.batch import Batch
from sd_cql.components.layout import Family
from sd_cql.modules.mixers.base import Mixer


class SumMixer(Mixer):
    """Q_tot = sum_i Q_i."""

    def __init__(self, family: Family, settings: Mixer.Settings) -> None:
        super().__init__()

    def forward(self, values: Tensor, batch: Batch, rows: Tensor) -> Tensor:
        return values.sum(1)
