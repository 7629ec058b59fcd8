"""Entity layouts, episodes, batches and masked maths."""
