"""Tables of logs, with a row for each episode, step and agent."""
