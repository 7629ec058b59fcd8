"""Write what a release stores, for `test_release.py` to open in every later one.

    python -m tests.release.record FOLDER

Run it with the release's own code. `format_1/` is from commit 4641f11, and never changes.
"""

import hashlib
import json
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import sd_cql
from sd_cql.cli.main import main
from sd_cql.datasets.metadata import fingerprint
from sd_cql.envs.lookup import find_task
from sd_cql.experiment.data.generate import generate
from tests.tiny_runs import stopped

RUN = "seed=1 t_max=6 test_nepisode=4 threads=1 use_cuda=False use_tensorboard=False"
BATTLE = "task_set=toy test_tasks=3m,4m offline_data_folder=data batch_size=2 entity_embed_dim=4"
BATTLE += " feed_forward_dim=4"
MIXED = f"{BATTLE} hypernet_embed=4 mixing_embed_dim=4 attn_embed_dim=2 target_update_interval=2"
ROOMS = "train_tasks=tuning test_tasks=validation batch_size=4 hidden_dim=4 hidden_layers=1"
# The run that is stopped comes last.
COMMANDS = {
    "bc_t": f"--config=bc_t with {BATTLE}",
    "bc_r": f"--config=bc_r with {BATTLE}",
    "updet": f"--config=updet with {MIXED}",
    "odis": f"--config=odis with {MIXED} pretrain_steps=2",
    "stairs": f"--config=stairs with {MIXED}",
    "sd_cql_plus": f"--config=sd_cql_plus with {BATTLE}",
    "qmix": "--config=qmix --env-config=sc2 with rnn_hidden_dim=4 hypernet_embed=4 "
    "mixing_embed_dim=4 batch_size=2 batch_size_run=2",
    "bc": f"--config=bc --env-config=four_rooms with {ROOMS}",
    "wsac_n": f"--config=wsac_n --env-config=four_rooms with {ROOMS} n_critics=2",
    "sd_cql": f"--config=sd_cql with {MIXED} skill_dim=2 cql_samples=4",
}
GENERATED = (
    *("3m expert", "5m_vs_6m medium", "2s3z medium-replay", "4m medium"),
    *("cn-2 expert", "cn-3 medium", "train mixed", "train random"),
)
MAPS = ("3m", "5m_vs_6m", "10m_vs_11m", "2s3z", "3s5z_vs_3s6z", "cn-3")


def command(algorithm):
    return f"{COMMANDS[algorithm]} {RUN}".split()


def random_actions(step, generator):
    return ((1 + generator.random(step.avail_actions.shape)) * step.avail_actions).argmax(-1)


def data_fingerprint(name):
    task, quality = name.split()
    task = find_task(task)
    return fingerprint(generate(task, quality, task.n_initial_states or 8)[0])


def episode_fingerprint(task):
    """Of every number that four episodes of random play show."""
    digest, generator = hashlib.sha256(), np.random.default_rng(0)
    with sd_cql.make_env(task, 4, seed=3, threads=1) as env:
        step = env.reset()
        while not step.done.all():
            step = env.step(random_actions(step, generator))
            for name in ("obs", "state", "avail_actions", "reward", "done", "won"):
                digest.update(getattr(step, name).tobytes())
    return digest.hexdigest()[:16]


def action_scores(run, task):
    """The agent's scores at the last of eight steps of play, where its hidden state matters."""
    policy, scores = sd_cql.load_policy(run), []
    policy._agent.register_forward_hook(lambda _, inputs, outputs: scores.append(outputs[0]))
    with sd_cql.make_env(task, 1, seed=3, threads=1) as env:
        policy.reset(env)
        step = env.reset()
        for _ in range(8):
            step = env.step(policy.act(step))
    return scores[-1].flatten().tolist()


def _write(out):
    assert (
        main(
            [
                "collect",
                "3m",
                "--quality",
                "medium",
                "--episodes",
                "4",
                "--out",
                "data",
                "--name",
                "run",
            ]
        )
        == 0
    )
    shutil.copytree("data", out / "data")
    scores = {}
    for number, algorithm in enumerate(COMMANDS, 1):
        assert main(command(algorithm)) == 0
        run = Path("results/sacred", str(number))
        summary = json.loads((run / "summary.json").read_text())
        shutil.copytree(run / "models" / str(summary["step"]), out / "checkpoints" / algorithm)
        scores[algorithm] = action_scores(run, next(iter(summary["tasks"])))
    assert main(["report", "results", "--save-rows", str(out / "rows.jsonl")]) == 0

    shutil.rmtree("results")
    assert stopped(command("sd_cql"), "update", 3) == 143
    shutil.copytree("results/sacred/1", out / "stopped", ignore=shutil.ignore_patterns(".lock"))
    _anonymise(out / "stopped")
    expected = {
        "action_scores": scores,
        "generated": {name: data_fingerprint(name) for name in GENERATED},
        "episodes": {task: episode_fingerprint(task) for task in MAPS},
    }
    (out / "expected.json").write_text(json.dumps(expected) + "\n")


def _anonymise(run):
    """Take out what names the machine."""
    for path in (run / "start.json", run / "cout.txt"):
        path.write_text(path.read_text().replace(str(Path.cwd()), "/project"))
    record = json.loads((run / "run.json").read_text())
    record["host"] = {"hostname": "host"}
    sources = [["sacred_run.py", "src/experiment/sacred_run.py"]]
    record["experiment"] |= {"base_dir": "/project", "repositories": [], "sources": sources}
    (run / "run.json").write_text(json.dumps(record, indent=2))


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch, chdir(scratch):
        _write(folder)
