import threading
from unittest.mock import Mock

import numba
from numba.core import event

from sd_cql.runners import trainer
from sd_cql.utils import activity, console, jit
from tests import tiny_runs


def test_a_log_file_gets_no_bar_and_a_time_left_that_ignores_the_first_round(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(console.time, "monotonic", lambda: now[0])
    screen = console.Console()
    with screen.progress(-100, 200):
        for now[0], steps in ((500, 20), (536, 80)):
            screen.advance(steps)
            screen.say(screen.time_left())
        assert screen.seconds_left(measured_for=60) is None
    assert screen.transcript == ["?", "01:30"]
    assert tuple(capsys.readouterr()) == ("?\n01:30\n", "")


def test_a_silence_is_broken_with_the_innermost_activity(monkeypatch):
    lines, has_spoken = [], threading.Event()
    monkeypatch.setattr(console, "say", lambda line: (lines.append(line), has_spoken.set()))
    monkeypatch.setattr(console, "_POLL", 0.001)
    for name in ("_FIRST_WAIT", "_WAIT"):
        monkeypatch.setattr(console, name, 0)
    screen = console.Console()
    with activity.doing("Testing"), activity.doing("Compiling"), screen.breaking_silences():
        has_spoken.wait(60)
    assert lines[0].endswith("] Compiling")
    assert not screen.transcript
    assert activity.innermost() is None


def test_compiling_is_an_activity():
    def one():
        return 1

    one.__module__, seen = jit.__name__, []
    listener = Mock(event.Listener, notify=lambda _: seen.append(activity.innermost()))
    with event.install_listener("numba:run_pass", listener):
        assert numba.njit(one)() == 1
    assert seen[0].startswith("Compiling sd_cql.utils.jit")
    assert activity.innermost() is None


def test_a_run_of_hours_names_the_short_budget_once(tmp_path, monkeypatch, capsys):
    tiny_runs.enter_project(tmp_path, monkeypatch)
    monkeypatch.setattr(trainer.Console, "seconds_left", lambda *_: 7200)
    assert tiny_runs.main(tiny_runs.command("bc_t", t_max=3, use_tensorboard=False)) == 0
    (line,) = (each for each in capsys.readouterr().out.splitlines() if "budget=cpu" in each)
    assert "2:00:00" in line
