"""Where reports, labels, counts and caches are kept."""
