"""The ground floor: entity layouts, episodes, batches and masked maths."""
