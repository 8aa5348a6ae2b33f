"""Adapters for the servers and libraries that generate answers."""
