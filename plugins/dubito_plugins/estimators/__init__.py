"""Estimators: pure functions from evidence to a signal. Higher is less certain."""
