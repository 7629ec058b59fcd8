"""Read, check, write and sample logged episodes."""
