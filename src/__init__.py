"""Multi-task offline multi-agent reinforcement learning."""
