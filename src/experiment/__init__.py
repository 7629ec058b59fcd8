"""From settings to finished runs and datasets."""
