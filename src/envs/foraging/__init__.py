"""Level-Based Foraging: players whose levels add up to a food's load it together."""
