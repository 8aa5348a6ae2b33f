"""The recipe of the two triage classifiers that ship in the wheel. See README.md."""
