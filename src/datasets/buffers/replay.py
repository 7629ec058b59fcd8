"""The replay buffer of online training."""

from collections import deque
from collections.abc import Mapping
from dataclasses import fields

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Layout


class ReplayBuffer:
    """The latest `capacity` episodes, oldest first."""

    def __init__(self, capacity: int) -> None:
        self._episodes: deque[Episodes] = deque(maxlen=capacity)
        self._won: deque[bool] = deque(maxlen=capacity)

    def __len__(self) -> int:
        return len(self._episodes)

    def add(self, episodes: Episodes, won: NDArray[np.bool_]) -> None:
        self._episodes.extend(episodes.select(np.array([each])) for each in range(len(episodes)))
        self._won.extend(won.tolist())

    def sample(self, generator: np.random.Generator, size: int) -> Episodes:
        """`size` episodes, uniformly without replacement; all, if there are fewer."""
        sampled = generator.choice(len(self), min(size, len(self)), replace=False)
        return Episodes.concatenate([self._episodes[each] for each in sampled])

    def latest(self, count: int) -> tuple[Episodes, float]:
        """The last `count` episodes (all if 0, or if there are fewer), and their win rate."""
        episodes, won = list(self._episodes)[-count:], list(self._won)[-count:]
        return Episodes.concatenate(episodes), sum(won) / len(won)

    def state(self) -> dict[str, Tensor]:
        episodes = Episodes.concatenate(self._episodes)
        arrays = {each.name: getattr(episodes, each.name) for each in fields(episodes)}
        tensors = {k: torch.from_numpy(v) for k, v in arrays.items() if isinstance(v, np.ndarray)}
        return tensors | {"won": torch.tensor(self._won)}

    def restore(self, layout: Layout, state: Mapping[str, Tensor]) -> None:
        arrays = {name: each.numpy() for name, each in state.items()}
        won = arrays.pop("won")
        self.add(Episodes(layout, **arrays), won)
