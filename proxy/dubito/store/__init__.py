"""Where reports, labels, counts and caches are kept."""

BY_CALLER, FOR_DESK = 1, 2
"""How a report was drawn for review, as it is stored. Release 1 takes both for drawn."""
