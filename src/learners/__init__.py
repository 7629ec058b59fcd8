"""One file per algorithm: its losses."""
