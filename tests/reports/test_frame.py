from pathlib import Path

import pytest

from sd_cql.reports.frame import results_frame
from sd_cql.runs.rows import read_results, save_rows
from sd_cql.utils.errors import InputError
from tests.reports.samples import write_run

pytest.importorskip("pandas")


@pytest.fixture(autouse=True)
def _runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run(Path("results"), 1, [1.0, 0.5, 0.0], lr=0.1, t_max=1000)
    write_run(Path("results"), 2, [0.5, 0.5, 0.5], lr=0.1, t_max=1000)
    write_run(Path("results"), 1, 0.25, lr=0.2, t_max=1000)


def test_a_row_for_each_run_and_task():
    frame = results_frame([Path("results")])
    assert len(frame) == 9
    unseen = frame[frame.role == "unseen"]
    assert unseen.groupby("lr").win_rate.mean().to_dict() == {0.1: 0.375, 0.2: 0.25}
    assert set(frame.method) == {"sd_cql, lr=0.1", "sd_cql, lr=0.2"}
    assert frame.return_mean.isna().all()


def test_curves_are_the_same_from_saved_rows():
    save_rows(Path("runs.jsonl"), read_results([Path("results")])[0])
    for source in ("results", "runs.jsonl"):
        frame = results_frame([Path(source)], curves=True).query("lr == 0.2 and task == '5m'")
        assert dict(zip(frame.step, frame.win_rate, strict=True)) == {500: 0.125, 1000: 0.25}


def test_no_win_rate_is_made_up_and_no_run_is_dropped_in_silence():
    write_run(Path("other"), summary={"has_wins": False}, t_max=500)
    (write_run(Path("other"), 2, t_max=500) / "summary.json").unlink()
    with pytest.warns(UserWarning, match="left out: other/sacred/2"):
        frame = results_frame([Path("other")])
    assert frame.win_rate.isna().all()
    assert len(frame.attrs["notes"]) == 1
    with pytest.raises(InputError, match="no finished, tested run"):
        results_frame([Path("other/sacred/2")])
