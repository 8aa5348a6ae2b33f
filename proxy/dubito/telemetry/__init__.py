"""What Dubito tells its operator about itself."""
