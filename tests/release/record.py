"""Write what a release stores, for `test_release.py` to open in every later one.

    PYTHONPATH=RELEASE/typecheck:RELEASE python tests/release/record.py FOLDER

RELEASE is a checkout of the release, and FOLDER is named for its commit. A folder that exists gets
only its `scores.npz`. What a release wrote never changes.
"""

import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from playing import OBSERVATIONS, SEEN, played

import sd_cql
from sd_cql.cli.main import main

RUN = "seed=1 t_max=6 test_nepisode=4 threads=1 use_cuda=False use_tensorboard=False"
SMALL = "batch_size=2 entity_embed_dim=4 feed_forward_dim=4"
BATTLE = f"task_set=toy test_tasks=3m,4m offline_data_folder=data {SMALL}"
MIXER = "hypernet_embed=4 mixing_embed_dim=4"
MIXED = f"{BATTLE} {MIXER} attn_embed_dim=2 target_update_interval=2"
ROOMS = "train_tasks=tuning test_tasks=validation batch_size=4 hidden_dim=4 hidden_layers=1"
EXPLORED = "probe_steps=2 min_exploration=0 critic_steps=5"
ONLINE = f"rnn_hidden_dim=4 {MIXER} batch_size=2 batch_size_run=2"
COMMANDS = {
    "bc_t": f"--config=bc_t with {BATTLE} agent_id_bits=3",
    "bc_r": f"--config=bc_r with {BATTLE}",
    "cfcql": f"--config=cfcql with {MIXED} pretrain_steps=2",
    "hissd": f"--config=hissd with {MIXED}",
    "odis": f"--config=odis with {MIXED} pretrain_steps=4",
    "stairs": f"--config=stairs with {MIXED}",
    "sd_cql": f"--config=sd_cql with {MIXED} skill_dim=2 cql_samples=4",
    "sd_cql_plus": f"--config=sd_cql_plus with {BATTLE}",
    "relational": f"--config=relational with {BATTLE} {EXPLORED}",
    "qmix_cpu": f"--config=qmix_cpu --env-config=sc2 with {ONLINE}",
    "hindsight_q": f"--config=hindsight_q --env-config=four_rooms with {ROOMS}",
    "wsac_n": f"--config=wsac_n --env-config=four_rooms with {ROOMS} n_critics=2 "
    "encoder=conv conv_channels=2",
    "own_family": f"--config=relational with task_set=fires.yaml {SMALL} {EXPLORED} "
    "train_tasks=fires-2 test_tasks=fires-3 offline_data_folder=data name=own_family",
}
# Each run that is stopped: its command, and the step at which it gets the signal.
STOPPED = {
    "odis": (COMMANDS["odis"], -2),  # in its first stage
    "relational": (f"{COMMANDS['relational']} test_interval=2", 3),  # after a test
    "qmix": (f"--config=qmix --env-config=cn_offline with map_name=cn-2 {ONLINE}", None),
}


def _run(words):
    assert main(words.split()) == 0


def _write(out):
    from examples import fires

    _run("collect 3m --quality medium --episodes 4 --out data --name run")
    shutil.copy(fires.TASK_SET, "fires.yaml")
    np.savez("log.npz", **_fires_log("fires-2", 6))
    _run("convert log.npz --task fires-2 --task-set fires.yaml --quality expert --out data")
    sd_cql.register_env("fires.yaml", fires.Fires)
    shutil.copytree("data", out / "data")
    for name in ("fires.yaml", "log.npz"):
        shutil.copy(name, out)
    if not OBSERVATIONS.exists():
        _write_observations()

    for number, (name, command) in enumerate(COMMANDS.items(), 1):
        _run(f"{command} {RUN}")
        run = Path("results/sacred", str(number))
        step = json.loads((run / "summary.json").read_text())["step"]
        shutil.copytree(run / "models" / str(step), out / "checkpoints" / name)
    _keep(run, out / "finished")
    _run(f"report results --save-rows {out}/rows.jsonl")
    _run(f"export {out}/checkpoints/sd_cql --out {out}/sd_cql.onnx")
    _write_stopped(out / "stopped")


def _fires_log(task, n_episodes):
    from examples.fires import Fires, expert_actions

    env, rows = Fires(task, seed=0), []
    for _ in range(n_episodes):
        env.reset()
        done = False
        while not done:
            seen = env.get_obs(), env.get_state(), env.get_avail_actions()
            actions = expert_actions(env)
            reward, done, _ = env.step(actions)
            rows.append((*seen, actions, reward, done))
    names = "obs", "state", "avail_actions", "actions", "reward", "terminated"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


def _write_observations():
    """The end of an episode in which each agent prefers its last available action."""
    arrays, generator = {}, np.random.default_rng(0)
    for task in ("3m", "validation", "fires-3"):
        with sd_cql.make_env(task, 1, seed=3, threads=1) as env:
            steps = [env.reset()]
            while not steps[-1].done.all():
                available = steps[-1].avail_actions
                liking = generator.random(available.shape) + np.arange(available.shape[-1]) / 5
                liking[..., 4:5] += 0.5  # east, where a battle's enemies are
                steps.append(env.step(((1 + liking) * available).argmax(-1)))
        for name in SEEN:
            arrays[f"{task}.{name}"] = [getattr(each, name) for each in steps[-13:-1]]
    np.savez_compressed(OBSERVATIONS, **arrays)


def _write_stopped(out):
    import signal

    from sd_cql.runners import trainer

    update = trainer.update_once
    for name, (command, step) in STOPPED.items():

        def then_stop(learner, buffers, step=step):
            metrics = update(learner, buffers)
            if step in (None, learner.step):
                signal.raise_signal(signal.SIGTERM)
            return metrics

        shutil.rmtree("results")
        trainer.update_once = then_stop
        words = f"{command} {RUN}" if step else f"{command} {RUN.replace('t_max=6', 't_max=300')}"
        assert main(words.split()) == 143
        _keep(Path("results/sacred/1"), out / name)


def _keep(run, folder):
    """Copy a run directory, less what names the machine."""
    shutil.copytree(run, folder, ignore=shutil.ignore_patterns(".lock"))
    for path in (folder / "start.json", folder / "cout.txt"):
        path.write_text(path.read_text().replace(str(Path.cwd()), "/project"))
    record = json.loads((folder / "run.json").read_text())
    record["host"] = {"hostname": "host"}
    sources = [["sacred_run.py", "src/experiment/sacred_run.py"]]
    record["experiment"] |= {"base_dir": "/project", "repositories": [], "sources": sources}
    (folder / "run.json").write_text(json.dumps(record, indent=2))


def _write_scores(out):
    arrays = {}
    for folder in sorted((out / "checkpoints").iterdir()):
        arrays[f"{folder.name}.scores"], arrays[f"{folder.name}.actions"] = played(folder)
    np.savez_compressed(out / "scores.npz", **arrays)


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch, chdir(scratch):
        if not folder.exists():
            _write(folder)
        _write_scores(folder)
