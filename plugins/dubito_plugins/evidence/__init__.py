"""Providers: each gives one typed piece of evidence that estimators share."""
