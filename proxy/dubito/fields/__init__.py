"""The fields of JSON output and of tool calls: finding them, and checking and scoring each."""

from dubito.core.signals import Stages
from dubito.fields.checks import checked_fields
from dubito.fields.evidence import fields
from dubito.fields.scores import ESTIMATORS, ESTIMATORS_2, FieldScorer, score_checked_fields, score_fields

STAGES = {1: Stages((fields,), (), ESTIMATORS), 2: Stages((checked_fields,), (), ESTIMATORS_2)}
SCORERS: dict[int, FieldScorer] = {1: score_fields, 2: score_checked_fields}
