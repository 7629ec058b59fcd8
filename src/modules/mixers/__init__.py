"""Networks that mix the agents' values into a team value."""
