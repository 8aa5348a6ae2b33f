"""Where reports, labels, counts and caches are kept."""

MAX_RECENT = 1000
"""How many of the latest reports every store can list."""
