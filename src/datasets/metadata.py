"""card.json, which lies beside a dataset's parts and says where they came from."""

import hashlib
import os
from pathlib import Path
from typing import ClassVar

import numpy as np

from sd_cql.components.episodes import ROW_FIELDS, Episodes
from sd_cql.utils.stored import Format, Stored

METADATA_FILE = "card.json"


class Metadata(Stored, frozen=True, strict=True):
    """Optional when reading: ODIS's own datasets have none."""

    FORMAT: ClassVar[Format] = Format("dataset card")

    map: str
    engine: str
    simulator_version: int | None = None
    policy: str
    seed: int | None
    episodes: int
    return_mean: float
    win_rate: float | None  # None if the task has no wins, or they were not logged
    fingerprint: str


def fingerprint(episodes: Episodes) -> str:
    """A hash of the content, whatever files it was read from."""
    digest = hashlib.sha256()
    for name in ("lengths", *ROW_FIELDS, *["alive"] * (episodes.alive is not None)):
        array = np.ascontiguousarray(getattr(episodes, name))
        digest.update(f"{name}{array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()[:16]


def read_metadata(run: Path) -> Metadata | None:
    """That of a run folder, if it has any."""
    path = run / METADATA_FILE
    return Metadata.read(path, "restore or delete it") if os.path.exists(path) else None  # noqa: PTH110
