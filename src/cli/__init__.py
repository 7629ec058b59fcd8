"""The command line: the only code that knows Sacred and argv."""
