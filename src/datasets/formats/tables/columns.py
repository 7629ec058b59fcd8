"""Giving every column of a table its role, from the header alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from sd_cql.datasets.formats.foreign.names import (
    IGNORE,
    USUAL_NAMES,
    Chosen,
    assigned,
    listed,
    normal,
    only,
)
from sd_cql.datasets.formats.tables.cells import Kind
from sd_cql.datasets.formats.tables.files import TableFile, open_table
from sd_cql.utils.errors import InputError


def _ids(*nouns: str) -> tuple[str, ...]:
    endings = ("", "_id", "_index", "_idx", "_number", "_no", "_name")
    return tuple(noun + ending for noun in nouns for ending in endings)


_SINGLE: Mapping[str, Sequence[str]] = {
    **USUAL_NAMES,
    "episode": (*USUAL_NAMES["episode"], *_ids("episode", "ep", "game", "match", "trajectory")),
    "step": (*_ids("step", "timestep", "time_step", "tick", "frame", "turn"), "t", "steps"),
    "agent": _ids("agent", "player", "robot", "unit"),
    "actions": (*USUAL_NAMES["actions"], *_ids("action")),
    "alive": (*USUAL_NAMES["alive"], "present"),
    "entity": (*_ids("entity", "object", "item", "target", "landmark", "enemy"), "id", "name"),
    "target": ("target_id", "target_entity", "action_target"),
}
_SEVERAL: Mapping[str, Sequence[str]] = {
    "obs": ("features", "observations", "observation"),
    "private": (),
    "categories": (),
    "position": (),
    "state": ("states",),
    "avail_actions": ("masks", "mask", "action_mask"),
}
ROLES = {**_SINGLE, **_SEVERAL}
FLAGS = ("terminated", "truncated", "done")
_OF_AGENTS = ("episode", "step", "agent", "actions", "reward"), (*FLAGS, "alive")
_OF_ENTITIES = ("episode", "entity"), ("step", "alive")
_KINDS: Mapping[str, Kind] = {
    "agent": "ids",
    "entity": "ids",
    "target": "ids",
    "actions": "labels",
    "step": "exact",
}
_KNOWN = {name for role, names in _SINGLE.items() for name in (role, *names)}
MASK = re.compile(r"(avail|available|legal|action_mask)(_actions?)?_(.+)")
_AXIS = re.compile(
    r"((pos|position|loc|location)_)?([xyz]|row|col|column|lat|latitude|lon|lng|longitude|pos|"
    r"position|location)(_(pos|position|coord|[mck]?m|px|deg|[012]))?"
)
_ROW_NUMBERS = re.compile(r"column 1|Unnamed: \d+|__index_level_\d+__")  # as pandas writes them
# What such a column holds is usually not known to an agent when it acts.
_HINDSIGHT = re.compile(
    r"(?!(prev|previous|last)_)(.*_)?(next|rew(ard)?s?|returns?|rtg|actions?|advantages?|logp|"
    r"log_probs?|probs?|q_values?|won|win|winner|success|outcome|result|final|seed|timestamp|"
    r"date|datetime|policy|episode|terminated|truncated)(_.*)?|index|id|row|row_id|run|run_id|score|value|(wall_|unix_)?time"
)
_ENTITY_HINDSIGHT = re.compile(r"(.*_)?(next|timestamp|date|datetime)(_.*)?|index")


@dataclass(frozen=True)
class Columns:
    """The columns of one table, by role."""

    file: TableFile
    single: dict[str, str]
    episode: list[str]  # together they name an episode
    features: list[str]
    private: list[str]  # those of the features that other agents do not see
    categories: list[str]  # those that are labels even if they look like numbers
    position: list[str]  # those that are coordinates
    state: list[str]
    masks: list[str]
    following: dict[str, str]  # from a feature to the column of its next value
    confirmed: list[str]  # the features and masks that the user named
    left_out: list[str]

    @property
    def kinds(self) -> dict[str, Kind]:
        kinds: dict[str, Kind] = dict.fromkeys((*self.features, *self.state), "either")
        kinds |= dict.fromkeys((*self.masks, *self.following.values()), "numbers")
        kinds |= dict.fromkeys(self.categories, "labels")
        kinds |= dict.fromkeys(self.episode, "ids")
        for role, name in self.single.items():
            kinds[name] = _KINDS.get(role, "numbers")
        return kinds


def find_columns(path: Path, entities: Path | None, chosen: Chosen) -> list[Columns]:
    """Those of the agents' table, and of any table of other entities. `chosen` is for both."""
    known = _KNOWN | {normal(name) for names in chosen.values() for name in names}
    files = [
        open_table(each, lambda names: len(known & set(map(normal, names))))
        for each in filter(None, (path, entities))
    ]
    where = " with ".join(str(each.path) for each in files)
    named = assigned(where, list(dict.fromkeys(n for each in files for n in each.names)), chosen)
    exact = {normal(name) for names in chosen.values() for name in names}
    required, optional = _OF_AGENTS
    roles = [(required, (*optional, *["target"] * bool(entities))), _OF_ENTITIES]
    if not entities and (stray := named.keys() & {"entity", "target"}):
        raise InputError(f"--map {min(stray)} needs a table of entities; add --entities FILE")
    return [_columns(file, *own, named, exact) for file, own in zip(files, roles, strict=False)]


def _columns(
    file: TableFile,
    required: Sequence[str],
    optional: Sequence[str],
    named: Mapping[str, list[str]],
    exact: set[str],
) -> Columns:
    """A pattern in `named`, unlike an `exact` name, does not take a column from its usual role."""
    path, of_agents = file.path, "agent" in required
    given = {role: [e for e in file.names if e in named.get(role, ())] for role in (*ROLES, IGNORE)}
    claimed = {e for role in (*required, *optional) for e in given[role]}
    claimed |= {e for role in (*_SEVERAL, IGNORE) for e in given[role] if normal(e) in exact}
    found = {}
    for role in (*required, *optional):
        usual = [e for e in file.names if normal(e) in (role, *_SINGLE[role]) and e not in claimed]
        if names := given[role] or usual:
            found[role] = names if given[role] and role == "episode" else [only(path, role, names)]
    rest = [name for name in file.names if not any(name in each for each in found.values())]
    if missing := [role for role in required if role not in found]:
        raise InputError(
            f"{path} has no column for {', '.join(missing)} among {listed(file.names)}; name "
            f"{'it' if len(missing) == 1 else 'them'} with --map "
            + ",".join(f"{role}=NAME" for role in missing)
        )
    confirmed = [e for e in rest if any(e in given[r] for r in ("obs", "private", "categories"))]
    spoken_for = {*confirmed, *given["state"], *given["avail_actions"]}
    claimed |= {e for e in rest if any(MASK.match(p) and fnmatchcase(normal(e), p) for p in exact)}
    left_out = [
        name
        for name in rest
        if (name in given[IGNORE] and (name in claimed or not MASK.match(normal(name))))
        or (_ROW_NUMBERS.fullmatch(name) and name not in spoken_for)
    ]
    rest = [name for name in rest if name not in left_out]
    free = [e for e in rest if e not in spoken_for or (e in confirmed and e not in claimed)]
    masks, state, following = [], [], {}
    if of_agents:
        masks = [
            e for e in rest if e in given["avail_actions"] or (e in free and MASK.match(normal(e)))
        ]
        following = _following([e for e in rest if e not in masks], free)
        rest = [name for name in rest if name not in (*masks, *following.values())]
        state = [e for e in rest if e in free and normal(e).startswith("state_")]
        state = [e for e in rest if e in given["state"] or (e in state and state != rest)]
    features = [name for name in rest if name not in state]
    hindsight = _HINDSIGHT if of_agents else _ENTITY_HINDSIGHT
    doubtful = [e for e in features if e in free and hindsight.fullmatch(normal(e))]
    if {"col", "column"} & set(map(normal, features)):  # then "row" is a coordinate
        doubtful = [e for e in doubtful if normal(e) != "row"]
    if doubtful:
        both = ",".join(doubtful)
        raise InputError(
            f"{path}: an agent may not have known {listed(doubtful)} when it acted; leave such "
            f"columns out with --map ignore={both}, or keep them with --map obs={both}"
        )
    episode = found.pop("episode")
    return Columns(
        file,
        {role: names[0] for role, names in found.items()},
        episode,
        features,
        [name for name in features if name in given["private"]],
        [name for name in (*features, *state) if name in given["categories"]],
        [
            e
            for e in features
            if (e in given["position"] if "position" in named else _AXIS.fullmatch(normal(e)))
        ],
        state,
        masks,
        following,
        [name for name in confirmed if name in claimed] + given["avail_actions"],
        left_out,
    )


def _following(names: Sequence[str], free: Sequence[str]) -> dict[str, str]:
    """Pairs such as x and next_x."""
    by_normal = {normal(name): name for name in free}
    return {
        name: by_normal[form]
        for name in names
        for form in (f"next_{normal(name)}", f"{normal(name)}_next")
        if form in by_normal
    }
