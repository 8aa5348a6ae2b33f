"""How likely each label of a classification or multiple-choice request is."""

from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import LabelChances, Samples
from dubito.core.generation import Generation
from dubito.policy.plan import Plan
from dubito.text.labels import NO_LABEL, from_logprobs, from_samples, label_in


def label_chances(answer: Generation, plan: Plan, samples: Samples | None) -> LabelChances:
    """By logprobs, or else by counting samples. A model that gives no label favours none."""
    if not (labels := plan.labels):
        raise Unavailable("not_requested", "no labels were given")
    found = from_logprobs(answer, labels)
    if isinstance(found, Skipped) and samples:
        found = from_samples(samples.items, labels)
    if isinstance(found, Skipped) and found != NO_LABEL:
        raise Unavailable(found.code, found.message)
    probabilities = (1 / len(labels),) * len(labels) if isinstance(found, Skipped) else found.probabilities
    return LabelChances(probabilities, label_in(answer.text, labels))
