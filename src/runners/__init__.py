"""Playing episodes, and the trainer. A stage's `source` names an entry of REGISTRY."""

from sd_cql.utils.registry import Registry

REGISTRY = Registry(
    "batch source",
    "runners.batch_sources:BatchSource",
    dataset="runners.batch_sources:DatasetSource",
    replay="runners.batch_sources:RolloutSource",
    on_policy="runners.on_policy:OnPolicySource",
)
