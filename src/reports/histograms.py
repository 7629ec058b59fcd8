"""The returns of datasets as histograms, a panel each."""

import math
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sd_cql.components.files import atomic
from sd_cql.reports.labels import plain
from sd_cql.reports.plots import COLOURS, encoded, plain_style
from sd_cql.reports.surveys import Survey

_BINS = 30
_COLUMNS = 3
_TITLE_WIDTH = 52  # characters


def write_histograms(path: Path, surveys: Sequence[Survey]) -> None:
    with plain_style():
        content = encoded(histograms(surveys), path.suffix.lower()[1:])
    with atomic(path) as draft:
        draft.write_bytes(content)


def histograms(surveys: Sequence[Survey]) -> Figure:
    """Datasets of one task share their bins."""
    columns = min(_COLUMNS, len(surveys))
    rows = math.ceil(len(surveys) / columns)
    figure = Figure(figsize=(4.2 * columns, 3 * rows), layout="constrained")
    shared = os.path.commonpath([each.path.absolute().parent for each in surveys])
    for place, found in enumerate(surveys, 1):
        kin = np.concatenate([each.returns for each in surveys if each.task == found.task])
        low, high = kin.min(), kin.max()
        margin = 0.5 * max(1, abs(high) / 100) if np.isclose(low, high) else 0
        axes = figure.add_subplot(rows, columns, place)
        axes.hist(found.returns, _BINS, range=(low - margin, high + margin), color=COLOURS[0])
        mean = found.returns.mean()
        axes.axvline(mean, color=COLOURS[5], label=f"mean {mean:.2f}")
        name = plain(f"{found.task.name}: {found.path.absolute().relative_to(shared)}")
        title = "\n".join(textwrap.fill(line, _TITLE_WIDTH) for line in (name, found.origin))
        axes.set(title=title, xlabel="return", ylabel="episodes")
        axes.legend()
    return figure
