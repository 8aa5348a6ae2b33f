"""The recipe of the verifier that ships in the wheel. See README.md."""
