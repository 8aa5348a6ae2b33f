"""Rank models by accuracy and conformal set size, after Ye et al. `pipeline.benchmark` is the way in."""
