"""From logged steps, which have one row each, to episodes, which have a final row too."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sd_cql.components.episodes import Episodes, ranges
from sd_cql.components.layout import Layout


def from_steps(
    layout: Layout,
    steps: Mapping[str, NDArray[Any]],
    lengths: NDArray[np.int64],
    is_terminal: NDArray[np.bool_],
    has_final: NDArray[np.bool_],
    finals: Mapping[str, NDArray[Any]],
) -> Episodes:
    """Episodes from checked steps, with nothing made up in place of a final observation.

    Args:
        steps: `obs`, `state`, `avail_actions`, `actions`, `reward` and any `alive`, [step, ...].
        finals: Some of them after each episode's last step, [episode, ...]. The others repeat.

    An episode that was cut short, and has no final observation, ends a step early. Its last step
    serves as the final row and keeps its reward. If that was its only step, it is left out.
    """
    stops = np.cumsum(lengths)
    is_shortened = ~is_terminal & ~has_final
    kept = lengths > is_shortened
    played = (lengths - is_shortened)[kept]
    rows = np.minimum(
        ranges((stops - lengths)[kept], played + 1), np.repeat(stops[kept] - 1, played + 1)
    )
    fields = {name: each[rows] for name, each in steps.items()}
    is_terminal, has_final, is_shortened = is_terminal[kept], has_final[kept], is_shortened[kept]
    last = np.cumsum(played + 1) - 1
    for name, each in finals.items():
        fields[name][last[has_final]] = each[kept][has_final]
    available = fields["avail_actions"]
    available[last, :, 0] |= ~available[last].any(-1)
    fields["actions"][last[~is_shortened]] = available[last[~is_shortened]].argmax(-1)
    available[last[is_terminal & ~has_final]] = False
    fields["reward"][last[~is_shortened]] = 0
    fields["terminated"] = np.zeros(len(rows), bool)
    fields["terminated"][last - 1] = is_terminal
    return Episodes(layout, played, **fields)


def ending_notes(is_terminal: NDArray[np.bool_], has_final: NDArray[np.bool_]) -> list[str]:
    """What to tell the user of how `from_steps` ends these episodes."""
    note = (
        "a time-out without its final observation is bootstrapped from its last step, whose "
        "reward counts in the return; one of a single step is left out"
    )
    return [note] * bool((~is_terminal & ~has_final).any())
