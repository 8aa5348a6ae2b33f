"""The fields of JSON output and of tool calls: finding them, and checking and scoring each."""

from dubito.fields.evidence import fields
from dubito.fields.scores import ESTIMATORS

PROVIDERS = (fields,)
PART_SIGNALS = ESTIMATORS
