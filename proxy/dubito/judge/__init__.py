"""Judges decide whether one text supports or contradicts another."""
