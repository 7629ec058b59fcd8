"""Which array or column plays which role: by its usual names, or as `--map` says."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from sd_cql.utils.errors import InputError, suggest

Chosen = Mapping[str, Sequence[str]]  # from a role to the names or patterns that the user gave
IGNORE = "ignore"
_MOST_NAMED = 16

# The usual names of what arrays and tables both hold.
USUAL_NAMES: Mapping[str, Sequence[str]] = {
    "actions": ("action", "act", "acts"),
    "reward": ("rewards", "rew", "rews", "team_reward"),
    "terminated": ("terminal", "terminals", "termination", "terminations", "is_terminal"),
    "truncated": (
        *("truncation", "truncations", "is_truncated", "timeout", "timeouts", "time_out"),
        *("time_outs", "timed_out", "time_limit_truncated"),
    ),
    "done": ("dones", "is_done"),
    "alive": ("is_alive", "agent_mask", "active_masks"),
    "episode": ("episodes", "episode_id", "episode_ids", "episode_index", "episode_idx", "eps_id"),
}


def normal(name: str) -> str:
    """The same for "Episode ID", "episode-id" and "episodeId"."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip())
    return re.sub(r"[\s_-]+", "_", parted).lower()


def parse_map(texts: Iterable[str], roles: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Reads `role=name,role=name,name`, where a name alone joins the role before it.

    A role may be called by any of its usual names.
    """
    known = {name: role for role, names in roles.items() for name in names}
    known |= {role: role for role in (*roles, IGNORE)}
    chosen: dict[str, list[str]] = {}
    for text in texts:
        role = None
        for item in filter(None, map(str.strip, text.split(","))):
            key, equals, name = item.partition("=")
            if equals and not (role := known.get(normal(key))):
                fix = suggest(key, [*roles, IGNORE])
                raise InputError(f"--map has the unknown role {key!r}; {fix}")
            if role is None or (equals and not name.strip()):
                raise InputError(f"--map cannot read {item!r}; write ROLE=NAME, as in actions=act")
            chosen.setdefault(role, []).append(name.strip() if equals else item)
    return chosen


def assigned(where: object, stored: Collection[str], chosen: Chosen) -> dict[str, list[str]]:
    """The stored names that the user gave to each role. A group's name stands for its members."""
    found = {
        role: list(dict.fromkeys(n for each in given for n in _matching(where, stored, each)))
        for role, given in chosen.items()
    }
    if IGNORE in found:  # so that ignore=infos leaves out the rest of a group
        used = {name for role, names in found.items() if role != IGNORE for name in names}
        found[IGNORE] = [name for name in found[IGNORE] if name not in used]
    return found


def only(where: object, role: str, names: Sequence[str]) -> str:
    """The one name that plays a role."""
    if len(names) > 1:
        raise InputError(
            f"{where} has {listed(names)}, which could each be '{role}'; choose, as in "
            f"--map {role}={names[0]},{IGNORE}={','.join(names[1:_MOST_NAMED])}"
        )
    return names[0]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(f"'{name}'" for name in names[:_MOST_NAMED]) + more


def _matching(where: object, stored: Collection[str], pattern: str) -> list[str]:
    if pattern in stored:
        return [pattern]
    wanted = normal(pattern).replace(".", "/").strip("/")
    paths = {name: normal(name).replace(".", "/") for name in stored}
    if names := [
        name
        for name, path in paths.items()
        if path == wanted or fnmatchcase(path, wanted) or fnmatchcase(path, f"{wanted}/*")
    ]:
        return names
    fix = suggest(pattern, stored, f"choose from {listed(list(stored))}")
    raise InputError(f"{where} has no {pattern!r}, which --map names; {fix}")
