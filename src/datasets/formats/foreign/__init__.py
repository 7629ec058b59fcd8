"""Other programs' datasets, read a piece at a time."""
