"""Curves by algorithm, quality and size."""

import json

import pytest

from sd_cql.cli.main import main
from sd_cql.reports.contrasts import contrast_figure
from tests.reports.samples import columns_of, report_of, write_run
from tests.tiny_runs import refusal


@pytest.fixture
def study(tmp_path):
    for quality, size, augment, rate in [
        ("suboptimal", 120, "none", 0.4),
        ("suboptimal", 40, "none", 0.3),
        ("expert", 40, "none", 0.5),
        ("expert", 40, "symmetry", 0.7),
    ]:
        data = {"quality": quality, "origin": "generated", "episodes": size, "fingerprint": "f"}
        for seed in (1, 2):
            write_run(
                tmp_path,
                seed,
                rate + 0.1 * (seed - 1.5),
                algorithm="bc",
                task_set=f"four-rooms-{quality}",
                summary={"data": {"train": data}, "engine": "four_rooms"},
                augment=augment,
                offline_data_size=size,
                t_max=4000,
            )
    return tmp_path


@pytest.mark.parametrize(
    ("by", "fixed", "lines"),
    [
        ("quality", "bc, augment=none, 40 episodes", {"expert data": 50, "suboptimal data": 30}),
        ("size", "bc, augment=none, suboptimal data", {"40 episodes": 30, "120 episodes": 40}),
        (
            "algorithm",
            "expert data, 40 episodes",
            {"bc, augment=none": 50, "bc, augment=symmetry": 70},
        ),
    ],
)
def test_lines_differ_in_one_thing_and_have_intervals(study, by, fixed, lines):
    figure = contrast_figure([each.comparison for each in report_of(study).results], by)
    titles = [axes.get_title().replace("\n", " ") for axes in figure.axes]
    assert titles == [f"{fixed} {task}" for task in ("train", "reachable", "unreachable")]
    legend = [text.get_text() for text in figure.legends[0].get_texts()]
    assert legend == [f"{label} (2 seeds)" for label in lines]
    axes = figure.axes[-1]
    for line, band, mean in zip(axes.lines, axes.collections, lines.values(), strict=True):
        assert line.get_ydata() == pytest.approx([mean / 2, mean])
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(min(mean + 63.531, 100))


def test_report_writes_the_picture_or_says_why_not(study, capsys):
    words = ["report", str(study / "sacred/1"), str(study / "sacred/3"), "--by"]
    out = ["--out", str(study / "report")]
    assert "add --out DIR" in refusal([*words, "size"], capsys)
    assert "did you mean 'size'" in refusal([*words, "sizes", *out], capsys)
    assert "differ in quality alone" in refusal([*words, "quality", *out], capsys)
    assert main([*words, "size", *out]) == 0
    assert (study / "report/curves-by-size.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_that_lacks_later_settings_pools_with_a_new_one(tmp_path):
    path = write_run(tmp_path, 1) / "config.json"
    settings = json.loads(path.read_text())
    for key in ("optimizer", "weight_decay", "return_weighting"):
        del settings[key]
    settings |= {"augment": "none", "task_file": None}  # which every run once stored
    path.write_text(json.dumps(settings))
    write_run(tmp_path, 2)
    assert columns_of(tmp_path) == [{"sd_cql": [1, 2]}]
