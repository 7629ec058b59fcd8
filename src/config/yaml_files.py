"""Finding and reading settings files, the package's and the user's."""

import codecs
from collections.abc import Hashable
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from sd_cql.components.errors import InputError
from sd_cql.config.values import choose, convert

_SUFFIXES = (".yaml", ".yml")
_LONGEST_LINEAGE = 50
_TYPOGRAPHY = str.maketrans({"\u00a0": " ", "\u200b": "", "\ufeff": "", "\x1a": ""})


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as typed (4.10 is not 4.1), builds no objects, refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"'{key.value}' is set twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def shipped(folder: str) -> list[str]:
    """The names of the package's files in a folder such as `algs` or `task_sets`."""
    entries = files("sd_cql.config").joinpath(folder).iterdir()
    return sorted(
        each.name.removesuffix(".yaml") for each in entries if each.name.endswith(".yaml")
    )


def read_shipped(*path: str) -> dict[str, Any]:
    return parse_yaml(files("sd_cql.config").joinpath(*path).read_bytes(), path[-1])


def read_named(key: str, folder: str, name: str) -> tuple[str, dict[str, Any]]:
    """The settings that `key` asks for, by a shipped name or a path, and that name tidied."""
    path = Path(name)
    if path.suffix.lower() not in _SUFFIXES and path.name == name:
        try:
            name = choose(key, name, shipped(folder))
            return name, read_shipped(folder, f"{name}.yaml")
        except InputError:
            if not path.is_file():
                raise
    try:
        return name, parse_yaml(path.expanduser().read_bytes(), name)
    except OSError as error:
        raise InputError(
            f"cannot read the {key} file {name} ({error.strerror}); "
            f"correct the path, or choose from {', '.join(shipped(folder))}"
        ) from None


def read_algorithm(name: str) -> list[tuple[str, dict[str, Any]]]:
    """An algorithm's file after each one that it `extends`. A nameless one takes its file's."""
    lineage: list[tuple[str, dict[str, Any]]] = []
    key = "--config"
    while len(lineage) < _LONGEST_LINEAGE:
        name, settings = read_named(key, "algs", name)
        lineage.insert(0, (name, {"name": Path(name).stem, **settings}))
        key = f"extends (in {name})"
        base = convert(key, lineage[0][1].pop("extends", None), str | None)
        if base is None:
            return lineage
        beside = Path(name).expanduser().parent / Path(base).expanduser()
        name = str(beside) if beside.suffix.lower() in _SUFFIXES else base
    raise InputError(f"{name} extends itself; make it extend another algorithm, such as sd_cql")


def parse_yaml(content: bytes, name: str) -> dict[str, Any]:
    text = _decode(content).translate(_TYPOGRAPHY).expandtabs(2)
    try:
        documents = [each for each in yaml.load_all(text, _TextLoader) if each != ""]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line}: {error.problem}; correct the YAML there") from None
    except (yaml.YAMLError, RecursionError):
        documents = []
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError(f"{name} is not one YAML document of settings; write 'key: value' lines")
    return documents[0]


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
