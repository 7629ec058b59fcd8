"""`sd-cql collect`: expert, medium and medium-replay datasets of one map, in ODIS's format."""

import argparse
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sd_cql.cli.arguments import parse_arguments
from sd_cql.cli.experiment import configure, open_engine, run_experiment
from sd_cql.cli.outputs import user_path
from sd_cql.cli.parser import CommandParser
from sd_cql.components.cores import thread_count
from sd_cql.components.errors import InputError
from sd_cql.config.checks import tasks_of
from sd_cql.config.schema import Config
from sd_cql.config.values import Count, Names, Share, choose, convert
from sd_cql.datasets.scripts import default_behaviour, find_script
from sd_cql.envs.base import Task
from sd_cql.envs.engines import Engine
from sd_cql.envs.four_rooms.tasks import SUITE as ROOMS
from sd_cql.envs.registry import suite_of
from sd_cql.runners.checkpoints import Checkpoint, all_checkpoints
from sd_cql.runners.interrupts import signals_raise
from sd_cql.runners.run_teams import as_behaviour, first_to_reach, kept_replay, leading_up_to

if TYPE_CHECKING:
    from sd_cql.runners.collection import Collection

QUALITIES = ("expert", "medium", "medium-replay")
_MEDIUM_WINRATE = 0.5
_TEST_EPISODES = 64  # to judge a checkpoint by
# The settings that matter when nothing is trained, besides those of env_args.
_PLAY_SETTINGS = ("seed", "engine", "threads", "game_processes")
_DESCRIPTION = """\
Write datasets of one map to OUT/MAP/QUALITY/NAME/, in ODIS's format, each with a card.
Unless told otherwise, the shipped QMIX team plays, or the script on a map that has none."""
_EXAMPLES = """\
examples:
  sd-cql collect 5m_vs_6m
  sd-cql collect 8m --train qmix_cpu with t_max=500000 engine=builtin seed=1
  sd-cql collect 8m --checkpoint results/sacred/1 --quality expert,medium
  sd-cql collect 3m --script --episodes 500 --out my-data"""


def run(words: Sequence[str]) -> int:
    arguments, settings = _parse(words)
    count = convert("--episodes", arguments.episodes, Count)
    winrate = convert("--medium-winrate", arguments.medium_winrate or _MEDIUM_WINRATE, Share)
    checkpoints = _checkpoints(arguments.checkpoint) if arguments.checkpoint else []
    if suite_of(arguments.map) == ROOMS:
        raise InputError("the four rooms generate their own data; give a battle map or a cn-N task")
    qualities = _qualities(arguments.quality, len(checkpoints) == 1)
    settings = {"seed": 0, **settings, "env_args.map_name": arguments.map}
    if arguments.train:
        settings |= {"save_model": True, "offline_data_size": count}
        if qualities != ["expert"]:
            settings |= {"medium_winrate": winrate, "stop_at_medium": "expert" not in qualities}
    config = _configure(arguments.train, settings)
    (task,) = tasks_of(config, "train_tasks")

    from sd_cql.runners.collection import Collection  # imports h5py

    name = _name(arguments.name)
    collection = Collection(task, qualities, count, config.seed, arguments.out, name, _say)
    collection.check()
    if arguments.train:
        checkpoints = all_checkpoints(run_experiment(config)[0])
    if checkpoints:
        _check_plays(checkpoints[0], task)
        from_run = bool(arguments.train) or (len(checkpoints) > 1 and not arguments.medium_winrate)
        replay = kept_replay(checkpoints[0].folder.parents[1]) if from_run else None
        if len(checkpoints) == 1 and not arguments.train:
            winrate = 0  # the user has chosen it
        with _playing(config) as engine:
            _from_checkpoints(collection, engine, checkpoints, replay, winrate)
    else:
        behaviour = find_script(task) if arguments.script else default_behaviour(task)
        assert behaviour is not None  # every suite of the package has a script
        with _playing(config) as engine:
            for quality in qualities:
                collection.play(quality, behaviour, engine)
    return 0


def _parse(words: Sequence[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    parser = CommandParser("collect", _DESCRIPTION, _EXAMPLES)
    add, player = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("map", metavar="MAP", help="such as 5m_vs_6m or cn-3")
    player("--train", metavar="CONFIG", help="train a team first: qmix, qmix_cpu or a YAML file")
    player("--checkpoint", type=user_path, metavar="PATH", help="a run, or one of its checkpoints")
    player("--script", action="store_true", help="the scripted team")
    add("--quality", help=f"any of {','.join(QUALITIES)} (default: all)")
    add("--episodes", default="2000", metavar="N", help="of each quality (default: 2000)")
    add("--medium-winrate", metavar="RATE", help="at which a trained team is medium (default: 0.5)")
    add("--out", type=user_path, default=Path("dataset"), help="(default: dataset)")
    add("--name", help="of the new folders (default: the date and time)")
    add("--seed", help="(default: 0)")
    add("--engine", help="auto (default), sc2 or builtin")
    add("settings", nargs="*", default=[], metavar="with KEY=VALUE")
    arguments = parser.parse_intermixed_args(words)
    flags = [f"{key}={value}" for key in ("seed", "engine") if (value := getattr(arguments, key))]
    parsed = parse_arguments([*arguments.settings, *flags])
    if parsed.algorithm or parsed.environment or parsed.print_config:
        parser.error("collect takes its algorithm from --train, and its environment from MAP")
    if arguments.medium_winrate and not (arguments.train or arguments.checkpoint):
        parser.error("--medium-winrate needs --train or --checkpoint")
    for key in parsed.overrides:
        if not (arguments.train or key in _PLAY_SETTINGS or key.startswith("env_args.")):
            parser.error(f"without --train, only {', '.join(_PLAY_SETTINGS)} can be set, not {key}")
    return arguments, parsed.overrides


def _configure(algorithm: str | None, settings: Mapping[str, Any]) -> Config:
    task = {"env_args.map_name": settings["env_args.map_name"], "offline_data_quality": "expert"}
    if algorithm and not configure(algorithm, "sc2", task).online:
        raise InputError(
            f"--train needs an online algorithm, not {algorithm}; use qmix or qmix_cpu"
        )
    return configure(algorithm or "qmix", "sc2", settings)


def _qualities(typed: str | None, one_checkpoint: bool) -> list[str]:
    names = [choose("quality", name, QUALITIES) for name in convert("--quality", typed, Names)]
    if one_checkpoint and (len(names) > 1 or "medium-replay" in names):
        raise InputError(
            "one checkpoint plays either expert or medium data; "
            "name one of them with --quality, or give a run with several checkpoints"
        )
    return list(dict.fromkeys(names)) or list(QUALITIES[: 1 if one_checkpoint else None])


def _name(typed: str | None) -> str:
    if typed is None:
        return time.strftime("%Y-%m-%d_%H-%M-%S")
    if not typed or typed.startswith(".") or Path(typed).name != typed:
        raise InputError(f"--name must be a plain folder name that is not hidden, not {typed!r}")
    return typed


def _checkpoints(path: Path) -> list[Checkpoint]:
    try:
        checkpoints = all_checkpoints(path)
    except InputError as error:
        raise InputError(str(error).replace("checkpoint_path", "--checkpoint")) from None
    return [each for each in checkpoints if each.step > 0] or checkpoints[-1:]


def _check_plays(checkpoint: Checkpoint, task: Task) -> None:
    layout = checkpoint.agent_part().layout
    if checkpoint.family != task.layout.family or layout not in (None, task.layout):
        sources = ", ".join(checkpoint.settings["train_tasks"])
        raise InputError(
            f"{checkpoint.folder} was trained on {sources} and cannot play {task.name}; "
            "choose another map or checkpoint"
        )


@contextmanager
def _playing(config: Config) -> Iterator[Engine]:
    with signals_raise(), closing(open_engine(config)) as engine:
        _say(f"Collecting in {engine.description} (engine={engine.name})")
        from sd_cql.runners.machine import tuned_machine

        with tuned_machine(thread_count(config.threads)):
            yield engine


def _from_checkpoints(
    collection: "Collection",
    engine: Engine,
    checkpoints: Sequence[Checkpoint],
    replay: Path | None,
    winrate: float,
) -> None:
    """The expert comes first, so that it is kept even if no checkpoint reaches `winrate`."""
    from sd_cql.runners.generation import play_dataset

    def win_rate(checkpoint: Checkpoint) -> float:
        team, task = as_behaviour("medium", [checkpoint]), collection.task
        return play_dataset(team, engine, task, "medium", _TEST_EPISODES, checkpoint.step)[1]

    if "expert" in collection.qualities:
        collection.play("expert", as_behaviour("expert", checkpoints[-1:]), engine)
    if list(collection.qualities) == ["expert"]:
        return
    medium = next((each for each in checkpoints if replay and str(each.step) == replay.name), None)
    medium = medium or first_to_reach(checkpoints, winrate, win_rate)
    if "medium" in collection.qualities:
        collection.play("medium", as_behaviour("medium", [medium]), engine)
    if "medium-replay" in collection.qualities:
        if replay:
            collection.copy_replay(replay)
        else:
            earlier = as_behaviour("medium-replay", leading_up_to(checkpoints, medium))
            collection.play("medium-replay", earlier, engine)


def _say(message: str) -> None:
    print(message, flush=True)
