"""What a run depends on besides its settings and its data, each identified by its content."""

import hashlib
import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from sd_cql.config.schema import Config
from sd_cql.envs.lookup import scoped
from sd_cql.runs.plugin_code import code_hash, package_of, users_code
from sd_cql.utils.registry import load_plugins

ENVIRONMENT_CODE = "environment plug-in"  # among `Inputs.code`
_WEIGHTS = ("agent.pt", "agent.th")

Role = Literal["environment", "algorithm", "unused"]


class Plugin(BaseModel, frozen=True):
    name: str  # of its top-level module
    role: Role
    version: str | None
    hash: str


class Inputs(BaseModel, frozen=True):
    plugins: list[Plugin] = Field(default_factory=list)
    files: dict[str, str] = Field(default_factory=dict)  # hashes, by the setting that names each
    weights: str | None = None  # the hash of those that the run started from

    @property
    def code(self) -> dict[str, str]:
        """As settings that are equal for equal code, whatever its modules are called."""
        hashes = defaultdict(list)
        for each in self._used():
            hashes[f"{each.role} plug-in"].append(each.hash[:8])
        return {key: "+".join(sorted(each)) for key, each in hashes.items()}

    def changes_since(self, earlier: "Inputs") -> list[str]:
        """The plug-ins and files that are not what they were. An unrecorded one is not compared."""
        changed = [key for key, each in earlier.files.items() if self.files.get(key) != each]
        hashes = {each.hash for each in self.plugins}
        return changed + [f"the plug-in {e.name}" for e in earlier._used() if e.hash not in hashes]

    def _used(self) -> list[Plugin]:
        return [each for each in self.plugins if each.role != "unused"]


def inputs_of(config: Config, checkpoint: Path | None) -> Inputs:
    """`checkpoint` is the folder of the one that the run starts from."""
    weights = [checkpoint / name for name in _WEIGHTS] if checkpoint else []
    used = [
        *_plugins("environment", [type(config.suite), *config.suite.user_code()]),
        *_plugins("algorithm", [each.cls for each in config.components.values()]),
    ]
    others = [e for e in load_plugins() if package_of(e) not in {each.name for each in used}]
    return Inputs(
        plugins=[*used, *_plugins("unused", others)],
        files=_files(config),
        weights=next((_file_hash(each) for each in weights if each.is_file()), None),
    )


def digest(content: object) -> str:
    """A short hash of JSON data."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _plugins(role: Role, used: Sequence[object]) -> Iterator[Plugin]:
    by_package = defaultdict(list)
    for each in used if role == "unused" else users_code(used):
        if package := package_of(each):
            by_package[package].append(each)
    for package, code in by_package.items():
        yield Plugin(name=package, role=role, version=_version(package), hash=code_hash(code))


@cache
def _distributions() -> Mapping[str, list[str]]:
    return packages_distributions()  # slow


def _version(package: str) -> str | None:
    if own := getattr(sys.modules.get(package), "__version__", None):
        return str(own)
    return next(map(version, _distributions().get(package, ())), None)


def _files(config: Config) -> dict[str, str]:
    hashes = {key: digest(content) for key, content in config.suite.files_read().items()}
    passed_over = {*hashes, *scoped("machine", "output")}
    for settings in (config.suite.settings, *(e.settings for e in config.components.values())):
        for key, path in _paths(settings):
            if key not in passed_over and os.path.isfile(path):  # noqa: PTH113
                hashes[key] = _file_hash(path)
    return hashes


def _paths(settings: Any, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """The settings that may name a file."""
    for key, value in settings:
        if isinstance(value, BaseModel):
            yield from _paths(value, f"{prefix}{key}.")
        elif isinstance(value, Path) or (isinstance(value, str) and Path(value).suffix):
            yield prefix + key, Path(value)


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
