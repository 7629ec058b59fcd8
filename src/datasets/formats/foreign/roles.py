"""Giving every array of a log its role, or refusing the log."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from sd_cql.datasets.formats.foreign.containers import Log
from sd_cql.datasets.formats.foreign.names import (
    IGNORE,
    USUAL_NAMES,
    Chosen,
    assigned,
    listed,
    normal,
    only,
)
from sd_cql.utils.errors import InputError, suggest

_SEEN = {
    "obs": ("observations", "observation", "agents_view", "o"),
    "state": ("states", "global_state", "s"),
    "avail_actions": (
        *("available_actions", "legals", "legal_actions", "legal_action_mask", "action_mask"),
        "action_masks",
    ),
}
_LETTERS = {"actions": ("a",), "reward": ("r",), "done": ("d",)}
ROLES: Mapping[str, Sequence[str]] = {
    **_SEEN,
    **{role: (*names, *_LETTERS.get(role, ())) for role, names in USUAL_NAMES.items()},
    **{
        f"next_{role}": (
            *(f"{prefix}_{name}" for prefix in ("next", "new") for name in (role, *names)),
            *(f"{name}_next" for name in (role, *names)),
        )
        for role, names in _SEEN.items()
    },
    "first": ("is_first", "episode_start", "episode_starts"),
    "lengths": ("path_lengths", "episode_lengths"),
    "filled": (),
}
FLAGS = ("terminated", "truncated", "done")
BOUNDS = ("lengths", "episode", "first")
_BY_NAME = {name: role for role, names in ROLES.items() for name in (role, *names)}
# A format that has the first array writes the others too, and does not train on them.
_UNUSED_IN_FORMAT = {"filled": ("actions_onehot", "probs"), "path_lengths": ("discounts",)}


def find_roles(path: Path, log: Log, chosen: Chosen) -> tuple[dict[str, str], list[str]]:
    """The name of the array in each role, and the names of those that are left out."""
    named = assigned(path, log, chosen)
    left_out = named.pop(IGNORE, [])
    taken = {*left_out, *(name for names in named.values() for name in names)}
    unused = {e for mark, names in _UNUSED_IN_FORMAT.items() if mark in log for e in names}
    usual, unknown = defaultdict(list), []
    for name in (each for each in log if each not in taken):
        if name in unused:
            left_out.append(name)
        elif role := _usual_role(name):
            usual[role].append(name)
        else:
            unknown.append(name)
    found = {
        role: only(path, role, [*named.get(role, ()), *usual[role]])
        for role in ROLES
        if role in named or role in usual
    }
    missing = [role for role in ("obs", "actions", "reward") if role not in found]
    missing += [] if found.keys() & {*FLAGS, *BOUNDS} else ["done"]
    if unknown:
        raise _unknown(path, unknown, missing, [role for role in ROLES if role not in found])
    if missing:
        raise InputError(
            f"{path} has no array '{missing[0]}' (or {', '.join(ROLES[missing[0]])}); add it, or "
            f"name it with --map {missing[0]}=NAME"
        )
    for name in found.values():
        if not log[name].is_numeric or not log[name].shape:
            raise InputError(f"{path}: '{name}' is not an array of numbers; save it as one")
    return found, left_out


def _usual_role(name: str) -> str | None:
    """By the last part of its name. In a group that is called next, it is the next step's."""
    *groups, leaf = re.split(r"[/.]", normal(name))
    role = _BY_NAME.get(leaf)
    if role in _SEEN and any(re.search(r"(^|_)(next|new)($|_)", each) for each in groups):
        return f"next_{role}"
    return role


def _unknown(path: Path, names: list[str], missing: list[str], free: list[str]) -> InputError:
    guesses = [f"{role}=NAME" for role in missing] or [f"ROLE={names[0]}"]
    near = suggest(normal(names[0]).rpartition("/")[2], free, f"ROLE is one of {', '.join(free)}")
    return InputError(
        f"{path} has {listed(names)}, whose role is unknown; name it with --map "
        f"{','.join(guesses)}{'' if missing else f' ({near})'}, or leave it out with --map "
        f"{IGNORE}={','.join(names)}"
    )
