"""The process that runs the trained verifier. Only that process may import the modules here."""
