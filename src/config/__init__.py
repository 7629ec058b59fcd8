"""Settings: the YAML layers and the typed schema they load into."""
