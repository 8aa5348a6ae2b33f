"""How likely each label of a classification or multiple-choice request is."""

from msgspec import Struct

from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import AnswerWithLogprobs, LabelChances, Samples
from dubito.core.generation import Prompt
from dubito.core.signals import entropy
from dubito.core.sources import Probe
from dubito.policy.plan import Plan
from dubito.text.labels import NO_LABEL, answers_with_each, from_forced, from_logprobs, from_samples, label_in

# Each takes a pass over the prompt.
MAX_FORCED_LABELS = 20


class ExactLabels(Struct, frozen=True):
    """Each label's probability, with none left out for being unlikely."""

    probabilities: tuple[float, ...]


async def exact_labels(prompt: Prompt, served: AnswerWithLogprobs, plan: Plan, probe: Probe) -> ExactLabels:
    """Find each label's probability by teacher forcing, unless the top logprobs list them all already."""
    answer, labels = served.answer, plan.labels
    if not (plan.forces_labels and probe.can_force and 0 < len(labels) <= MAX_FORCED_LABELS):
        raise Unavailable("not_requested", "the labels are not forced")
    listed = from_logprobs(answer, labels)
    if not isinstance(listed, Skipped) and all(listed.probabilities) and not listed.shared:
        return ExactLabels(listed.probabilities)
    if probe.hides_reasoning([answer]):
        raise Unavailable("unsupported", "the label follows from reasoning that cannot be given back")
    texts = answers_with_each(answer.text, labels)
    return ExactLabels(from_forced(texts, [await probe.force(prompt.messages, text) for text in texts]))


def label_chances(
    served: AnswerWithLogprobs, plan: Plan, samples: Samples | None, exact: ExactLabels | None
) -> LabelChances:
    """Find each label's probability exactly, by top logprobs, or else by counting samples.

    A model that gives no label favours none.
    """
    answer = served.answer
    if not (labels := plan.labels):
        raise Unavailable("not_requested", "no labels were given")
    if exact:
        return LabelChances(exact.probabilities, label_in(answer.text, labels), are_exact=True)
    found = from_logprobs(answer, labels)
    if isinstance(found, Skipped) and samples:
        found = from_samples(samples.items, labels)
    if isinstance(found, Skipped) and found != NO_LABEL:
        raise Unavailable(found.code, found.message)
    probabilities = (1 / len(labels),) * len(labels) if isinstance(found, Skipped) else found.probabilities
    return LabelChances(probabilities, label_in(answer.text, labels))


def label_doubt(chances: LabelChances) -> float:
    """One minus the served label's probability: the LAC score of Sadinle, Lei and Wasserman (2019)."""
    return 1.0 if chances.served is None else 1 - chances.probabilities[chances.served]


def label_entropy(chances: LabelChances) -> float:
    """The entropy of the labels, with the spellings of each counted as one."""
    return entropy(chances.probabilities)
