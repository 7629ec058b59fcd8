"""Adapters between our environments and other libraries' interfaces."""
