"""SMAC's maps, with the choice between StarCraft II and the built-in simulator."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, StringConstraints

from sd_cql.config.schema import Config
from sd_cql.config.values import Range, Settings, Share
from sd_cql.envs.base import Engine, Environment, Task
from sd_cql.envs.behaviour import Behaviour, Script
from sd_cql.envs.smac.evidence import caveat, evidence_for
from sd_cql.envs.smac.game.environment import GameEngine
from sd_cql.envs.smac.game.installation import game_is_installed
from sd_cql.envs.smac.game.pool import GameSettings
from sd_cql.envs.smac.maps import MapRow
from sd_cql.envs.smac.scenarios import FULL_RETURN, SIMULATOR_VERSION, scenario
from sd_cql.envs.smac.scripted import ScriptedTeam, noise_levels
from sd_cql.envs.smac.shipped_teams import shipped_team
from sd_cql.envs.smac.skirmishers import Skirmishers, skirmish_noise
from sd_cql.envs.smac.tasks import BattleTask, scenario_of
from sd_cql.envs.suite import Scope, Suite
from sd_cql.utils.errors import InputError
from sd_cql.utils.fingerprints import source_fingerprint

if TYPE_CHECKING:
    from sd_cql.components.batch import Batch
    from sd_cql.components.episodes import Episodes
    from sd_cql.envs.scene import Scene
    from sd_cql.envs.world_model import WorldModel

_SIMULATOR = "the built-in simulator{}, not StarCraft II"


_MapName = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")]


class EnvArguments(Settings):
    difficulty: Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "A"] = "7"
    """SMAC's opponent level."""
    game_version: str | None = None
    """For example 4.10 or 4.6.2. Unset, the newest installed."""
    use_unit_ranges: bool = True
    """On SMACv2's maps, each type of unit has its own sight and attack range, as in the published
    benchmark. If False, all have SMAC's 9 and 6."""
    replay_dir: Path | None = None
    """Unset, `Replays` in the game's folder. A relative path starts from the working directory."""


class SmacSuite(Suite):
    class Settings(Suite.Settings):
        mirror_share: Share = 0
        """The share of sampled battles that have north and south exchanged."""
        game_processes: Annotated[int, Range(1, 256)] = 4
        """The most games alive at once. Each comes with one Python worker."""
        save_replay: bool = False
        """Save one `.SC2Replay` per game, map and evaluation, with all of its episodes. The run
        says where."""
        env_args: EnvArguments = EnvArguments()
        maps: Annotated[dict[_MapName, MapRow], Field(default_factory=dict)]
        """Rows for maps of your own, with the columns of SMAC's registry."""

    settings: Settings
    engine_name = "builtin"
    engines = ("auto", "sc2", "builtin")
    task_prefix = ""
    test_policy = "greedy"
    scale_observations = False
    has_world_model = True
    scopes: ClassVar[Mapping[str, Scope]] = {
        "mirror_share": "training",
        "game_processes": "machine",
        "save_replay": "output",
        "env_args.replay_dir": "output",
        "env_args.difficulty": "engine",
        "env_args.game_version": "engine",
    }
    refused_elsewhere = ("save_replay", "env_args.difficulty")

    def find_task(self, name: str) -> Task:
        found = scenario(name, self.settings.maps)
        if found.row.is_v2 and found.battle and not self.settings.env_args.use_unit_ranges:
            found = replace(found, battle=replace(found.battle, unit_ranges=False))
        return BattleTask(found.name, found.row.layout, found.row.limit, self, FULL_RETURN, found)

    def make_env(self, task: Task, n_envs: int, seed: int, threads: int = 1) -> Environment:
        from sd_cql.envs.smac.simulator.environment import BattleEnvironment  # imports numba

        _check_simulated([task])
        return BattleEnvironment(task, n_envs, seed, threads)

    def builtin_engine(self, threads: int = 1) -> Engine:
        make = partial(self.make_env, threads=threads)
        return Engine("builtin", _SIMULATOR.format(""), make, SIMULATOR_VERSION)

    def open_engine(self, choice: str, seed: int, threads: int, tasks: Sequence[Task]) -> Engine:
        """StarCraft II if it is asked for or, with `auto`, installed. A broken game is an error."""
        settings = self.settings
        if choice == "sc2" or (choice == "auto" and game_is_installed()):
            options = settings.env_args.model_dump(exclude={"use_unit_ranges"})
            game = GameSettings(
                settings.game_processes, save_replay=settings.save_replay, **options
            )
            return GameEngine(game, seed, tasks)
        if settings.save_replay or settings.env_args.difficulty != EnvArguments().difficulty:
            raise InputError(
                f"{'save_replay' if settings.save_replay else 'env_args.difficulty'} needs "
                "StarCraft II, but this run uses the built-in simulator; "
                "leave it out, or install the game and set engine=sc2"
            )
        _check_simulated(tasks)
        if choice == "auto":
            _check_trusted(tasks)
        return self.builtin_engine(threads)

    def unused(self, config: Config) -> dict[str, str]:
        reasons = {}
        if not (config.engine == "sc2" or (config.engine == "auto" and game_is_installed())):
            keys = "game_processes", "env_args.game_version", "env_args.replay_dir"
            reasons = dict.fromkeys(keys, "this run uses the built-in simulator")
        elif not self.settings.save_replay:
            reasons = {"env_args.replay_dir": "save_replay is False"}
        if not self.settings.env_args.use_unit_ranges:
            tasks = map(self.find_task, (*config.train_tasks, *config.test_tasks))
            if not any(scenario_of(task).row.is_v2 for task in tasks):
                reasons["env_args.use_unit_ranges"] = "no task is one of SMACv2's"
        return reasons

    def overlaps(self, task: Task, source: Task) -> bool:
        """3m is 3m_vs_3m."""
        first, second = scenario_of(task), scenario_of(source)
        is_same = first.battle and (first.row, first.battle) == (second.row, second.battle)
        return bool(is_same) or task.name == source.name

    def engine_label(self, engine: str, version: str) -> str | None:
        return {"builtin": _SIMULATOR.format(version), "sc2": "StarCraft II"}.get(engine)

    def score_caveat(self, task: str, engine: str, simulator_version: int | None) -> str | None:
        return caveat(task, simulator_version) if engine == self.engine_name else None

    def behaviour(self, task: Task, *, scripted: bool = False) -> Behaviour | None:
        """The shipped QMIX team if this map has one, or else the script."""
        if not scripted and (team := shipped_team(task)):
            return team
        if not scenario_of(task).battle:
            return None
        if task.layout.family.name not in ("marine", "stalker-zealot"):
            return Script(Skirmishers, skirmish_noise, _script_version("skirmishers"))
        return Script(ScriptedTeam, noise_levels, _script_version("scripted", "sight"))

    def augment(self, batch: "Batch", generator: np.random.Generator) -> "Batch":
        from sd_cql.envs.smac.augment import mirror

        share = self.settings.mirror_share
        return mirror(batch, generator.random(len(batch.lengths)) < share) if share else batch

    def world_model(self, logs: Mapping[Task, "Episodes"]) -> "WorldModel":
        from sd_cql.envs.smac.world_model.model import BattleModel  # imports torch and numba

        return BattleModel(logs, _armies)

    def is_defeat(self, task: Task, state: NDArray[np.float32]) -> bool:
        """No ally is left, or only medivacs."""
        names = task.layout.family.state[0].features
        allies = state[task.layout.state_columns("ally")].reshape(-1, len(names))
        heals = allies[:, [name == "is_medivac" for name in names]].any(axis=1)
        return not (allies[~heals, names.index("health")] > 0).any()

    def scene_class(self) -> "type[Scene]":
        from sd_cql.envs.smac.scene import BattleScene

        return BattleScene

    def check_data(self, task: Task, path: Path, initial_states: Any) -> None:
        """Maps such as 2s3z and 1s4z differ only in how many units have each type."""
        battle = scenario_of(task).battle
        for block in task.layout.family.state if battle and battle.allies else ():
            assert battle
            units = initial_states[:, task.layout.state_columns(block.kind)]
            units = units.reshape(len(units), -1, len(block.features))
            groups = battle.enemies if block.kind == "enemy" else battle.allies
            for unit in scenario_of(task).row.ally_types:
                expected = sum(group.size for group in groups if group.unit == unit)
                flags = units[..., [name == f"is_{unit}" for name in block.features]]
                if (most := (flags == 1).sum(axis=(1, 2)).max()) > expected:
                    raise InputError(
                        f"{path} is not data of {task.name}: it has {most} {block.kind} {unit}s, "
                        f"not {expected}; move it to its own map's folder"
                    )


def _script_version(*modules: str) -> str:
    code = source_fingerprint(*(f"envs/smac/{module}.py" for module in modules))
    return f"{code}-{SIMULATOR_VERSION}"


def _armies(task: Task) -> list[Counter[str]] | None:
    """For the allies and the enemies, the number of units by type column; None if not fixed."""
    battle = scenario_of(task).battle
    if not (battle and battle.allies):
        return None
    return [
        Counter(f"is_{group.unit}" for group in side for _ in range(group.size))
        for side in (battle.allies, battle.enemies)
    ]


def _check_simulated(tasks: Sequence[Task]) -> None:
    if missing := [task.name for task in tasks if not scenario_of(task).battle]:
        raise InputError(
            f"the simulator does not know the units of {', '.join(missing)}; "
            "install StarCraft II and set engine=sc2"
        )


def _check_trusted(tasks: Sequence[Task]) -> None:
    for task in tasks:
        if (evidence := evidence_for(task.name)) and evidence.is_wrong:
            raise InputError(
                f"StarCraft II is not installed, and the simulator is unreliable on {task.name}: "
                f"its win rates have been up to {evidence.known_error} points off; install the "
                "game with install_sc2.sh, or set engine=builtin to play the map anyway"
            )
