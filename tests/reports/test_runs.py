import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sd_cql.reports.rendering import as_csv, as_text
from sd_cql.reports.tables import lay_out
from sd_cql.runs.finished import read_runs
from sd_cql.utils.errors import InputError
from tests.reports.samples import report_of, write_run


def rewrite(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_each_run_is_read_once_however_it_is_reached(tmp_path):
    first, second = write_run(tmp_path / "a", 1), write_run(tmp_path / "b" / "deep", 2)
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    (tmp_path / "b" / "nowhere").symlink_to(tmp_path / "gone")
    (tmp_path / "b" / "itself").symlink_to("itself")
    shutil.copytree(first, tmp_path / ".trash")
    runs, notes = read_runs([first / "summary.json", tmp_path, second])
    assert ([run.folder for run in runs], notes) == ([first, second], [])


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="gone is not a folder"):
        read_runs([tmp_path / "gone"])


@pytest.mark.parametrize(
    ("status", "words"),
    [("RUNNING", "running or killed"), ("INTERRUPTED", "interrupted"), ("FAILED", "failed")],
)
@pytest.mark.parametrize("step", [300, -1200])
def test_an_unfinished_run_is_flagged_with_its_step(tmp_path, status, words, step):
    folder = write_run(tmp_path, 7)
    (folder / "summary.json").unlink()
    rewrite(folder / "run.json", status=status)
    (folder / "metrics.jsonl").write_text(f'{{"step": {step}, "train/loss": 1}}\n{{"step": 4')
    state = f"sd_cql on toy, seed 7: {words} at step {step:,} of 10,000"
    assert read_runs([tmp_path]) == ([], [f"Unfinished, left out: {folder} ({state})"])


def test_a_run_killed_before_it_wrote_anything_is_flagged(tmp_path):
    (tmp_path / "sacred" / "1").mkdir(parents=True)
    (note,) = read_runs([tmp_path])[1]
    assert note.startswith("Unfinished")


DAMAGE = {
    "cut short": lambda run: (run / "summary.json").write_text('{"format": 1, "alg'),
    "empty": lambda run: (run / "summary.json").write_text(""),
    "binary": lambda run: (run / "summary.json").write_bytes(bytes(range(255, 0, -1))),
    "a list": lambda run: (run / "summary.json").write_text("[1]"),
    "nested": lambda run: (run / "summary.json").write_text("[" * 100_000),
    "no summary": lambda run: (run / "summary.json").unlink(),
    "no settings": lambda run: (run / "config.json").unlink(),
    "no tasks": lambda run: rewrite(run / "summary.json", tasks={}),
    "no engine": lambda run: rewrite(run / "summary.json", engine=None),
    "NaN": lambda run: rewrite(
        run / "summary.json", tasks={"3m": {"role": "source", "win_rate": float("nan")}}
    ),
    "percent": lambda run: rewrite(
        run / "summary.json", tasks={"3m": {"role": "source", "win_rate": 75}}
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_is_named_and_the_rest_are_read(tmp_path, damage):
    before, damaged, after = (write_run(tmp_path, seed) for seed in (1, 2, 3))
    DAMAGE[damage](damaged)
    runs, (note,) = read_runs([tmp_path])
    assert [run.folder for run in runs] == [before, after]
    assert note.startswith(f"Damaged, left out: {damaged} (")


def test_a_newer_format_is_not_guessed_at(tmp_path):
    write_run(tmp_path, summary={"format": 99})
    runs, (note,) = read_runs([tmp_path])
    assert not runs
    assert "upgrade sd-cql" in note


def test_damaged_metrics_cost_only_their_points(tmp_path):
    gap, lost = write_run(tmp_path, 1, 0.5), write_run(tmp_path, 2, 0.5)
    path = gap / "metrics.jsonl"
    path.write_text(path.read_text()[:-20])
    (lost / "metrics.jsonl").unlink()
    runs, notes = read_runs([tmp_path])
    assert [sorted(run.curve) for run in runs] == [list(range(500, 10_000, 500)), []]
    assert [run.scores["3m"] for run in runs] == [50, 50]
    assert [note.split(" (")[0] for note in notes] == [
        f"Gap in a curve: {gap}",
        f"No curve: {lost}",
    ]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_no_value_in_any_field_stops_a_report(tmp_path_factory, data):
    root = tmp_path_factory.mktemp("any")
    short = {"task_set": "marine-single", "t_max": 100, "offline_data_shuffle": True}
    good = write_run(root, 1, **short)
    odd = write_run(root, 2, origin=good, evaluate=data.draw(st.booleans()), **short)
    path = odd / data.draw(st.sampled_from(["summary.json", "config.json", "origin.json"]))
    key = data.draw(st.sampled_from(sorted(json.loads(path.read_text()))))
    rewrite(path, **{key: data.draw(JSON)})
    report = report_of(root, paper=True)
    assert "50.0" in as_text(report, lay_out(report, task_intervals=True))
    assert "measured" in as_csv(report, [])
