"""The overcooked-ai package, which holds both the game and the recordings."""

import importlib.util
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from sd_cql.envs.overcooked.kitchen import FULL_POT
from sd_cql.envs.overcooked.tasks import TASKS
from sd_cql.utils.errors import InputError

INSTALL = "pip install --no-deps overcooked-ai==1.1.0"
_NAME = "overcooked_ai_py"


def recordings_folder() -> Path:
    return Path(str(_spec().origin)).parent / "data" / "human_data"


def open_game(task: str) -> Any:
    """The package's OvercookedGridworld, under the rules that the people played by.

    In 2019 a pot started by itself at the third onion, and never before. The package has since
    made starting it an action.
    """

    class Game(_rules().OvercookedGridworld):  # type: ignore[misc]
        def soup_to_be_cooked_at_location(self, state: Any, position: Any) -> bool:
            return False

        def step_environment_effects(self, state: Any) -> None:
            for each in state.objects.values():
                if each.name == "soup" and each.is_idle and len(each.ingredients) == FULL_POT:
                    each.begin_cooking()
            super().step_environment_effects(state)

    origin = TASKS[task]
    game = Game.from_layout_name(origin.layout)
    starts = origin.starts or game.start_player_positions
    return Game(game.terrain_mtx, starts, start_all_orders=game.start_all_orders)


def _spec() -> ModuleSpec:
    spec = importlib.util.find_spec(_NAME)
    folder = Path(spec.origin).parent if spec and spec.origin else None
    if not (spec and folder and (folder / "data" / "human_data").is_dir()):
        raise InputError(
            f"Overcooked and its recorded games are in their makers' package; run: {INSTALL}"
        )
    return spec


@cache
def _rules() -> Any:
    """Skips the package's `__init__`, which only registers with gym and would need it installed."""
    spec, before = _spec(), set(sys.modules)
    sys.modules.setdefault(_NAME, importlib.util.module_from_spec(spec))
    try:
        return importlib.import_module(f"{_NAME}.mdp.overcooked_mdp")
    finally:  # so that the caller's own import of it stays whole
        for name in sys.modules.keys() - before:
            if name.partition(".")[0] == _NAME:
                del sys.modules[name]
