"""A stopped run, resumed, leaves what a run never stopped leaves."""

import json
import shutil
import signal

import pytest

from sd_cql.cli.main import main
from sd_cql.envs.smac import suite
from sd_cql.runs import checkpoints
from sd_cql.utils.locks import locked
from tests.tiny_runs import (
    at,
    command,
    contents,
    enter_project,
    events,
    outcome,
    read_json,
    refusal,
    saved_steps,
    spawn,
    status,
    stopped,
    unbroken,
    write_data,
)

RESUME = ["resume", "results/sacred/1"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    return enter_project(tmp_path / "project", monkeypatch)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        run = enter_project(tmp_path_factory.mktemp("template"), patch)
        assert stopped(command(), "update", 14) == 143
    return run


@pytest.fixture
def interrupted(run, template):
    """A run with checkpoints at steps 10 and 14."""
    shutil.copytree(template, run)
    edit_json(run / "start.json", working_directory=str(run.parents[2]))
    return run


def edit_json(path, **changes):
    path.write_text(json.dumps(read_json(path) | changes))


@pytest.mark.parametrize(
    ("algorithm", "moment", "step", "number"),
    [
        ("relational", "update", 14, signal.SIGTERM),
        ("relational", "update", -6, signal.SIGTERM),  # in the probe
        ("relational", "update", -2, signal.SIGTERM),  # in the critic
        ("omiga", "update", 14, signal.SIGTERM),
        ("sd_cql_e2e", "update", 14, signal.SIGTERM),
        ("sd_cql", "update", 14, signal.SIGTERM),  # between two lines of the log
        ("odis", "update", -8, signal.SIGTERM),
        ("odis", "update", 14, signal.SIGTERM),
        ("bc_t", "save", 10, signal.SIGINT),
        ("bc_t", "tested", 16, signal.SIGTERM),
        ("bc_t", "test", 20, signal.SIGTERM),  # the final one
    ],
)
def test_a_signal_saves_and_resuming_ends_the_same(run, algorithm, moment, step, number):
    assert stopped(command(algorithm), moment, step, number) == 128 + number
    assert (status(run), saved_steps(run)[-1]) == ("INTERRUPTED", step)
    assert not (run / "summary.json").exists()
    assert main(RESUME) == 0
    assert outcome(run) == unbroken(algorithm)
    assert [each.name for each in run.parent.iterdir()] == ["1"]


@pytest.mark.parametrize(
    ("algorithm", "moment", "step", "saved"),
    [
        ("bc_t", "tested", 8, []),
        ("sd_cql", "save", 20, [10]),
        ("odis", "update", -2, [-10]),
        ("odis", "tested", 8, [-10, 0]),
        ("relational", "update", -2, [-5]),
        ("omiga", "update", 14, [10]),
    ],
)
def test_a_killed_run_resumes_to_the_same_end(run, algorithm, moment, step, saved):
    stop = (moment, step, signal.SIGKILL)
    assert spawn(run.parents[2], command(algorithm), stop=stop) == [-signal.SIGKILL]
    assert (status(run), saved_steps(run)) == ("RUNNING", saved)
    assert main(RESUME) == 0
    assert outcome(run) == unbroken(algorithm)
    assert not list(run.rglob("*.draft"))


def test_an_online_run_resumes_with_its_replay_buffer(run):
    assert main(command("qmix_cpu")) == 0
    whole = outcome(run)
    for step in saved_steps(run)[1:]:
        shutil.rmtree(run / f"models/{step}")
    (run / "summary.json").unlink()
    assert main(RESUME) == 0
    assert outcome(run) == whole


def test_only_the_latest_checkpoints_keep_a_large_replay_buffer(run, monkeypatch, capsys):
    monkeypatch.setattr(checkpoints, "_SOURCE_BYTES", 1)
    assert main(command("qmix_cpu")) == 0
    first, *_ = steps = saved_steps(run)
    assert [e for e in steps if (run / f"models/{e}/source.pt").exists()] == steps[-2:] != steps
    assert main(["with", f"checkpoint_path={run}", f"load_step={first}", "t_max=400"]) == 0
    assert "holds no replay buffer of 3m" in capsys.readouterr().out


def test_relational_measures_its_data_once_in_a_run_and_again_in_the_next(run, capsys):
    assert stopped(command("relational"), "update", 14) == 143
    assert main(RESUME) == 0
    assert capsys.readouterr().out.count("Exploration in the data") == 1
    assert main(["with", f"checkpoint_path={run}", "t_max=24", "min_exploration=1"]) == 0
    assert "Too little to improve on" in capsys.readouterr().out
    later = run.with_name("2")
    assert saved_steps(later) == [24]
    assert "advantage_loss" not in (later / "metrics.jsonl").read_text()


def test_a_run_stopped_again_and_again_ends_the_same(run):
    assert stopped(command("odis"), "update", -12) == 143
    settings = (run / "config.json").read_text()
    for step in (-2, 0, 2, 8, 20):
        assert stopped(RESUME, "update", step) == 143
    assert main(RESUME) == 0
    assert outcome(run) == unbroken("odis")
    assert (run / "config.json").read_text() == settings
    earlier = read_json(run / "run.json")["meta"]["earlier_attempts"]
    assert [each["status"] for each in earlier] == ["INTERRUPTED"] * 6
    assert (run / "cout.txt").read_text().count("Stopped at step") == 6


@pytest.mark.parametrize("algorithm", ["bc_r", "updet", "stairs"])
def test_the_other_algorithms_resume_exactly(run, algorithm):
    words = command(algorithm, t_max=4, test_nepisode=1)
    assert stopped(words, "update", 2) == 143
    assert main(RESUME) == main(words) == 0
    assert outcome(run) == outcome(run.with_name("2"))


def test_eight_runs_started_together_keep_separate_records(run):
    commands = [command(seed=seed, t_max=4) for seed in range(1, 9)]
    assert spawn(run.parents[2], *commands) == [0] * 8
    runs = {read_json(each / "config.json")["seed"]: each for each in run.parent.iterdir()}
    assert sorted(each.name for each in runs.values()) == list("12345678")
    for seed, each in runs.items():
        assert read_json(each / "summary.json")["seed"] == seed
        assert read_json(each / "models/4/checkpoint.json")["settings"]["seed"] == seed
        lines = map(json.loads, (each / "metrics.jsonl").read_text().splitlines())
        losses = [line["train/loss"] for line in lines if "train/loss" in line]
        assert [v for _, name, v in events(each) if name == "train/loss"] == pytest.approx(losses)
    assert len({(each / "models/4/agent.pt").read_bytes() for each in runs.values()}) == 8


def test_half_written_rows_and_an_empty_run_json_do_no_harm(interrupted):
    for name, text in (("metrics.jsonl", '{"step": 1'), ("episodes.csv", "1")):
        with (interrupted / name).open("a") as file:
            file.write(text)
    for name in ("run.json", "metrics.json", "config.json"):
        (interrupted / name).write_text("")
    assert main(RESUME) == 0
    assert outcome(interrupted) == unbroken()


def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(interrupted, capsys):
    (interrupted / "models/14/training.pt").write_bytes(b"half")
    assert main(RESUME) == 0
    assert "models/14 is damaged" in capsys.readouterr().out
    assert outcome(interrupted) == unbroken()
    (kept,) = interrupted.glob("models/14.damaged-*/training.pt")
    assert kept.read_bytes() == b"half"


def test_a_run_that_saves_no_model_starts_again(run, capsys):
    assert stopped(command(save_model=False), "update", 14) == 143
    assert main(RESUME) == 0
    assert "starts again" in capsys.readouterr().out
    for name in ("summary.json", "metrics.jsonl", "episodes.csv"):
        assert (run / name).read_text() == unbroken()[name]


def test_a_run_from_a_checkpoint_starts_again_from_that_one(interrupted):
    words = ["with", "checkpoint_path=results/sacred/1", "use_cuda=False", "threads=1"]
    assert main(words) == 0
    assert stopped(words, "update", 16) == 143
    shutil.rmtree(interrupted.with_name("3") / "models")
    assert main(RESUME) == 0  # now the first run's latest checkpoint is another
    assert main(["resume", "results/sacred/3"]) == 0
    assert outcome(interrupted.with_name("3")) == outcome(interrupted.with_name("2"))


def test_an_evaluation_can_be_resumed(interrupted):
    assert main(["with", "checkpoint_path=results/sacred/1", "evaluate=True"]) == 0
    run = interrupted.with_name("2")
    summary, episodes = (run / "summary.json").read_text(), (run / "episodes.csv").read_text()
    edit_json(run / "run.json", status="RUNNING")
    (run / "summary.json").unlink()
    assert main(["resume", str(run)]) == 0
    assert (run / "summary.json").read_text() == summary
    assert (status(run), (run / "episodes.csv").read_text()) == ("COMPLETED", episodes)


def test_another_working_directory_will_do(interrupted, tmp_path, monkeypatch):
    write_data(tmp_path / "data", seed=1)  # not the run's data, though of the same name
    monkeypatch.chdir(tmp_path)
    assert main(["resume", "project/results/sacred/1/models/10"]) == 0
    assert outcome(interrupted) == unbroken()
    assert not (tmp_path / "results").exists()


def test_the_project_or_its_data_may_move(interrupted, tmp_path, monkeypatch, capsys):
    moved = interrupted.parents[2].rename(tmp_path / "moved")
    monkeypatch.chdir(moved)
    assert stopped(RESUME, "update", 16) == 143
    (moved / "data").rename(tmp_path / "elsewhere")
    assert "offline_data_folder data is not a folder" in refusal(RESUME, capsys)
    assert main([*RESUME, "with", "offline_data_folder=../elsewhere"]) == 0
    assert outcome(moved / "results/sacred/1") == unbroken()


def test_the_settings_files_may_be_gone(run):
    own = run.parents[2] / "own.yaml"
    own.write_text("extends: bc_t\nname: bc_t\n")
    assert stopped([f"--config={own}", *command()[1:]], "update", 14) == 143
    own.unlink()
    assert main(RESUME) == 0
    assert outcome(run) == unbroken()


def test_a_game_installed_since_is_not_used(interrupted, monkeypatch):
    monkeypatch.setattr(suite, "game_is_installed", lambda: True)
    assert main(RESUME) == 0
    assert outcome(interrupted) == unbroken()


def test_a_finished_run_is_left_alone(run, capsys):
    assert main(command(t_max=2)) == 0
    before = contents(run)
    assert main(RESUME) == 0
    assert "has finished already" in capsys.readouterr().out
    assert contents(run) == before


def test_a_run_still_going_is_left_alone(run, capsys):
    lines = []
    with at("update", 12, lambda *_: lines.append(refusal(RESUME, capsys))):
        assert main(command()) == 0
    assert "is still running" in lines[0]
    assert outcome(run) == unbroken()


def test_refusals_change_nothing(interrupted, capsys):
    start, card = interrupted / "start.json", interrupted / "models/14/checkpoint.json"
    project = interrupted.parents[2]

    def refused(*more):
        before = contents(interrupted)
        line = refusal([*RESUME, *more], capsys)
        assert contents(interrupted) == before
        return line

    assert "to set t_max, go on in a new run with checkpoint_path=" in refused("t_max=40")
    assert "threads must be a whole number" in refused("with", "threads=many")
    with locked(interrupted / ".lock", ""):
        assert "still running" in refused()
    for path, changes, expected in (
        (start, {"engine": "sc2"}, "StarCraft II"),
        (start, {"format": 99}, "newer release"),
        (start, {"settings": 3}, "start.json is missing or damaged"),
        (card, {"format": 99}, "newer release"),
    ):
        original = path.read_text()
        edit_json(path, **changes)
        assert expected in refused()
        path.write_text(original)
    write_data(project / "data", seed=1)
    assert "the data of 3m is not what" in refused()
    start.unlink()
    assert "checkpoint_path=" in refused()


@pytest.mark.parametrize("path", ["nowhere", "data"])
def test_what_is_no_run_is_refused(run, capsys, path):
    assert "is not a run directory" in refusal(["resume", path], capsys)
