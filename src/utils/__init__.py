"""Errors, the registry, files, signals, the console and drawing."""
