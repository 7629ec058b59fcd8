"""Sacred's and ODIS's ways of writing settings, read as text and never evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sd_cql.utils.errors import InputError

_ENTRY_POINTS = ("--mto", "--baseline_run", "--data_collect")  # ODIS's
_OBSERVERS = {"-F": "--file_storage", "-m": "--mongo_db"}  # Sacred's


@dataclass
class Arguments:
    algorithm: str | None = None
    environment: str | None = None
    overrides: dict[str, str] = field(default_factory=dict)
    print_config: bool = False
    collects: bool = False


def split_observers(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The other words, and the value of each observer's long option."""
    others, observers, remaining = [], {}, list(words)
    while remaining:
        word = remaining.pop(0)
        flag, _, value = word.partition("=")
        if word[:2] in _OBSERVERS:
            flag, value = _OBSERVERS[word[:2]], word[2:].removeprefix("=")
        if flag not in _OBSERVERS.values():
            others.append(word)
            continue
        value = value or (remaining.pop(0) if remaining and "=" not in word else "")
        if not value or value == "with" or value.startswith("-") or flag in observers:
            raise InputError(f"{word} needs one value, once; write -F DIR, or -m HOST:PORT:DB")
        observers[flag] = value
    return others, observers


def parse_arguments(words: Sequence[str]) -> Arguments:
    """Takes key=value, --key=value and --key value, before or after `with`."""
    settings: dict[str, str] = {}
    print_config, key = False, None
    remaining = [word for word in words if word not in _ENTRY_POINTS]
    while remaining:
        word = remaining.pop(0)
        if word in ("with", "print_config"):
            print_config |= word == "print_config"
        elif "=" in word or word.startswith("--"):
            key, has_value, value = word.partition("=")
            key = key.strip().lstrip("-").replace("-", "_")
            key = "task_set" if key == "task_config" else key
            if not has_value:
                if not remaining or remaining[0] == "with" or remaining[0].startswith("--"):
                    raise InputError(f"{word} has no value; write {word}=VALUE, or see --help")
                value = remaining.pop(0)
            if settings.setdefault(key, value) != value:
                raise InputError(f"{key} is set twice, to {settings[key]} and {value}; keep one")
        elif key and settings[key].endswith(","):  # a list typed with spaces: [3m, 5m]
            settings[key] += word
        else:
            raise InputError(
                f"cannot read {word!r}; write each setting as key=value, with no spaces"
            )
    files = settings.pop("config", None), settings.pop("env_config", None)
    return Arguments(*files, settings, print_config, "--data_collect" in words)
