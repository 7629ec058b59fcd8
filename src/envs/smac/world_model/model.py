"""The battle model: measured constants, two small networks, a reward, and logged openings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from sd_cql.components.episodes import Episodes
from sd_cql.components.layout import Layout
from sd_cql.envs.base import Environment, Task
from sd_cql.envs.smac.world_model.accuracy import one_step_scores
from sd_cql.envs.smac.world_model.environment import Fitted, ImaginedBattles
from sd_cql.envs.smac.world_model.fitting import em_round
from sd_cql.envs.smac.world_model.logs import Logs, type_names
from sd_cql.envs.smac.world_model.measuring import blank_physics, measure
from sd_cql.envs.smac.world_model.networks import UnitNetworks
from sd_cql.envs.smac.world_model.observation import HIDDEN
from sd_cql.envs.smac.world_model.openings import Openings, shift, wound
from sd_cql.envs.smac.world_model.reward import Reward, Steps, blank_reward, fit_reward
from sd_cql.envs.smac.world_model.units import MOST_HITS, PHASES, Floats, Integers, Physics
from sd_cql.envs.world_model import Score, WorldModel
from sd_cql.utils.errors import InputError

Table = TypeVar("Table", Physics, Reward)
# For each side of a task, how many units have each type, by the name of its column.
Armies = Callable[[Task], Sequence[Mapping[str, int]] | None]

_SMALLEST_TEAM = 3
_SIZE_GROUPS = 3  # teams of similar size are imagined side by side
_POOL = 300  # openings that are prepared for each task


@dataclass(frozen=True)
class MixedSizes(Task):
    """Battles of `fewest` allies or more. The slots that are left over hold dead units."""

    fewest: int = 1


class BattleModel(WorldModel):
    """`armies` tells the make-up of a task that is not in the logs; None: as in the logs."""

    n_hidden_features = len(HIDDEN)
    firing: Tensor  # [kind, phase, hits]: the probability that an ally's cooldown jumps

    def __init__(self, logs: Mapping[Task, Episodes], armies: Armies = lambda task: None) -> None:
        super().__init__(logs)
        self._armies, self._family = armies, next(iter(logs)).layout.family
        n_types = len(type_names(self._family))
        self.networks = UnitNetworks(n_types)
        self.physics, self.reward = nn.Module(), nn.Module()
        for holder, table in (
            (self.physics, blank_physics(self._family)),
            (self.reward, blank_reward(2 * n_types)),
        ):
            for name, array in table._asdict().items():
                holder.register_buffer(name, torch.from_numpy(array))
        firing = torch.tensor([0.1] + [0.9] * MOST_HITS).repeat(2 * n_types, PHASES, 1)
        self.register_buffer("firing", firing)
        self._pools: dict[Task, tuple[Floats, Integers]] = {}

    def fit(self, number: int, generator: np.random.Generator) -> Iterator[dict[str, Tensor]]:
        physics = _arrays(self.physics, Physics)
        if number == 0:
            measure(physics, [Logs.of(each) for each in self.logs.values()])
            _store(self.physics, physics)
            _store(self.reward, fit_reward(Steps.of(physics, list(self._tables.values()))))
        tables = list(self._tables.values())
        yield from em_round(physics, self.networks, self.firing, tables, number, generator)
        _store(self.physics, physics)

    def one_step_scores(self, held_out: Mapping[Task, Episodes], seed: int) -> dict[str, Score]:
        model = self.fitted()
        tables = [Logs.of(each).scaled(model.physics.scale) for each in held_out.values()]
        return one_step_scores(model, tables, seed)

    def training_tasks(self, extra_agents: int) -> Sequence[Task]:
        sizes = [task.layout.n_agents for task in self.logs]
        teams = np.arange(min(_SMALLEST_TEAM, *sizes), max(sizes) + extra_agents + 1)
        tasks = []
        for group in np.array_split(teams, min(_SIZE_GROUPS, len(teams))):
            fewest, most = int(group[0]), int(group[-1])
            like = min(self.logs, key=lambda task: task.episode_limit)
            layout = Layout(self._family, most, self._openings.most_enemies(most))
            name = f"{fewest} to {most} imagined agents"
            tasks.append(
                MixedSizes(name, layout, like.episode_limit, like.suite, like.best_return, fewest)
            )
        return tasks

    def make_env(self, task: Task, n_envs: int, seed: int) -> Environment:
        return ImaginedBattles(task, n_envs, seed, self.fitted(), partial(self._draw, task))

    def fitted(self) -> Fitted:
        physics, reward = _arrays(self.physics, Physics), _arrays(self.reward, Reward)
        return Fitted(physics, self.networks.arrays(), reward)

    @cached_property
    def _tables(self) -> dict[Task, Logs]:
        scale = _arrays(self.physics, Physics).scale
        return {task: Logs.of(each).scaled(scale) for task, each in self.logs.items()}

    @cached_property
    def _openings(self) -> Openings:
        return Openings(_arrays(self.physics, Physics), list(self._tables.values()))

    def _draw(
        self, task: Task, count: int, generator: np.random.Generator
    ) -> tuple[Floats, Integers]:
        if task not in self._pools:
            self._pools[task] = self._pool(task)
        units, kinds = self._pools[task]
        drawn = generator.integers(len(units), size=count)
        units = units[drawn]
        if isinstance(task, MixedSizes):
            shift(units, task.layout.n_agents, generator)
            if self._openings.is_fixed:  # random armies are uneven enough
                wound(units, task.layout.n_agents, generator)
        return units, kinds[drawn]

    def _check_units(self, task: Task) -> None:
        logged = [armies for each in self.logs if (armies := self._armies(each))]
        for side, army in enumerate(self._armies(task) or () if logged else ()):
            if new := {*army} - {name for armies in logged for name in armies[side]}:
                raise InputError(
                    f"{task.name} has a {min(new).removeprefix('is_')} that the logs never show "
                    "on that side, so the model cannot imagine it; choose a task of logged units"
                )

    def _pool(self, task: Task) -> tuple[Floats, Integers]:
        """Openings, [opening, unit, column], and their kinds. They follow from the logs alone."""
        if logs := self._tables.get(task):
            return logs.units[logs.episodes.starts], logs.kinds[logs.episodes.starts]
        if not isinstance(task, MixedSizes):
            self._check_units(task)
        n_allies, n_enemies = task.layout.n_agents, task.layout.n_enemies
        generator, types = np.random.default_rng([n_allies, n_enemies]), type_names(self._family)
        units = np.zeros((_POOL, n_allies + n_enemies, 5), np.float32)
        kinds = np.zeros((_POOL, n_allies + n_enemies), np.int64)
        for opening in range(_POOL):
            if isinstance(task, MixedSizes):
                size = int(generator.integers(task.fewest, n_allies + 1))
                counts = self._openings.draw_counts(size, None, generator)
            elif types != [""] and (armies := self._armies(task)):
                ours, theirs = ([army.get(name, 0) for name in types] for army in armies)
                counts = np.array([ours + [0] * len(types), [0] * len(types) + theirs])
            else:
                counts = self._openings.draw_counts(n_allies, n_enemies, generator)
            for first, army in zip(
                (0, n_allies), self._openings.draw(counts, generator), strict=True
            ):
                slots = slice(first, first + len(army.kinds))
                units[opening, slots], kinds[opening, slots] = army
        return units, kinds


def _arrays(holder: nn.Module, kind: type[Table]) -> Table:
    """A copy of the buffers, for NumPy and numba."""
    return kind(**{name: each.cpu().numpy().copy() for name, each in holder.named_buffers()})


def _store(holder: nn.Module, table: Physics | Reward) -> None:
    holder.load_state_dict({name: torch.from_numpy(each) for name, each in table._asdict().items()})
