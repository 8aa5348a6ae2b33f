"""Dubito inside other gateways."""
