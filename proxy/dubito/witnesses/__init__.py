"""Other models' answers as evidence of their own: what they say of an answer, and how that moves a score."""

from dubito.core.signals import Stages
from dubito.witnesses.testimony import testimony, witness_dissent

STAGES = Stages((testimony,), (witness_dissent,), {"witness_dissent": witness_dissent})
"""The signal is listed twice: a request can name it, and every score needs its evidence."""
