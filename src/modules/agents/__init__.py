"""Agent networks, by the name that a YAML file gives as `agent`."""

from sd_cql.utils.registry import Registry

REGISTRY = Registry(
    "agent",
    "modules.agents.base:Agent",
    sd_cql="modules.agents.sd_cql:SkillAgent",
    transformer="modules.agents.transformer:TransformerAgent",
    return_transformer="modules.agents.transformer:ReturnAgent",
    odis="modules.agents.odis:OdisAgent",
    stairs="modules.agents.stairs:StairsAgent",
    hissd="modules.agents.hissd:HissdAgent",
    pooled="modules.agents.pooled:PooledAgent",
    relational="modules.agents.relational:RelationalAgent",
    actor="modules.agents.actor:ActorAgent",
    rnn="modules.agents.rnn:RnnAgent",
    rnn_ns="modules.agents.rnn:UnsharedAgent",
    grid="modules.agents.grid:GridAgent",
)
