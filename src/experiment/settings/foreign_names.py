"""Reading settings under the names that other codebases give them, from config/foreign.yaml."""

from collections.abc import Collection

from sd_cql.config.loader import MAP_KEY, Layer
from sd_cql.config.values import convert, is_null
from sd_cql.config.yaml_files import foreign_names
from sd_cql.runs.settings import REGISTRIES
from sd_cql.utils.errors import InputError


def translate_choices(layer: Layer) -> Layer:
    """Rename the map and the components, which decide what other settings there are."""
    names, values = foreign_names(), layer.values
    for key, meanings in names["values"].items():
        name = str(values.get(key))
        if name in meanings and name not in list(REGISTRIES.get(key, ())):
            layer.values = values = names["implied"].get(name, {}) | values | {key: meanings[name]}
            layer.lenient = set(values) if layer.source else set()
    for key, ours in names["renamed"].items():
        if ours == MAP_KEY:
            _rename(layer, key, ours)
    return layer


def translate_settings(layer: Layer, ours: Collection[str]) -> tuple[list[str], list[str]]:
    """Rename or remove the foreign keys. Returns those without effect, and a line on each fault."""
    names, ignored, faults = foreign_names(), [], []
    for key in [key for key in layer.values if key not in ours]:
        if key in names["renamed"]:
            _rename(layer, key, names["renamed"][key])
        elif key in names["ignored"]:
            del layer.values[key]
            ignored.append(key)
        elif key in names["fixed"]:
            value, only = layer.values.pop(key), names["fixed"][key]
            if not _same(value, only):
                faults.append(f"{key}={value} is not implemented; set it to {only}")
    return ignored, faults


def _rename(layer: Layer, key: str, ours: str) -> None:
    if key in layer.values:
        value = layer.values.pop(key)
        if not _same(layer.values.setdefault(ours, value), value):
            with layer.blamed():
                raise InputError(f"{key} and {ours} are one setting; keep one")
        layer.lenient.add(ours)


def _same(first: object, second: object) -> bool:
    try:
        return bool(convert("", first, float) == convert("", second, float))
    except InputError:
        return str(first).lower() == str(second).lower() or (is_null(first) and is_null(second))
