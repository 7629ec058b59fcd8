"""The formulas of PPO (Schulman et al., 2017) and GAE (Schulman et al., 2016)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def generalised_advantages(
    reward: NDArray[np.float32],
    values: NDArray[np.float32],
    played: NDArray[np.bool_],
    gamma: float,
    gae_lambda: float,
) -> NDArray[np.float32]:
    """A_t = r_t + gamma V_t+1 - V_t + gamma lambda A_t+1, and 0 where no step was played.

    `values` is [time + 1, episode], with 0 for a terminal state. The others are [time, episode].
    """
    advantages = (reward + gamma * values[1:] - values[:-1]) * played
    for time in range(len(advantages) - 2, -1, -1):
        advantages[time] += gamma * gae_lambda * advantages[time + 1] * played[time]
    return advantages.astype(np.float32)


def ppo_terms(
    log_policy: Tensor,
    actions: Tensor,
    old_log_probabilities: Tensor,
    advantages: Tensor,
    clip: float,
) -> dict[str, Tensor]:
    """Each decision's clipped loss, entropy and estimate of KL(old, new), [agent].

    `log_policy` is [action, agent]. The loss is -min(rho A, clip(rho, 1 - clip, 1 + clip) A),
    where rho is the action's new probability over its old one.
    """
    log_ratio = log_policy.gather(0, actions[None])[0] - old_log_probabilities
    ratio = log_ratio.exp()
    log_policy = log_policy.clamp(
        min=-30
    )  # lower ones would give subnormal numbers, which are slow
    return {
        "policy_loss": -torch.minimum(
            ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages
        ),
        "entropy": -(log_policy.exp() * log_policy).sum(0),
        "kl": (ratio - 1 - log_ratio).detach(),
    }
