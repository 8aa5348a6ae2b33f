"""Dubito."""
