"""Classes by name, and the plug-ins that add to them."""

import importlib
import os
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

from sd_cql.utils.errors import InputError
from sd_cql.utils.text import choose, plain, spelling


class Registry(Mapping[str, Any]):
    """An entry is a subclass of `base`, or its "module:Class" to import when first needed."""

    def __init__(self, kind: str, base: str, **built_in: str) -> None:
        self._kind, self._base = kind, base
        self._entries: dict[str, str | type] = {
            name: f"sd_cql.{path}" for name, path in built_in.items()
        }

    def __setitem__(self, name: str, entry: str | type) -> None:
        for taken, other in self._entries.items():
            if spelling(taken) == spelling(name) and _path(other) != _path(entry):
                raise InputError(
                    f"{_path(other)} and {_path(entry)} are both registered as {self._kind} "
                    f"{name!r}; rename one, or remove its plug-in"
                )
        self._entries[name] = entry

    def __getitem__(self, name: str) -> Any:
        load_plugins()
        base, entry = pkgutil.resolve_name(f"sd_cql.{self._base}"), self._entries[name]
        with _loading(f"{self._kind} {name!r} ({_path(entry)})"):
            found = pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
            if not (isinstance(found, type) and issubclass(found, base)):
                raise TypeError(f"it is no subclass of {base.__name__}")
        return found

    def __iter__(self) -> Iterator[str]:
        load_plugins()
        return iter(self._entries)

    def __len__(self) -> int:
        return len(list(self.__iter__()))

    def choose(self, name: str) -> str:
        """The registered name that `name` spells."""
        fix = "install its plug-in or name that in SD_CQL_PLUGINS, or choose from "
        fix += ", ".join(sorted(self))
        return choose(self._kind, name, self, fix)


def load_plugins() -> list[ModuleType]:
    """Import the modules of the entry-point group `sd_cql.plugins` and of SD_CQL_PLUGINS."""
    return _import_plugins(os.environ.get("SD_CQL_PLUGINS", ""))


@cache
def _import_plugins(listed: str) -> list[ModuleType]:
    origins = {each.module: "an entry point" for each in entry_points(group="sd_cql.plugins")}
    origins |= dict.fromkeys(listed.replace(",", " ").split(), "SD_CQL_PLUGINS")
    modules = []
    for module, origin in origins.items():
        with _loading(f"the plug-in {module} (from {origin})"):
            modules.append(importlib.import_module(module))
    return modules


@contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        cause = plain(f"{type(error).__name__}: {error}")
        fix = "correct or remove it"
        if isinstance(error, ModuleNotFoundError):
            fix = f"install {error.name}, or put its folder in PYTHONPATH"
        raise InputError(f"{what} cannot be loaded ({cause}); {fix}") from error


def _path(entry: str | type) -> str:
    return entry if isinstance(entry, str) else f"{entry.__module__}:{entry.__name__}"
