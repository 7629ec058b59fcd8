"""The registry of learners, agents and mixers.

It names classes without importing them, so that settings are checked before torch is loaded.
"""

import pkgutil
from dataclasses import dataclass, fields
from typing import Any

from sd_cql.components.layout import Family, Layout
from sd_cql.config import settings


@dataclass(frozen=True)
class Entry:
    path: str  # module:Class, within sd_cql
    settings: type = settings.NoSettings
    # For learners:
    agents: tuple[str, ...] = ()  # the only ones that it can train; empty: any
    mixes: bool = True
    pretrains: bool = False
    online: bool = False
    draws_steps: bool = False  # its batches hold single steps, not episodes
    takes_budget: bool = True
    # For agents and mixers:
    one_task: bool = False  # is built from a task's layout, not from its family
    env: str | None = None  # the only suite that it can play; None: any


REGISTRY: dict[str, dict[str, Entry]] = {
    "learner": {
        "sd_cql": Entry(
            "learners.sd_cql:SdCqlLearner", settings.SdCqlSettings, ("sd_cql", "pooled")
        ),
        "bc": Entry("learners.bc:CloningLearner", mixes=False),
        "updet": Entry("learners.updet:UpdetLearner", settings.UpdetSettings),
        "odis": Entry(
            "learners.odis:OdisLearner", settings.OdisSettings, ("odis",), pretrains=True
        ),
        "stairs": Entry("learners.stairs:StairsLearner", settings.StairsSettings, ("stairs",)),
        "relational": Entry(
            "learners.relational:RelationalLearner",
            settings.RelationalSettings,
            ("relational",),
            mixes=False,
            draws_steps=True,
        ),
        "qmix": Entry(
            "learners.qmix:QmixLearner", settings.QmixSettings, online=True, takes_budget=False
        ),
        "step_bc": Entry(
            "learners.step_bc:StepCloningLearner",
            settings.StepBcSettings,
            ("grid",),
            mixes=False,
            draws_steps=True,
            takes_budget=False,
        ),
        "wsac_n": Entry(
            "learners.wsac_n:WsacLearner",
            settings.WsacSettings,
            ("grid",),
            mixes=False,
            draws_steps=True,
            takes_budget=False,
        ),
    },
    "agent": {
        "sd_cql": Entry("modules.agents.sd_cql:SkillAgent", settings.SkillAgentSettings),
        "transformer": Entry(
            "modules.agents.transformer:TransformerAgent", settings.TransformerSettings
        ),
        "return_transformer": Entry(
            "modules.agents.transformer:ReturnAgent", settings.ReturnAgentSettings
        ),
        "odis": Entry("modules.agents.odis:OdisAgent", settings.OdisAgentSettings),
        "stairs": Entry("modules.agents.stairs:StairsAgent", settings.StairsAgentSettings),
        "pooled": Entry("modules.agents.pooled:PooledAgent", settings.PooledAgentSettings),
        "relational": Entry(
            "modules.agents.relational:RelationalAgent", settings.PooledAgentSettings
        ),
        "rnn": Entry("modules.agents.rnn:RnnAgent", settings.RnnAgentSettings, one_task=True),
        "grid": Entry("modules.agents.grid:GridAgent", settings.GridSettings, env="four_rooms"),
    },
    "mixer": {
        "attention": Entry(
            "modules.mixers.attention:AttentionMixer", settings.AttentionMixerSettings
        ),
        "sum": Entry("modules.mixers.sum:SumMixer"),
        "qmix": Entry("modules.mixers.qmix:QmixMixer", settings.QmixMixerSettings, one_task=True),
    },
}

# What `augment=symmetry` does, by suite: module:function, within sd_cql. The function takes a
# Batch and a uniform number for each of its episodes, and returns the changed Batch.
SYMMETRIES = {"four_rooms": "datasets.room_symmetry:turn_and_mirror"}


def part_settings() -> set[str]:
    """The settings that only some algorithms have."""
    schemas = (entry.settings for entries in REGISTRY.values() for entry in entries.values())
    return {field.name for schema in schemas for field in fields(schema)}


@dataclass(frozen=True)
class Part:
    """A registered class, chosen for a run, with checked settings."""

    role: str
    name: str
    settings: Any
    layout: Layout | None = None  # of the only task that it fits

    def load(self) -> Any:
        """Import the class."""
        return pkgutil.resolve_name(f"sd_cql.{REGISTRY[self.role][self.name].path}")

    def build(self, family: Family) -> Any:
        """A new agent or mixer."""
        return self.load()(self.layout or family, self.settings)
