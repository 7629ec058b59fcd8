"""Steps per second of the built-in simulator on one core, beside SMAX where jaxmarl is installed.

Both play uniformly random available actions and build observations, state and available actions
at every step. Choosing actions and resetting are timed too; only unfinished episodes count.
Set SMAX_PYTHON to the interpreter of another environment that has jaxmarl.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.fidelity.policies import RandomTeam
from sd_cql.envs.lookup import find_task
from sd_cql.envs.smac.simulator.environment import BattleEnvironment

MAPS = ("3m", "10m_vs_11m", "27m_vs_30m", "3s5z", "6h_vs_8z")
BATCH_SIZES = (32, 256, 1024)
REPEATS = 5
SECONDS = 0.2  # of CPU time in each repeat, at least


def simulator_rate(name, n_envs):
    """The median of steps per second of CPU time."""
    with BattleEnvironment(find_task(name), n_envs, seed=0, threads=1) as env:
        team = RandomTeam(seed=0)
        env.step(team.act(env.reset()))  # compiles
        return median(_play_for_a_while(env, team) for _ in range(REPEATS))


def smax_rates(name):
    """SMAX's rate by batch size, measured in a process of its own. Empty without jaxmarl."""
    python = os.environ.get("SMAX_PYTHON") or sys.executable
    command = [python, Path(__file__).with_name("smax_speed.py"), name]
    try:
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot time SMAX ({error}); set SMAX_PYTHON to a Python with a working jaxmarl")
    return dict(json.loads(output.splitlines()[-1]))


def main():
    """Print a line of rates for each map and simulator, and the ratio of the best ones."""
    print("Steps a second on one core, with random actions and observations built (batch size).")
    for name in MAPS:
        ours = {n_envs: simulator_rate(name, n_envs) for n_envs in BATCH_SIZES}
        print(f"{name:<11} built-in {_listed(ours)}", flush=True)
        if theirs := smax_rates(name):
            ratio = max(ours.values()) / max(theirs.values())
            print(f"{name:<11} SMAX     {_listed(theirs)}; best against best: {ratio:.1f}x")
        else:
            print(f"{name:<11} SMAX     not timed: install jaxmarl, or set SMAX_PYTHON")


def _play_for_a_while(env, team):
    steps, start = 0, time.process_time()
    while time.process_time() - start < SECONDS:
        step = env.reset()
        while running := int((~step.done).sum()):
            steps += running
            step = env.step(team.act(step))
    return steps / (time.process_time() - start)


def _listed(rates):
    return ", ".join(f"{rate:,.0f} ({n_envs:,})" for n_envs, rate in rates.items())


if __name__ == "__main__":
    main()
