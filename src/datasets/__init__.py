"""Dataset formats, folders, metadata, the cache and buffers."""
