"""The card that lies beside a dataset's parts and says where they came from."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_type_hints

import numpy as np

from sd_cql.components.episodes import ROW_FIELDS, Episodes
from sd_cql.components.errors import InputError
from sd_cql.components.files import write_json

FORMAT_VERSION = 1
CARD_NAME = "card.json"
SIMULATOR_ENGINE = "builtin"
GENERATING_ENGINES = (SIMULATOR_ENGINE, "navigation", "four_rooms")  # parts of this package


@dataclass(frozen=True)
class Card:
    """Optional when reading: ODIS's own datasets have none."""

    map: str
    engine: str
    simulator_version: int | None
    policy: str
    seed: int
    episodes: int
    return_mean: float
    win_rate: float
    fingerprint: str


def fingerprint(episodes: Episodes) -> str:
    """A hash of the content, whatever files it was read from."""
    digest = hashlib.sha256()
    for name in ("lengths", *ROW_FIELDS):
        array = np.ascontiguousarray(getattr(episodes, name))
        digest.update(f"{name}{array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()[:16]


def write_card(run: Path, card: Card) -> None:
    write_json(run / CARD_NAME, {"format": FORMAT_VERSION, **asdict(card)})


def read_card(run: Path) -> Card | None:
    """The card of a run folder, if it has one. Unknown fields are ignored."""
    path = run / CARD_NAME

    def damaged(cause: str) -> InputError:
        return InputError(f"{path} is not a valid dataset card ({cause}); restore or delete it")

    try:
        fields = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(str(error)) from None
    if not isinstance(fields, dict) or not isinstance(fields.get("format"), int):
        raise damaged("it has no format version")
    if fields["format"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has dataset format {fields['format']}, but this sd-cql reads formats up to "
            f"{FORMAT_VERSION}; upgrade sd-cql"
        )
    types = get_type_hints(Card)
    for name, expected in types.items():
        if not isinstance(fields.get(name), int | float if expected is float else expected):
            raise damaged(f"'{name}' is missing or of the wrong type")
    return Card(**{name: fields.get(name) for name in types})  # type: ignore[arg-type]
