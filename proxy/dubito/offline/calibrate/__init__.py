"""`dubito calibrate`: from a file or from feedback to a calibration, and what it shows."""
