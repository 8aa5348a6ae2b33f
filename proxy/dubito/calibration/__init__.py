"""What fitting writes and the proxy serves: calibrations, conformal sets and other fitted files."""
