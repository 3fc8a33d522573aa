"""A regression forest, grown on binned features by compiled loops."""
