"""Task families that a user describes in a task set."""
