"""A model of battles that is learned from logged episodes alone. See docs/world-model.md."""
