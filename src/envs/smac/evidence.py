"""What is known of how well the simulator plays each map, from the table in maps.yaml."""

import re
from typing import NamedTuple

from sd_cql.envs.smac.scenarios import SIMULATOR_VERSION, read_table

TOLERATED_ERROR = 25  # points of win rate


class Evidence(NamedTuple):
    """maps.yaml explains the fields."""

    policies: int = 0
    error: int = 0
    independent_error: int = 0
    random_play: int | None = None

    @property
    def known_error(self) -> int:
        return max(self.error, self.independent_error)

    @property
    def is_wrong(self) -> bool:
        return self.known_error > TOLERATED_ERROR


def evidence_table(version: int | None = SIMULATOR_VERSION) -> dict[str, Evidence]:
    entries = read_table("maps.yaml")["evidence"].get(version, {})
    return {name: Evidence(**entry) for name, entry in entries.items()}


def evidence_for(name: str, version: int | None = SIMULATOR_VERSION) -> Evidence | None:
    """3m_vs_3m has the evidence of 3m."""
    table = evidence_table(version)
    return table.get(name) or table.get(re.sub(r"^(\w+)_vs_\1$", r"\1", name))


def caveat(name: str, version: int | None = SIMULATOR_VERSION) -> str | None:
    """Why a simulated score on this map may mislead, if it may."""
    if (evidence := evidence_for(name, version)) is None:
        return "no evidence that the simulator matches StarCraft II on this map"
    if evidence.is_wrong:
        return (
            "unreliable: the simulator's win rates on this map have been up to "
            f"{evidence.known_error} points off StarCraft II's"
        )
    return None
