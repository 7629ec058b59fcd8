"""Finding and reading settings files, the package's and the user's."""

import copy
import json
from collections.abc import Hashable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml

from sd_cql.utils.errors import InputError, odd_character
from sd_cql.utils.registry import load_plugins
from sd_cql.utils.text import choose

_FOLDERS = [Path(__file__).resolve().parent]  # then those of plug-ins
_SUFFIXES = (".yaml", ".yml")
_LONGEST_LINEAGE, _DEEPEST, _MOST_VALUES, _LARGEST_FILE = 50, 30, 10**6, 16 << 20


class _TextLoader(yaml.BaseLoader):
    """Keeps every scalar as typed (4.10 is not 4.1), builds no objects, refuses a repeated key."""

    _depth = _nodes = 0

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._sizes: dict[int, int] = {}  # of each node, with its aliases written out

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, before = self.get_mark(), self._nodes
        self._depth += 1
        if self._depth > _DEEPEST:
            problem = f"values are nested more than {_DEEPEST} deep"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._nodes = before + self._sizes.setdefault(id(node), self._nodes - before + 1)
        if self._nodes > _MOST_VALUES:
            problem = f"with its aliases written out, the file has over {_MOST_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"'{key.value}' is set twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        merged = mapping.pop("<<", [])
        for each in merged if isinstance(merged, list) else [merged]:
            if not isinstance(each, dict):
                problem = "'<<' takes a mapping, as in '<<: *name'"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
            mapping = each | mapping
        return mapping


def add_config_folder(folder: Path) -> None:
    """Let the YAML files in its algs/, envs/, task_sets/, budgets/ and sweeps/ be named."""
    if not Path(folder).is_dir():
        raise InputError(f"a plug-in's config folder {folder} does not exist; install it again")
    if (resolved := Path(folder).resolve()) not in _FOLDERS:
        _FOLDERS.append(resolved)


def shipped(kind: str) -> dict[str, Path]:
    """The files of a kind such as `algs` that come with the package or a plug-in, by name."""
    load_plugins()
    found: dict[str, Path] = {}
    for path in (each for folder in _FOLDERS for each in folder.glob(f"{kind}/[!.]*.yaml")):
        if (other := found.setdefault(path.stem, path)) != path:
            raise InputError(f"{other} and {path} have one name; rename one, or remove its plug-in")
    return dict(sorted(found.items()))


def read_own(name: str) -> dict[str, Any]:
    """A file beside this one, such as default.yaml."""
    return read_yaml(_FOLDERS[0] / name, name)


@cache
def foreign_names() -> dict[str, Any]:
    """What other codebases' settings mean here."""
    return read_own("foreign.yaml")


def read_named(key: str, folder: str, name: str) -> tuple[str, dict[str, Any]]:
    """The settings that `key` asks for, by a shipped name or a path, and that name tidied."""
    path = Path(name)
    if path.suffix.lower() not in _SUFFIXES and path.name == name:
        try:
            name = choose(key, name, shipped(folder))
            return name, read_yaml(shipped(folder)[name], name)
        except InputError:
            if not path.is_file():
                raise
    try:
        return name, read_yaml(path.expanduser(), name)
    except OSError as error:
        raise InputError(
            f"cannot read the {key} file {name} ({error.strerror}); "
            f"correct the path, or choose from {', '.join(shipped(folder))}"
        ) from None


def read_algorithm(name: str) -> list[tuple[str, dict[str, Any]]]:
    """An algorithm's file after each one that it `extends`. A nameless one takes its file's."""
    from sd_cql.config.values import convert  # --help needs no pydantic

    lineage: list[tuple[str, dict[str, Any]]] = []
    key = "--config"
    while len(lineage) < _LONGEST_LINEAGE:
        name, settings = read_named(key, "algs", name)
        lineage.insert(0, (name, {"name": Path(name).stem, **settings}))
        key = f"extends (in {name})"
        usual = foreign_names()["learners"].get(str(settings.get("learner")), {}).get("extends")
        base = convert(key, lineage[0][1].pop("extends", usual), str | None)
        if base is None:
            return lineage
        beside = Path(name).expanduser().parent / Path(base).expanduser()
        name = str(beside) if beside.suffix.lower() in _SUFFIXES else base
    raise InputError(f"{name} extends itself; make it extend another algorithm")


def read_yaml(path: Path, name: str) -> dict[str, Any]:
    """The settings in a YAML or JSON file."""
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{name} is over 16 MiB, too large for settings; name a YAML file")
    return copy.deepcopy(_parse(path.read_bytes(), name))


@lru_cache(maxsize=64)  # a sweep reads the same few files for each of its runs
def _parse(content: bytes, name: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):  # JSON allows tabs between its tokens; YAML does not
        json.loads(content)
        content = content.decode(json.detect_encoding(content)).replace("\t", " ").encode()
    try:
        documents = [each for each in yaml.load_all(content, _TextLoader) if each != ""]
    except yaml.reader.ReaderError:
        raise InputError(f"{name} is not plain UTF-8 text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        assert mark
        lines = (
            (mark.buffer or "")
            .removeprefix("\ufeff")
            .splitlines()[max(mark.line - 1, 0) : mark.line + 1]
        )
        odd = odd_character("".join(each.partition("#")[0] for each in lines))
        fix = f"retype it without {odd}" if odd else "correct the YAML there"
        raise InputError(f"{name}, line {mark.line + 1}: {error.problem}; {fix}") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        odd = odd_character(str(documents[0])) if len(documents) == 1 else None
        raise InputError(
            f"{name} is not one YAML document of settings; write 'key: value' lines"
            + (f", without {odd}" if odd else "")
        )
    return documents[0]
