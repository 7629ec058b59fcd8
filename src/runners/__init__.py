"""Loops that play, train and save."""
