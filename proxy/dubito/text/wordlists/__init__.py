"""The words that the text rules know, as data."""
