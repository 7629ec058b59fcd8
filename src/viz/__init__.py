"""GIFs, skill maps and histograms."""
