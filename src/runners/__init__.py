"""Playing episodes, and the trainer with its batch sources."""
