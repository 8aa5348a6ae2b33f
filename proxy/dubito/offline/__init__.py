"""The commands that work through files (eval, calibrate, benchmark and fit), and what they share."""
