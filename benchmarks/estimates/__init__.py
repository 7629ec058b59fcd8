"""How well `estimate` ranks policies."""
