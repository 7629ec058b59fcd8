"""Choosing the validation episodes, so that no run before this one has trained on them either."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sd_cql.components.episodes import Episodes
from sd_cql.datasets.buffers.split import Seen, episode_ids, held_out_ids
from sd_cql.envs.base import Task
from sd_cql.envs.lookup import role_of
from sd_cql.runners.source_data import SourceData
from sd_cql.runs.checkpoints import Checkpoint
from sd_cql.runs.migrations.checkpoint import trained_on_by_number
from sd_cql.utils.errors import InputError


class Split(NamedTuple):
    training: dict[Task, Episodes]
    held_out: dict[Task, Episodes]
    seen: Seen  # once this run has trained


def split_sources(
    sources: Sequence[SourceData],
    share: float,
    origin: Checkpoint | None,
    resumed: bool,
    say: Callable[[str], None],
) -> Split:
    """`origin` is the checkpoint that the run starts from; if `resumed`, its own."""
    ids = {each.task: episode_ids(each.episodes) for each in sources}
    seen = _seen_by(origin, sources, ids, resumed) if origin else Seen()
    if not share:
        seen = seen.with_episodes([each for task in ids.values() for each in task])
        return Split({each.task: each.episodes for each in sources}, {}, seen)
    chosen = _choose(ids, share)
    if origin:
        chosen = _unseen(chosen, ids, seen, origin, share, _repeats(origin, sources, share))
    training, held_out = {}, {}
    for source in sources:
        task, mask = source.task, np.isin(ids[source.task], [*chosen])
        training[task] = source.episodes.select(np.flatnonzero(~mask))
        seen = seen.with_episodes([each for each in ids[task] if each not in chosen])
        if mask.any():
            held_out[task] = source.episodes.select(np.flatnonzero(mask))
        else:
            say(f"{task.name} has too few distinct episodes to hold any out; all are trained on")
    return Split(training, held_out, seen)


def _choose(ids: Mapping[Task, list[str]], share: float) -> set[str]:
    """The episodes to hold out. Two tasks may have some in common."""
    chosen = set().union(*(held_out_ids(each, share) for each in ids.values()))
    for each in ids.values():
        if chosen.issuperset(each):
            chosen -= {*each}
    if chosen:
        return chosen
    task, own = max(ids.items(), key=lambda each: len(each[1]))
    described = f"the {len(own):,} episodes of {task.name}"
    if len(own) > 1 and len({*own}) == 1:
        raise InputError(f"{described} are all the same; set validation_share=0")
    raise InputError(
        f"validation_share={share} of {described} leaves none to "
        + (
            "train on; lower it"
            if round(share * len(own))
            else "hold out; raise it, or set it to 0"
        )
    )


def _has_same_data(origin: Checkpoint, source: SourceData) -> bool:
    return bool(origin.data.get(source.task.name, {}).get("fingerprint") == source.fingerprint)


def _repeats(origin: Checkpoint, sources: Sequence[SourceData], share: float) -> bool:
    """Whether this run has the data and the share of the checkpoint's."""
    same_data = all(_has_same_data(origin, each) for each in sources)
    return same_data and origin.settings["validation_share"] == share


def _seen_by(
    origin: Checkpoint, sources: Sequence[SourceData], ids: Mapping[Task, list[str]], resumed: bool
) -> Seen:
    """For a checkpoint without a list of its episodes, as much as its settings tell."""
    if seen := origin.seen():
        return seen
    settings, known = origin.settings, {}
    for source in (
        each for each in sources if origin.split_by_number and _has_same_data(origin, each)
    ):
        numbers = trained_on_by_number(len(source.episodes), settings["validation_share"])
        known[source.task.name] = [ids[source.task][each] for each in numbers]
    unknown = {*origin.data} - {*known}
    if settings["init_from"] or settings.get("earlier_tasks"):
        unknown |= {*origin.trained_on} - ({*known} if resumed else set())
    return Seen(unknown=sorted(unknown)).with_episodes([e for each in known.values() for e in each])


def _unseen(
    chosen: set[str],
    ids: Mapping[Task, list[str]],
    seen: Seen,
    origin: Checkpoint,
    share: float,
    repeats: bool,
) -> set[str]:
    """The episodes to hold out after `origin`: those that it held out, or else `chosen`."""
    trained = {*seen.episodes}
    unknown = [task for task in ids if role_of(task, seen.unknown) == "source"]
    if repeats and not unknown and (earlier := set().union(*ids.values()) - trained):
        return earlier
    for task, own in ids.items():
        held_out = [each for each in own if each in chosen]
        if count := sum(each in trained for each in held_out):
            raise InputError(
                f"{origin.folder} was trained on {count:,} of the {len(held_out):,} episodes of "
                f"{task.name} that would now be held out; set validation_share=0, or train afresh "
                f"with validation_share={share} from the first run on"
            )
        if task in unknown:
            raise InputError(
                f"{origin.folder} does not record which episodes of {task.name} it was trained on, "
                "so none can be held out; set validation_share=0, or train afresh"
            )
    return chosen
