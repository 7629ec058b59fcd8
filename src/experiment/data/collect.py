"""Choosing who plays each quality of a new dataset, and having them play it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sd_cql.config.loader import MAP_KEY
from sd_cql.config.values import Share, convert
from sd_cql.envs.base import Engine, Task
from sd_cql.envs.custom.suite import CustomSuite, registered_task
from sd_cql.envs.lookup import find_task, tasks_of
from sd_cql.envs.suite import suite_of
from sd_cql.experiment.data.generate import play_dataset
from sd_cql.experiment.data.output import Collection
from sd_cql.experiment.data.own_policy import own_policy
from sd_cql.experiment.data.run_policies import as_behaviour, first_to_reach, leading_up_to
from sd_cql.experiment.launch import opened_engine, run_experiment
from sd_cql.experiment.settings.configure import configure
from sd_cql.runs.checkpoints import Checkpoint, all_checkpoints
from sd_cql.runs.directory import kept_replay
from sd_cql.utils.console import say
from sd_cql.utils.cores import thread_count
from sd_cql.utils.errors import InputError, no_effect
from sd_cql.utils.machine import tuned_machine
from sd_cql.utils.text import choose, spelling

_OF_A_RUN = ("expert", "medium", "medium-replay")
_MEDIUM_WINRATE = 0.5
_TEST_EPISODES = 64  # to judge a checkpoint by


class Request(NamedTuple):
    task: str
    qualities: Sequence[str]  # empty: all
    episodes: int
    root: Path
    name: str
    train: str | None  # an online algorithm
    checkpoint: Path | None
    scripted: bool
    medium_winrate: float | None
    policy: str | None = None  # a user's function, as MODULE:NAME


def collect(request: Request, settings: Mapping[str, Any]) -> None:
    own = own_policy(request.policy) if request.policy else None  # its module may register tasks
    found = registered_task(request.task) or find_task(request.task)
    path = request.checkpoint
    checkpoints = all_checkpoints(path, "--checkpoint", request.task) if path else []
    checkpoints = [each for each in checkpoints if each.step > 0] or checkpoints[-1:]
    qualities = _own_quality(request) if own else _qualities(request, found, len(checkpoints))
    winrate = _MEDIUM_WINRATE if request.medium_winrate is None else request.medium_winrate
    _check_settings(request, settings)
    settings = {"seed": 0, **settings, **_choosing(found, request)}
    if not request.train:
        settings["offline_data_quality"] = found.suite.qualities[0] if own else qualities[0]
    else:
        winrate = convert("medium_winrate", settings.get("medium_winrate", winrate), Share)
        if not configure(
            request.train, None, settings | {"offline_data_quality": qualities[0]}
        ).online:
            raise InputError(
                f"--train needs an online algorithm, not {request.train}; add runner=online"
            )
        settings["save_model"] = True
        if qualities != ["expert"]:
            settings |= {"medium_winrate": winrate, "stop_at_medium": "expert" not in qualities}
            settings["offline_data_size"] = request.episodes
    config = configure(request.train, None, settings)
    (task,) = tasks_of(config, "train_tasks")
    collection = Collection(
        task, qualities, request.episodes, config.seed, request.root, request.name, say
    )
    collection.check()
    behaviour = own or suite_of(task).behaviour(task, scripted=request.scripted)
    if request.train:
        checkpoints = all_checkpoints(run_experiment(config)[0])
    if checkpoints:
        _check_plays(checkpoints[0], task)
    elif behaviour is None:
        raise InputError(f"{task.name} has no scripted team; add --policy, --train or --checkpoint")

    with opened_engine(config) as engine, tuned_machine(thread_count(config.threads)):
        for line in () if request.train else config.warnings:
            say(line)
        say(f"Collecting in {engine.description} (engine={engine.name})")
        if caveat := suite_of(task).score_caveat(task.name, engine.name, engine.simulator_version):
            say(f"{task.name}: {caveat}")
        if behaviour and not checkpoints:
            for quality in qualities:
                collection.play(quality, behaviour, engine)
            return
        chosen = len(checkpoints) == 1 and not request.train  # by the user
        from_run = request.train or not (chosen or request.medium_winrate is not None)
        replay = kept_replay(checkpoints[0].folder.parents[1]) if from_run else None
        _from_checkpoints(collection, engine, checkpoints, replay, 0 if chosen else winrate)


def _check_settings(request: Request, settings: Mapping[str, Any]) -> None:
    """Of the settings that the command's own arguments decide."""
    for key in (MAP_KEY, "map_name", "task_set", "train_tasks"):
        if key in settings and str(settings[key]).lower() != request.task.lower():
            raise InputError(f"{key}={settings[key]} contradicts the map {request.task}; keep one")
    if "medium_winrate" in settings and request.medium_winrate is not None:
        raise InputError("medium_winrate and --medium-winrate are one setting; keep one")
    deciders = {
        "offline_data_size": "--episodes decides it",
        "stop_at_medium": "--quality decides it",
        "save_model": "collect needs the checkpoints",
    }
    for key in deciders.keys() & settings.keys():
        say(f"Warning: {no_effect([key], deciders[key])}")


def _choosing(task: Task, request: Request) -> dict[str, Any]:
    """The settings that choose this task."""
    if not isinstance(task.suite, CustomSuite):
        return {MAP_KEY: request.task}
    names = {"task_set": task.suite.task_set, "train_tasks": task.name, "test_tasks": task.name}
    return names | ({} if request.train else {"offline_data_folder": request.root})


def _own_quality(request: Request) -> list[str]:
    names = [spelling(each) for each in request.qualities] or ["logged"]
    if len(names) > 1 or not re.fullmatch(r"\w[\w-]*", names[0]) or names == ["medium-expert"]:
        raise InputError("--policy plays one quality; give --quality one word, such as expert")
    return names


def _qualities(request: Request, task: Task, n_checkpoints: int) -> list[str]:
    known = [each for each in task.suite.qualities if each != "medium-expert"]
    if request.train or n_checkpoints:
        known = [each for each in _OF_A_RUN if each in known]
    names = list(dict.fromkeys(choose("quality", name, known) for name in request.qualities))
    if n_checkpoints == 1 and (len(names) > 1 or "medium-replay" in names):
        raise InputError(
            "one checkpoint plays either expert or medium data; "
            "name one of them with --quality, or give a run with several checkpoints"
        )
    return names or known[: 1 if n_checkpoints == 1 else None]


def _check_plays(checkpoint: Checkpoint, task: Task) -> None:
    if checkpoint.family != task.layout.family or checkpoint.agent().layout not in (
        None,
        task.layout,
    ):
        sources = ", ".join(checkpoint.settings["train_tasks"])
        raise InputError(
            f"{checkpoint.folder} was trained on {sources} and cannot play {task.name}; "
            "choose another map or checkpoint"
        )


def _from_checkpoints(
    collection: Collection,
    engine: Engine,
    checkpoints: Sequence[Checkpoint],
    replay: Path | None,
    winrate: float,
) -> None:
    """The expert comes first, so that it is kept even if no checkpoint reaches `winrate`."""

    def win_rate(checkpoint: Checkpoint) -> float:
        team, task = as_behaviour("medium", [checkpoint]), collection.task
        return play_dataset(team, engine, task, "medium", _TEST_EPISODES, checkpoint.step)[1] or 0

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
