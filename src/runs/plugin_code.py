"""A hash of the user's code behind a class or function, wherever its files lie.

It covers the module that defines the object, and each module that this one imports, directly or
not, from its own package or from outside the installed libraries. Comments, docstrings and
formatting do not count. Of a script or a notebook, only the definitions that the object uses count.
"""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from sd_cql.utils.registry import load_plugins

_OURS = __name__.partition(".")[0]
_DEFINITIONS = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
# By module: its spec, code and imports when first read. An edit has no effect until a reload.
_READ: dict[str, tuple[ModuleSpec, bytes, list[str]]] = {}


def package_of(code: Any) -> str | None:
    """The top-level module of this class, function or module; None if it is ours."""
    package = _module_of(code).partition(".")[0]
    return None if package == _OURS else package


def users_code(objects: Iterable[Any]) -> list[Any]:
    """Those that are the user's, and the plug-ins that import them and so may configure them."""
    own = list(filter(package_of, objects))
    modules, packages = set(map(_module_of, own)), {str(package_of(each)) for each in own}
    for plugin in load_plugins() if own else ():
        walk = _Walk({*packages, str(package_of(plugin))})
        walk.value(plugin)
        own += [plugin] if modules & walk.modules.keys() else []
    return own


def code_hash(objects: Iterable[Any]) -> str:
    """Of these classes and functions together."""
    objects = list(objects)
    walk = _Walk({package for each in objects if (package := package_of(each))})
    for each in objects:
        walk.value(each)
    digest = hashlib.sha256(repr([sorted(walk.modules.values()), walk.definitions]).encode())
    return digest.hexdigest()[:16]


class _Walk:
    def __init__(self, packages: set[str]) -> None:
        self._packages = packages  # that count even if they are installed
        self._seen: dict[int, Any] = {}
        self.modules: dict[str, bytes] = {}
        self.definitions: list[str] = []

    def value(self, value: Any) -> None:
        if isinstance(value, str | bytes | int | float | None):
            self.definitions.append(repr(value))
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            for part in self._parts(value):
                self.value(part)

    def _parts(self, value: Any) -> Iterable[Any]:
        match value:
            case ModuleType():
                self._module(value.__name__)
            case type() | FunctionType() if _has_file(value.__module__):
                self._module(value.__module__)
                return [value.__qualname__, *_enclosed(value)]
            case type():
                own = [each for key, each in vars(value).items() if _is_definition(key, each)]
                fields = getattr(value, "__pydantic_fields__", {}).values()
                return [*value.__bases__, *own, *(each.default for each in fields)]
            case FunctionType():
                names = dict.fromkeys(_names(value.__code__))
                used = [value.__globals__[name] for name in names if name in value.__globals__]
                return [_byte_code(value), value.__defaults__, *used, *_enclosed(value)]
            case partial():
                return value.func, value.args, value.keywords
            case MethodType():
                return value.__func__, type(value.__self__)
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget]
            case dict():
                return [part for pair in value.items() for part in pair]
            case list() | tuple():
                return value
            case _:
                return [type(value), getattr(value, "func", None)]  # as in a cached_property
        return ()

    def _module(self, name: str) -> None:
        if name not in self.modules and (spec := self._users_spec(name)):
            if name not in _READ or _READ[name][0] is not spec:
                _READ[name] = spec, *_read(spec)
            _, self.modules[name], imports = _READ[name]
            for each in (name.rpartition(".")[0], *imports):
                self._module(each)

    def _users_spec(self, name: str) -> ModuleSpec | None:
        """Found without importing anything."""
        parent = name.rpartition(".")[0]
        if name in ("", "__main__", _OURS) or name in sys.stdlib_module_names:
            return None
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if parent:
            above = self._users_spec(parent)
            folders = above.submodule_search_locations if above else None
            return (spec or PathFinder.find_spec(name, folders)) if folders else None
        if spec is None and name not in sys.modules:
            spec = find_spec(name)
        place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
        is_installed = {"site-packages", "dist-packages"} & set(Path(place or "").parts)
        return None if is_installed and name not in self._packages else spec


def _module_of(code: Any) -> str:
    code = code.func if isinstance(code, partial) else code
    name = getattr(code, "__name__" if isinstance(code, ModuleType) else "__module__", None)
    return name or "__main__"


def _has_file(module: str) -> bool:
    """Whether it is an imported module, as against a script or a notebook."""
    return module != "__main__" and bool(getattr(sys.modules.get(module), "__spec__", None))


def _read(spec: ModuleSpec) -> tuple[bytes, list[str]]:
    """The hash of a module's code, and the names of what it may import."""
    content, imports = b"", list[str]()
    with suppress(OSError, SyntaxError, ValueError):  # a compiled module counts by its bytes
        content = Path(spec.origin or "").read_bytes()
        tree = ast.parse(content)
        content = _bare(tree).encode()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                imports += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), spec.parent)
                    imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return hashlib.sha256(content).digest(), imports


def _bare(tree: ast.AST) -> str:
    """The code without its comments and docstrings, in one format."""
    for node in ast.walk(tree):
        if isinstance(node, _DEFINITIONS):
            node.body = [each for each in node.body if not _is_text(each)]
    return ast.unparse(tree)


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _byte_code(function: FunctionType) -> str:
    """Its byte code, since an interactive session keeps no source."""

    def described(code: CodeType) -> list[object]:
        constants = [each for each in code.co_consts if each not in (None, function.__doc__)]
        return [code.co_code, code.co_names, *map(constant, constants)]

    def constant(value: object) -> object:
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        return described(value) if isinstance(value, CodeType) else value

    return repr(described(function.__code__))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _names(each)


def _enclosed(value: Any) -> Iterator[Any]:
    for cell in getattr(value, "__closure__", None) or ():
        with suppress(ValueError):  # an empty cell
            yield cell.cell_contents


def _is_definition(key: str, value: Any) -> bool:
    """Whether the user wrote this attribute of a class, as against Python or a base class."""
    return isinstance(value, FunctionType) or not key.startswith(("__", "_abc_"))
