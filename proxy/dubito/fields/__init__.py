"""The fields of JSON output and of tool calls: finding them, and checking and scoring each."""

from dubito.core.signals import Stages
from dubito.fields.evidence import fields
from dubito.fields.scores import ESTIMATORS, FieldScorer, score_fields

STAGES = {1: Stages((fields,), (), ESTIMATORS), 2: Stages((fields,), (), ESTIMATORS)}
SCORERS: dict[int, FieldScorer] = {1: score_fields, 2: score_fields}
