"""The arguments of SMAC's and SMACv2's `StarCraft2Env`: those we honour, and those we refuse."""

from collections.abc import Mapping
from typing import Any

from sd_cql.config.values import Section, convert
from sd_cql.envs.base import Task
from sd_cql.envs.smac.game.registry import registry_entry
from sd_cql.envs.smac.suite import SmacSuite
from sd_cql.envs.smac.tasks import scenario_of
from sd_cql.utils.errors import InputError

# The simulator has these at the published defaults only.
FIXED: dict[str, object] = {
    **{"step_mul": 8, "move_amount": 2, "difficulty": "7", "game_version": None},
    **{"obs_all_health": True, "obs_pathing_grid": False, "obs_terrain_height": False},
    **{"heuristic_ai": False, "heuristic_rest": False, "debug": False},
}
_FIXED_IN_V2: dict[str, object] = {
    **{"obs_own_pos": True, "min_attack_range": 2, "conic_fov": False, "obs_starcraft": True},
    **{"prob_obs_enemy": 1.0, "action_mask": True, "fully_observable": False},
}


class Arguments(Section):
    continuing_episode: bool = False
    obs_own_health: bool = True  # obs_all_health overrides it
    obs_last_action: bool = False
    obs_instead_of_state: bool = False
    obs_timestep_number: bool = False
    state_last_action: bool = True
    state_timestep_number: bool = False
    reward_sparse: bool = False
    reward_only_positive: bool = True
    reward_death_value: float = 10
    reward_win: float = 200
    reward_defeat: float = 0
    reward_negative_scale: float = 0.5
    reward_scale: bool = True
    reward_scale_rate: float = 20
    # Only save_replay(), render() and conic_fov would read these.
    replay_dir: Any = ""
    replay_prefix: Any = ""
    window_size_x: int = 1920
    window_size_y: int = 1200
    num_fov_actions: int = 12


def read_arguments(map_name: str, arguments: Mapping[str, Any]) -> tuple[Task, Arguments]:
    """`map_name` is one of ours, or SMACv2's `10gen_RACE` with a `capability_config`."""
    name, left = convert("map_name", map_name, str), dict(arguments)
    capabilities = None
    if name.startswith("10gen_"):
        capabilities = left.pop("capability_config", None)
        if not isinstance(capabilities, Mapping) or {"n_units", "n_enemies"} - set(capabilities):
            raise InputError(f"{name} needs a capability_config with n_units and n_enemies")
        name = "{}_{n_units}_vs_{n_enemies}".format(name.removeprefix("10gen_"), **capabilities)
        left = {"obs_own_pos": False, "use_unit_ranges": False} | left  # the package's defaults
    task = SmacSuite("sc2").find_task(name)
    if is_v2 := scenario_of(task).row.is_v2:
        settings = {"env_args": {"use_unit_ranges": left.pop("use_unit_ranges", True)}}
        task = SmacSuite("sc2", settings).find_task(name)
    for key, usual in (FIXED | _FIXED_IN_V2 if is_v2 else FIXED).items():
        _check(key, left.pop(key, usual), usual)
    if capabilities:
        _check_capabilities(capabilities, registry_entry(task)["options"]["capability_config"])
    return task, Arguments.read(left, "StarCraft2Env")


def _check_capabilities(given: Mapping[str, Any], published: Mapping[str, Any]) -> None:
    """The simulator draws armies and starts only as the published benchmark does."""
    if others := sorted(given.keys() ^ published.keys()):
        raise InputError(
            f"the simulator needs exactly {', '.join(published)} in capability_config; "
            f"add or remove {others[0]}"
        )
    for group in ("team_gen", "start_positions"):
        ours, theirs = (_by_unit_type(each[group]) for each in (published, given))
        for key, usual in ours.items():
            _check(f"capability_config.{group}.{key}", theirs.get(key), usual)


def _by_unit_type(group: Mapping[str, Any]) -> dict[str, Any]:
    """The order in which a config lists the types does not matter."""
    entries = dict(group)
    if types := entries.pop("unit_types", None):
        entries["weights"] = dict(zip(types, entries.get("weights", ()), strict=False))
        entries["exception_unit_types"] = list(entries.get("exception_unit_types") or ())
    return entries


def _check(key: str, value: object, usual: object) -> None:
    if value != usual and str(value) != str(usual):
        raise InputError(f"the simulator cannot honour {key}={value!r}; set it to {usual!r}")
