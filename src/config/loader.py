"""Layers of settings. Each comes from a file, a checkpoint or the command line."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Any, Self

from sd_cql.config.schema import QUALITY_KEY, RunSettings
from sd_cql.config.values import Names, convert, is_null
from sd_cql.config.yaml_files import foreign_names, shipped
from sd_cql.utils.errors import InputError
from sd_cql.utils.text import spelling

MAP_KEY = "env_args.map_name"  # PyMARL's way to name a task set of one task; it is not stored
BUDGET_KEY = "budget"  # stands for the settings of a file in budgets/; it is not stored either
ROLES = ("learner", "agent", "mixer")
RUN_TYPES = RunSettings.types() | dict.fromkeys((*ROLES, BUDGET_KEY, MAP_KEY), str | None)
SUITE_DECIDES = ("test_policy", "scale_observations")  # if unset; a `Suite` has each
RUN_TYPES |= {key: RUN_TYPES[key] | None for key in ("seed", *SUITE_DECIDES)}
_GROUPS = ("env_args", QUALITY_KEY)


class Layer:
    """Settings under dotted keys, and the name of where they came from."""

    def __init__(
        self, source: str | None, settings: Mapping[str, Any], users: bool = False
    ) -> None:
        self.source = source
        self.is_users = users  # they wrote it, and should hear of what has no effect
        self.is_algorithm = False
        self.lenient: set[str] = set()  # keys that get a warning where others are refused
        self.warnings: list[str] = []
        with self.blamed():
            self.values = flattened(settings)
        self._foreign = foreign_names()["learners"].get(str(self.values.get("learner")), {})

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Start the message of any InputError with this layer's source."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.source}: {error}" if self.source else str(error)) from None

    def get(self, key: str) -> Any:
        with self.blamed():
            return convert(key, self.values[key], RUN_TYPES[key])

    def translated(self, registered: Mapping[str, Collection[str]]) -> Self:
        """With our names for the task and the components, which decide what settings there are.

        `registered` holds the names of components by role, which a plug-in may have taken.
        """
        names = foreign_names()
        for key, meanings in names["values"].items():
            if (name := str(self.values.get(key))) in meanings.keys() - {*registered.get(key, ())}:
                implied = self._foreign.get("implied", {}) if key == "learner" else {}
                self.values = implied | self.values | {key: meanings[name]}
                self.lenient = set(self.values) if self.source else set()
        with self.blamed():
            for key in (key for key, ours in names["renamed"].items() if ours == MAP_KEY):
                self._rename(key, MAP_KEY)
        return self

    def translate_keys(self, ours: Collection[str]) -> tuple[list[str], list[str]]:
        """Rename or remove other codebases' keys. Returns those without effect, and any faults."""
        ignored, faults = [], []
        for names in (self._foreign, foreign_names()):
            for key in [key for key in self.values if key not in ours]:
                if key in names.get("renamed", ()):
                    self._rename(key, names["renamed"][key])
                elif key in names.get("ignored", ()):
                    del self.values[key]
                    ignored.append(key)
                elif key in names.get("fixed", ()):
                    value, only = self.values.pop(key), names["fixed"][key]
                    if not same_value(value, only):
                        faults.append(f"{key}={value} is not implemented; set it to {only}")
        return ignored, faults

    def _rename(self, key: str, ours: str) -> None:
        if key in self.values:
            value = self.values.pop(key)
            if not same_value(self.values.setdefault(ours, value), value):
                raise InputError(f"{key} and {ours} are one setting; keep one")
            self.lenient.add(ours)


def same_value(first: object, second: object) -> bool:
    """Whether two values are one, however each is typed."""
    for hint in (float, bool, Names):
        with suppress(InputError):
            return bool(convert("", first, hint) == convert("", second, hint))
    return first == second


def flattened(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the members of env_args and of the data qualities under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if key not in _GROUPS:
            flat[key.lower() if key.startswith(f"{QUALITY_KEY}.") else key] = value
        elif isinstance(value, Mapping):
            flat |= {f"{key}.{str(name).lower()}": each for name, each in value.items()}
        elif not is_null(value):
            raise InputError(f"{key} holds several settings; set one as in {key}.NAME=VALUE")
    return flat


def group(flat: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The members of one group, without its prefix."""
    return {k.removeprefix(f"{name}."): v for k, v in flat.items() if k.startswith(f"{name}.")}


def without(settings: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Nested settings, less those that these dotted keys name."""
    kept = {key: value for key, value in settings.items() if key not in keys}
    args = group({k: v for k, v in flattened(kept).items() if k not in keys}, "env_args")
    return kept | ({"env_args": args} if "env_args" in kept else {})


def highest(layers: Sequence[Layer], *keys: str) -> Layer | None:
    """The last layer that sets any of these keys."""
    return next((each for each in reversed(layers) if each.values.keys() & set(keys)), None)


def top(layers: Sequence[Layer], key: str) -> Any:
    """The value of a run's setting; None if no layer has it."""
    layer = highest(layers, key)
    return layer.get(key) if layer else None


def merged(layers: Sequence[Layer]) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in layer.values.items()}


def for_algorithm(name: str, settings: Mapping[str, Any], layers: Sequence[Layer]) -> Layer:
    """A file's shared settings, under its `algorithms` section's for the algorithm in `layers`."""
    lineage = [each for each in layers if each.is_algorithm]
    entries = {} if is_null(section := settings.get("algorithms")) else section
    if not isinstance(entries, dict) or not all(
        isinstance(each, dict) or is_null(each) for each in entries.values()
    ):
        raise InputError(f"{name}: write algorithms as in 'algorithms: {{NAME: {{lr: 0.002}}}}'")
    by_spelling = {spelling(key): each for key, each in entries.items() if not is_null(each)}
    own: dict[str, Any] = {}
    for each in lineage:  # a variant takes its base's entry, except what its own file sets
        entry = by_spelling.get(spelling(each.get("name")), {})
        own = {key: value for key, value in own.items() if key not in each.values} | entry
    layer = Layer(name, {k: value for k, value in settings.items() if k != "algorithms"} | own)
    known = [*shipped("algs"), *(each.get("name") for each in lineage)]
    for key in entries:
        if spelling(key) not in map(spelling, known):
            if meant := _misspelling_of(key, known):
                raise InputError(f"{name}: unknown algorithm {key!r}; did you mean '{meant}'?")
            layer.warnings.append(f"{name}: algorithms.{key} is for no algorithm known to this run")
    return layer


def _misspelling_of(name: str, known: Sequence[str]) -> str | None:
    """A name with more to it than a known one may be that of a user's own variant."""
    bare = {spelling(each).replace("-", ""): each for each in known}
    typed = spelling(name).replace("-", "")
    near = [each for each in get_close_matches(typed, bare, 1, 0.8) if len(each) >= len(typed)]
    return bare[near[0]] if near else None
