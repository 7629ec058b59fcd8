"""The marine and stalker-zealot maps of the real game, and what SMAC is told of them."""

from typing import Any

from sd_cql.envs.base import Task

# fmt: off
PUBLISHED_MAPS = (
    # SMAC's own.
    "3m", "8m", "25m", "5m_vs_6m", "8m_vs_9m", "10m_vs_11m", "27m_vs_30m",
    "2s3z", "3s5z", "3s5z_vs_3s6z",
    # Added by ODIS.
    "4m", "5m", "6m", "7m", "9m", "10m", "11m", "12m",
    "4m_vs_5m", "6m_vs_7m", "7m_vs_8m", "9m_vs_10m", "10m_vs_12m", "11m_vs_12m", "13m_vs_15m",
    "1s3z", "1s4z", "1s5z", "2s4z", "2s5z", "3s3z", "3s4z", "4s3z", "4s4z", "4s5z", "4s6z",
    "3s6z_vs_3s7z", "4s5z_vs_4s6z", "4s6z_vs_4s7z",
)
# fmt: on


def registry_entry(task: Task) -> dict[str, Any]:
    """The task in the form of SMAC's map registry."""
    marines = task.layout.family.name == "marine"
    race = "T" if marines else "P"
    return {
        "n_agents": task.layout.n_agents,
        "n_enemies": task.layout.n_enemies,
        "limit": task.episode_limit,
        "a_race": race,
        "b_race": race,
        "unit_type_bits": 0 if marines else 2,
        "map_type": "marines" if marines else "stalkers_and_zealots",
    }
