"""Results for people: the same tables in the terminal and on a page."""
