"""Estimators, with the providers that only they need. A higher signal is less certain."""
