"""Print SMAX's steps per second on one core, as JSON pairs of batch size and rate.

Imports nothing of this project, so that it runs in any environment that has jaxmarl.
"""

import importlib.util
import json
import os
import sys
import time
from statistics import median

BATCH_SIZES = (1, 4, 16, 64)
REPEATS = 3
STEPS = 1024  # in one compiled call, over the whole batch
SECONDS = 0.2  # of CPU time in each repeat, at least


def rate(name, n_envs):
    """The median of steps per second of CPU time, with the whole loop compiled."""
    import jax
    import jax.numpy as jnp
    from jaxmarl import make
    from jaxmarl.environments.smax import map_name_to_scenario

    env = make("HeuristicEnemySMAX", scenario=map_name_to_scenario(name))

    def step(carried, _):
        key, _, state = carried
        key, action_key, step_key = jax.random.split(key, 3)
        available = env.get_avail_actions(state)
        available = jnp.stack([available[agent] for agent in env.agents])
        chosen = ((1 + jax.random.uniform(action_key, available.shape)) * available).argmax(axis=1)
        obs, state, *_ = env.step(step_key, state, dict(zip(env.agents, chosen, strict=True)))
        # Using the observations keeps the compiler from skipping them.
        return (key, obs, state), sum(each.sum() for each in obs.values())

    def run(carried):
        return jax.lax.scan(step, carried, length=STEPS // n_envs)

    keys = jax.random.split(jax.random.PRNGKey(0), n_envs)
    carried = (keys, *jax.vmap(env.reset)(keys))
    compiled = jax.jit(jax.vmap(run)).lower(carried).compile()
    rates = []
    for _ in range(REPEATS):
        steps, start = 0, time.process_time()
        while time.process_time() - start < SECONDS:
            carried, _ = jax.block_until_ready(compiled(carried))
            steps += STEPS
        rates.append(steps / (time.process_time() - start))
    return median(rates)


if __name__ == "__main__":
    os.environ["JAX_PLATFORMS"] = "cpu"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    sizes = BATCH_SIZES if importlib.util.find_spec("jaxmarl") else ()
    print(json.dumps([(n_envs, rate(sys.argv[1], n_envs)) for n_envs in sizes]))
