"""Networks that mix the agents' values into a team value, by the name given as `mixer`."""

from sd_cql.utils.registry import Registry

REGISTRY = Registry(
    "mixer",
    "modules.mixers.base:Mixer",
    attention="modules.mixers.attention:AttentionMixer",
    sum="modules.mixers.sum:SumMixer",
    qmix="modules.mixers.qmix:QmixMixer",
)
