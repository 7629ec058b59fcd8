"""What SMAC or SMACv2 is told of a map."""

from typing import Any

from sd_cql.envs.base import Task
from sd_cql.envs.smac.scenarios import DRAWN_SHARES, MAP_SIZE
from sd_cql.envs.smac.tasks import scenario_of


def package_of(task: Task) -> str:
    return "smacv2" if scenario_of(task).row.is_v2 else "smac"


def registry_entry(task: Task) -> dict[str, Any]:
    """The map's row; for SMACv2, with the settings of its own examples as `options`."""
    row = scenario_of(task).row
    entry = row.to_dict() | {"limit": task.episode_limit}
    if not row.is_v2:
        return entry
    teams = {"dist_type": "weighted_teams", "unit_types": row.ally_types, "weights": DRAWN_SHARES}
    never_alone = [each for each in row.ally_types if each in ("medivac", "baneling")]
    starts = {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": MAP_SIZE, "map_y": MAP_SIZE}
    options = {
        "map_name": f"10gen_{row.map_type.removesuffix('_gen')}",
        **{"obs_own_pos": True, "min_attack_range": 2},
        "use_unit_ranges": scenario_of(task).has_unit_ranges,
        "capability_config": {
            "n_units": row.n_agents,
            "n_enemies": row.n_enemies,
            "team_gen": teams | {"exception_unit_types": never_alone, "observe": True},
            "start_positions": starts,
        },
    }
    return entry | {"options": options}
