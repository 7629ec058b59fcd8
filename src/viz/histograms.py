"""The returns of datasets as histograms, a panel each."""

import math
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sd_cql.utils.files import atomic
from sd_cql.utils.plots import COLOURS, encoded, plain_style
from sd_cql.utils.text import plain
from sd_cql.viz.dataset_stats import DatasetStats

_BINS = 30
_COLUMNS = 3
_TITLE_WIDTH = 52  # characters


def write_histograms(path: Path, datasets: Sequence[DatasetStats]) -> None:
    with plain_style():
        content = encoded(histograms(datasets), path.suffix.lower()[1:])
    with atomic(path) as draft:
        draft.write_bytes(content)


def histograms(datasets: Sequence[DatasetStats]) -> Figure:
    """Datasets of one task share their bins."""
    columns = min(_COLUMNS, len(datasets))
    rows = math.ceil(len(datasets) / columns)
    figure = Figure(figsize=(4.2 * columns, 3 * rows), layout="constrained")
    shared = os.path.commonpath([each.path.absolute().parent for each in datasets])
    for place, found in enumerate(datasets, 1):
        related = np.concatenate([each.returns for each in datasets if each.task == found.task])
        low, high = related.min(), related.max()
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
