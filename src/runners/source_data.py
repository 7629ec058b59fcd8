"""The episodes of one source task, and where they came from."""

from dataclasses import dataclass
from typing import Any

from sd_cql.components.episodes import Episodes
from sd_cql.envs.base import Task


@dataclass(frozen=True)
class SourceData:
    """One source task's data. `origin` is "generated" (in a built-in engine) or "recorded"."""

    task: Task
    quality: str
    episodes: Episodes
    origin: str
    fingerprint: str
    simulator_version: int | None
    pool: str | None = None  # the fingerprint of the files that a random subset came from

    def summary(self) -> dict[str, Any]:
        return {
            "quality": self.quality,
            "origin": self.origin,
            "episodes": len(self.episodes),
            "return_mean": float(self.episodes.returns.mean()),
            "fingerprint": self.fingerprint,
            "simulator_version": self.simulator_version,
            "pool": self.pool,
        }
