"""Put the answers under all variants into one set of meanings, or of labels."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import ComparedTexts, Meanings, Samples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge
from dubito.explain.entropy import AnswerChances
from dubito.scoring.graph import gather
from dubito.scoring.registry import Registry
from dubito.text.claims import claim_spans, declines
from dubito.text.labels import LabelMatcher, from_logprobs
from dubito.text.terms import keys_of, terms
from dubito.text.words import NOT

_BRIEF_CHARACTERS = 300
_NO_LABEL = "none of the labels"


class GroupedAnswers(Struct, frozen=True):
    """What each sample says, as chances of numbered answers."""

    items: list[AnswerChances]
    names: dict[int, str]
    """A text for each answer."""


def by_labels(samples: Sequence[Generation], labels: Sequence[str]) -> GroupedAnswers:
    """Group samples by the label that each gives."""
    spellings = LabelMatcher(labels)

    def outcome(sample: Generation) -> AnswerChances:
        if (mention := spellings.given_in(sample.text)) is None:
            return {len(labels): 1.0}
        if isinstance(found := from_logprobs(sample, labels), Skipped):
            return {mention.label: 1.0}
        return {label: chance for label, chance in enumerate(found.probabilities) if chance}

    return GroupedAnswers(list(map(outcome, samples)), dict(enumerate((*labels, _NO_LABEL))))


def pseudo_probabilities(outputs: Sequence[Generation], labels: Sequence[str]) -> list[float]:
    """Return each label's summed token probability in the outputs that chose it, or else equal shares."""
    spellings, sums = LabelMatcher(labels), [0.0] * len(labels)
    for output in outputs:
        if mention := spellings.given_in(output.text):
            chosen = (token for token in output.trusted_tokens() if token.start <= mention.start < token.end)
            sums[mention.label] += sum(math.exp(token.logprob) for token in list(chosen)[:1])
    return sums if any(sums) else [1 / len(labels)] * len(labels)


async def by_meaning(
    samples: Sequence[Generation],
    prompt: Prompt,
    given: str,
    registry: Registry,
    deadline: float,
    judge: Judge,
) -> GroupedAnswers:
    """Group samples by meaning. `given` holds the words that the variants put into the model's mouth."""
    alike = _without_echoes(samples, prompt.question, given)
    # The first stands in for the served answer, which may be of another length altogether.
    anchor = next((sample for sample in alike if not _says_nothing(sample)), alike[0])
    known = {Prompt: prompt, Generation: anchor, Samples: Samples(tuple(alike)), Judge: judge}
    evidence = await gather(registry, known, (Meanings,), deadline)
    texts, meanings = evidence.find(ComparedTexts), evidence.find(Meanings)
    if texts is None or meanings is None:
        why = evidence.why_absent(ComparedTexts, Meanings)
        assert why
        raise Unavailable.of(why)
    found = iter(zip(meanings.of_samples, texts.samples, strict=True))
    numbers: list[int] = []
    names: dict[int, str] = {}
    for at, sample in enumerate(samples):
        meaning, gist = (0, "") if at in texts.left_out else next(found)
        if not gist or _says_nothing(sample):  # Ten times "I don't know" is no agreement.
            meaning, gist = -1 - at, sample.text
        numbers.append(meaning)
        names.setdefault(meaning, gist)
    fuller = {} if texts.are_exact else _fuller(numbers, names)
    return GroupedAnswers([{fuller.get(number, number): 1.0} for number in numbers], names)


def _without_echoes(samples: Sequence[Generation], question: str, given: str) -> list[Generation]:
    """Answers with the same name or number, which differ only in the reading that they echo, become one."""
    asked = keys_of(question)
    echoed = keys_of(given) - asked

    def news(sample: Generation) -> object:
        if not echoed or len(sample.text) > _BRIEF_CHARACTERS or "{" in sample.text:
            return id(sample)
        own = [term for term in terms(sample.text) if term.key not in echoed or term.kind == "negation"]
        is_specific = any(term.kind in ("name", "number") and term.key not in asked for term in own)
        return tuple(term.key for term in own) if is_specific else id(sample)

    first: dict[object, Generation] = {}
    return [first.setdefault(news(sample), sample) for sample in samples]


def _fuller(numbers: Sequence[int], names: dict[int, str]) -> dict[int, int]:
    """An answer joins the commonest that contains it: Washington is no rival of Washington, D.C."""
    common = [n for n, _ in Counter(numbers).most_common() if n >= 0 and len(names[n]) <= _BRIEF_CHARACTERS]
    keys = {number: keys_of(names[number]) for number in common}

    def contains(outer: int, inner: int) -> bool:
        return bool(keys[inner]) and keys[inner] < keys[outer] and NOT not in keys[outer] - keys[inner]

    fullest = [number for number in common if not any(contains(other, number) for other in common)]
    return {n: next((outer for outer in fullest if contains(outer, n)), n) for n in common}


def _says_nothing(sample: Generation) -> bool:
    if sample.tool_calls:
        return False
    return (
        sample.refused or not sample.text.strip() or (declines(sample.text) and not claim_spans(sample.text))
    )
