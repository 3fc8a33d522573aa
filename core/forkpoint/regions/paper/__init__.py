"""The method exactly as Zhang et al. published it, for comparison. It does not adjust for confounding."""
