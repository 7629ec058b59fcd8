"""The program that holds one StarCraft II process and plays SMAC episodes in it.

`game.py` runs this file by its path. It imports nothing from sd_cql, which a checkout need not
have installed, and it alone imports SMAC, pysc2 and protobuf.
"""

import contextlib
import importlib
import os
import random
import signal
import sys
import tempfile
from multiprocessing.connection import Connection
from typing import Any, NoReturn


class RefusedError(Exception):
    """Something that the user must correct: another attempt cannot help."""


class GameError(Exception):
    """The game died or misbehaved. Not an OSError, which pysc2 would take for a network fault."""


class HostedGame:
    """One game process, launched at the first episode and kept from map to map."""

    def __init__(
        self, difficulty: str, game_version: str | None, save_replay: bool, package: str
    ) -> None:
        try:
            # SMAC goes first: importing it marks pysc2's flags as parsed.
            self._package: Any = importlib.import_module(f"{package}.env")
            self._maps = importlib.import_module(f"{package}.env.starcraft2.maps").smac_maps
        except Exception as error:
            raise RefusedError(_explain_import(error)) from error
        from pysc2 import run_configs

        try:
            _launch_only_once(type(run_configs.get(version=game_version)))
        except ValueError as error:
            raise RefusedError(
                f"env_args.game_version names a game that is not installed: {error}"
            ) from error
        self._options = {"difficulty": difficulty, "game_version": game_version}
        self._save_replay = save_replay
        self._registered: list[type] = []  # pysc2 forgets a map whose class is collected
        self._env: Any = None
        self._name, self._max_reward = "", 0
        self._distributions: list[Any] = []  # of SMACv2's armies and starts
        self._playing = self._records = False

    def begin(
        self,
        name: str,
        parameters: dict[str, Any],
        seed: int,
        spawn_seconds: float,
        records: bool = True,
    ) -> dict[str, Any]:
        """Start an episode. `seed` is used only if the map has to be loaded."""
        # A reset before any episode has ended would inflate SMAC's reward normaliser.
        if self._env is None or self._playing or self._name != name:
            self.leave_map()
            self._name = name
            self._env, self._max_reward = self._build(name, parameters, seed, spawn_seconds), 0
        env, self._records = self._env, records
        drawn = {
            key: value for each in self._distributions for key, value in each.generate().items()
        }
        env.reset(*[drawn] if drawn else [])
        # So would units that appear late: SMAC adds up the enemies again while it waits for them.
        # Like SMACv2 itself, keep the normaliser of the first army for the episodes that follow.
        strength = sum(unit.health_max + unit.shield_max for unit in env.enemies.values())
        full = env.n_enemies * env.reward_death_value + env.reward_win + strength
        env.max_reward = self._max_reward = self._max_reward or full
        self._playing = True
        return self._view()

    def step(self, actions: list[int]) -> dict[str, Any]:
        """Play one step of the running episode."""
        env = self._env
        reward, done, info = env.step(actions)
        self._playing = not done
        return self._view() | {"reward": reward, "done": done, "won": info["battle_won"]}

    def leave_map(self) -> None:
        """Save the replay, if asked, in the temporary folder. The next episode starts a new one."""
        env, self._env = self._env, None
        if env is not None and self._save_replay and self._records:
            env.save_replay()

    def _view(self) -> dict[str, Any]:
        env = self._env
        shown = env.get_obs(), env.get_state(), env.get_avail_actions()
        return dict(zip(("obs", "state", "avail_actions"), shown, strict=True))

    def _build(self, name: str, parameters: dict[str, Any], seed: int, spawn_seconds: float) -> Any:
        registry = self._maps.get_smac_map_registry()
        options = parameters.pop("options", {})
        if (
            name not in registry and not options
        ):  # a second class of one name would break the lookup of every map
            registry[name] = parameters
            self._registered.append(type(name, (self._maps.SMACMap,), {"filename": name}))

        class Strict(self._package.StarCraft2Env):  # type: ignore[misc, name-defined]
            def full_restart(self) -> NoReturn:
                """SMAC would relaunch the game and report the episode as a defeat."""
                raise GameError(f"the game was lost ({sys.exception()})")

            def init_units(self, *teams: Any, **drawn: Any) -> None:
                """SMAC would wait for ever for the registered number of units."""
                signal.signal(signal.SIGALRM, self._miscounted)
                signal.setitimer(signal.ITIMER_REAL, spawn_seconds)
                try:
                    super().init_units(*teams, **drawn)
                finally:
                    signal.setitimer(signal.ITIMER_REAL, 0)

            def _miscounted(self, *_: object) -> NoReturn:
                raise GameError(
                    f"{name}.SC2Map did not show {self.n_agents} allies and {self.n_enemies} "
                    f"enemies within {spawn_seconds:g} s"
                )

        options = {"map_name": name, "seed": seed, "replay_dir": tempfile.gettempdir(), **options}
        if "capability_config" in options:
            self._distributions = _seeded_distributions(self._package, options)
        env = Strict(**options, **self._options)
        env.episode_limit = parameters["limit"]
        return env


def _seeded_distributions(package: Any, options: dict[str, Any]) -> list[Any]:
    """SMACv2's wrapper builds them, and seeds none. Its own reset would hide a failure."""
    from numpy.random import default_rng

    wrapper = package.StarCraftCapabilityEnvWrapper(**options)
    distributions = list(wrapper.env_key_to_distribution_map.values())
    random.seed(options["seed"])
    generator, waiting = default_rng(options["seed"]), distributions.copy()
    while waiting:
        each = waiting.pop()
        each.rng = generator
        waiting += [part for part in vars(each).values() if hasattr(part, "generate")]
    return distributions


def _launch_only_once(platform: Any) -> None:
    """Make pysc2 hand out the running game where it would launch another.

    SMAC then asks that process for a new match, which is how pysc2 itself changes maps. pysc2
    picks, among the subclasses of its run configuration, the one of highest priority.
    """

    class Reusing(platform):  # type: ignore[misc]
        process: Any = None

        @classmethod
        def priority(cls) -> int:
            return int(platform.priority()) + 1

        def start(self, **options: Any) -> Any:
            if Reusing.process is None:
                Reusing.process = super().start(**options)
            return Reusing.process

    _KEPT_ALIVE.append(Reusing)


_KEPT_ALIVE: list[type] = []  # a class knows its subclasses only by weak references


def _explain_import(error: Exception) -> str:
    text = str(error).strip()
    cause = f"{type(error).__name__}: {text.splitlines()[0] if text else ''}"
    if any(word in text.lower() for word in ("protobuf", "descriptor", "google")):
        return f"SMAC cannot load with this protobuf ({cause}); run: pip install protobuf==3.20.3"
    return f"SMAC cannot be imported ({cause}); run install_sc2.sh to install it again"


def _wait_for_game_and_exit(*_: object) -> NoReturn:
    """SIGTERM goes to the whole process group; staying until the game is gone leaves no zombie."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def main() -> None:
    """Answer each (command, arguments) with ("ok" | "refused" | "failed", content)."""
    connection = Connection(int(sys.argv[1]))
    search_path, options = connection.recv()
    sys.path[:] = search_path
    signal.signal(signal.SIGTERM, _wait_for_game_and_exit)
    hosted = None
    while True:
        command, arguments = connection.recv()
        try:
            hosted = hosted or HostedGame(**options)
            reply = "ok", None if command == "check" else getattr(hosted, command)(*arguments)
        except RefusedError as error:
            reply = "refused", str(error)
        except GameError as error:
            reply = "failed", str(error)
        except Exception as error:
            reply = "failed", f"{type(error).__name__}: {error}"
        connection.send(reply)


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        main()
