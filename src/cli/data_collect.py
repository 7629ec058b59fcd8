"""ODIS's `--data_collect`, as the `collect --train` that it stands for."""

import time
from pathlib import Path
from typing import Any

from sd_cql.cli.arguments import Arguments
from sd_cql.config.loader import MAP_KEY, flattened
from sd_cql.config.values import Count, Share, convert
from sd_cql.config.yaml_files import foreign_names, read_named
from sd_cql.utils.console import say
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import choose


def run(arguments: Arguments) -> int:
    if not (arguments.algorithm and arguments.environment):
        raise InputError("--data_collect needs --config and --env-config; or see collect --help")
    settings = _environment(arguments.environment) | arguments.overrides

    def take(key: str, kind: Any, default: object = None) -> Any:
        return convert(key, settings.pop(key, default), kind)

    task = take("map_name", str, settings.pop(MAP_KEY, None))
    task = convert(MAP_KEY, arguments.overrides.get(MAP_KEY, task), str)
    qualities = [take("offline_data_quality", str, "expert")]
    if take("save_replay_buffer", bool, False):
        if qualities == ["expert"]:
            say("Warning: save_replay_buffer has no effect: only a medium team's buffer is kept")
        else:
            qualities.append("medium-replay")
    winrate = take("stop_winrate", Share | None) or None
    count, root = (
        take("num_episodes_collected", Count, 2000),
        take("offline_data_folder", Path, "dataset"),
    )
    from sd_cql.experiment.data.collect import Request, collect  # imports torch

    name = time.strftime("%Y-%m-%d_%H-%M-%S")
    player = arguments.algorithm, None, False, winrate
    collect(Request(task, qualities, count, root, name, *player), settings)
    return 0


def _environment(name: str) -> dict[str, Any]:
    if Path(name).suffix:
        return flattened(read_named("--env-config", "envs", name)[1])
    known = foreign_names()["collecting"]
    return dict(known[choose("--env-config", name, known)])
