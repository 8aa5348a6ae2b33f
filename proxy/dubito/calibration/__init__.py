"""From raw signals to one score."""
