"""No game, worker or temporary folder outlives the program, however it ends."""

import os
import signal
import subprocess
import sys

import pytest

from tests.envs.smac.game.installed import wait_until
from tests.envs.smac.game.test_environment import make

NEVER_CLOSES = """
import os, sys
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.game.environment import StarCraftEnvironment
from sd_cql.envs.smac.game.pool import GamePool, GameSettings

env = StarCraftEnvironment(find_task("3m"), 2, GamePool(GameSettings(2), 0))
env.reset()
"""
STEP = "env.step([[1, 1, 1]] * 2)\n"


def everything_is_gone(installed):
    leftovers = installed.running("game") + installed.running("worker")
    return not leftovers and not list(installed.temporary.iterdir())


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("1 / 0", 1), ("os._exit(0)", 0)])
def test_a_program_that_never_closes_its_environment(fake_smac, ending, status):
    assert subprocess.run([sys.executable, "-c", NEVER_CLOSES + ending]).returncode == status
    assert len(fake_smac.events("launch")) == 2
    wait_until(lambda: everything_is_gone(fake_smac))


@pytest.mark.parametrize(
    ("name", "workers_too"),
    [("SIGINT", False), ("SIGTERM", False), ("SIGKILL", False), ("SIGKILL", True)],
)
def test_a_program_killed_while_a_game_is_stalled(fake_smac, name, workers_too):
    fake_smac.add_fault("stall")
    # A test run in the background would pass on an ignored SIGINT.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    with subprocess.Popen([sys.executable, "-c", script + NEVER_CLOSES + STEP]) as program:
        try:
            wait_until(lambda: fake_smac.events("stall"))
            if workers_too:
                program.send_signal(signal.SIGSTOP)
                fake_smac.kill("worker")
                fake_smac.kill("worker")
            assert len(fake_smac.running("game")) == 2
        finally:
            program.send_signal(signal.Signals[name])
    wait_until(lambda: everything_is_gone(fake_smac))


def test_a_forked_child_leaves_its_parents_games_alone(fake_smac):
    fork = "if os.fork() == 0: sys.exit()\nos.wait()\n"
    script = NEVER_CLOSES + fork + STEP + "print(env.crashes)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n"


def test_close_ends_a_paused_game_and_worker(fake_smac):
    with make() as env:
        env.reset()
        for role in ("game", "worker"):
            os.kill(fake_smac.running(role)[0], signal.SIGSTOP)
    wait_until(lambda: everything_is_gone(fake_smac))


def test_a_forgotten_environment_takes_its_games_with_it(fake_smac):
    make().reset()
    assert len(fake_smac.events("launch")) == 1
    wait_until(lambda: everything_is_gone(fake_smac))
