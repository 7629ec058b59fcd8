"""What `make bench` measures. Each measurement runs in a process of its own, on one thread."""
