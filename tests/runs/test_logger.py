import math
import subprocess
import sys

import numpy as np
import pytest

from sd_cql.components.episodes import Outcomes
from sd_cql.runs.logger import EPISODES, METRICS, Logger, rewind
from sd_cql.runs.summary import TaskResult

ENTRIES = [(-4, "train"), (0, "train"), (4, "train"), (4, "test"), (10, "train"), (10, "test")]


def write(folder, entries):
    """Returns all that reached Sacred's sink."""
    folder.mkdir(exist_ok=True)
    seen = []
    records = Logger(folder, lambda *figure: seen.append(figure), use_tensorboard=False)
    outcomes = Outcomes(
        won=np.array([True, False]), returns=np.array([20.0, 1.5]), lengths=np.array([9, 30])
    )
    for step, kind in entries:
        if kind == "train":
            records.scalars(step, {"train/loss": step / 3})
        else:
            records.evaluation(step, [TaskResult("3m", "source", outcomes, 0, 60)])
    return seen


def test_a_test_gives_a_row_an_episode(tmp_path):
    seen = write(tmp_path, [(4, "test")])
    assert (tmp_path / EPISODES).read_text().splitlines()[1:] == [
        "4,3m,source,0,1,20.000000,9",
        "4,3m,source,1,0,1.500000,30",
    ]
    assert ("test/3m/return_mean", 10.75, 4) in seen


@pytest.mark.parametrize(("step", "kept"), [(-math.inf, 0), (-4, 1), (0, 2), (4, 3), (7, 4)])
def test_files_cut_anywhere_after_a_checkpoint_are_completed_exactly(tmp_path, step, kept):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    expected = write(whole, ENTRIES)
    write(cut, ENTRIES[:kept])
    sizes = {name: len((cut / name).read_bytes()) if kept else 0 for name in (METRICS, EPISODES)}
    rng = np.random.default_rng(0)
    for _ in range(40):
        for name, size in sizes.items():
            content = (whole / name).read_bytes()
            (cut / name).write_bytes(content[: rng.integers(size, len(content) + 1)])
        rewind(cut, step)
        assert write(cut, ENTRIES[kept:]) == expected
        for name in sizes:
            assert (cut / name).read_bytes() == (whole / name).read_bytes()


def test_a_damaged_line_loses_no_other(tmp_path):
    expected = write(tmp_path, ENTRIES[:3])
    content = b"\0\0[\n" + (tmp_path / METRICS).read_bytes()
    (tmp_path / METRICS).write_bytes(content)
    rewind(tmp_path, 4)
    assert (write(tmp_path, []), (tmp_path / METRICS).read_bytes()) == (expected, content)


def test_tensorboard_loads_without_scipy_misc():
    program = (
        "import sys, scipy; sys.modules['scipy.misc'] = None\n"
        "from sd_cql.runs.logger import import_tensorboard\n"
        "print(import_tensorboard().Logger.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Logger\n"
