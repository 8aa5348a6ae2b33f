"""Put the answers under all variants into one set of meanings, or of labels."""

import math
from collections.abc import Sequence

from msgspec import Struct

from dubito.core.entropy import Outcome
from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import Gists, Meanings, Samples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge
from dubito.engine.gather import Evidence, gather
from dubito.engine.registry import Registry
from dubito.text.claims import claim_spans, declines
from dubito.text.label_spelling import Spellings
from dubito.text.labels import from_logprobs
from dubito.text.terms import terms

_BRIEF_CHARACTERS = 300
_NO_LABEL = "none of the labels"


class Outcomes(Struct, frozen=True):
    items: list[Outcome]
    names: dict[int, str]
    """A text for each answer."""


def by_labels(samples: Sequence[Generation], labels: Sequence[str]) -> Outcomes:
    spellings = Spellings(labels)

    def outcome(sample: Generation) -> Outcome:
        if (mention := spellings.given_in(sample.text)) is None:
            return {len(labels): 1.0}
        if isinstance(found := from_logprobs(sample, labels), Skipped):
            return {mention.label: 1.0}
        return {label: chance for label, chance in enumerate(found.probabilities) if chance}

    return Outcomes(list(map(outcome, samples)), dict(enumerate((*labels, _NO_LABEL))))


def pseudo_probabilities(outputs: Sequence[Generation], labels: Sequence[str]) -> list[float]:
    """For each label, the summed probability of its token in the outputs that chose it. Else uniform."""
    spellings, sums = Spellings(labels), [0.0] * len(labels)
    for output in outputs:
        if mention := spellings.given_in(output.text):
            chosen = (token for token in output.trusted_tokens() if token.start <= mention.start < token.end)
            sums[mention.label] += sum(math.exp(token.logprob) for token in list(chosen)[:1])
    return sums if any(sums) else [1 / len(labels)] * len(labels)


async def by_meaning(
    samples: Sequence[Generation],
    prompt: Prompt,
    given: str,
    judge: Judge,
    registry: Registry,
    deadline: float,
) -> Outcomes:
    """`given` holds the words that the variants put into the model's mouth."""
    asked = {term.key for term in terms(f"{prompt.question}\n{given}")}
    first: dict[object, Generation] = {}
    alike = [first.setdefault(_news(sample, asked), sample) for sample in samples]
    # The first stands in for the served answer, which may be of another length altogether.
    anchor = next((sample for sample in alike if not _says_nothing(sample)), alike[0])
    evidence = Evidence({Prompt: prompt, Generation: anchor, Samples: Samples(tuple(alike)), Judge: judge})
    size = sum(sample.size for sample in samples)
    evidence = await gather(registry.providers_for((), (Meanings,)), evidence, deadline, size)
    gists, meanings = evidence.find(Gists), evidence.find(Meanings)
    if gists is None or meanings is None:
        why = evidence.why_absent(Gists, Meanings)
        assert why
        raise Unavailable(why.code, why.message)
    found = iter(zip(meanings.of_samples, gists.samples, strict=True))
    items: list[Outcome] = []
    names: dict[int, str] = {}
    for at, sample in enumerate(samples):
        meaning, gist = (0, "") if at in gists.left_out else next(found)
        if not gist or _says_nothing(sample):  # Ten times "I don't know" is no agreement.
            meaning, gist = -1 - at, sample.text
        items.append({meaning: 1.0})
        names.setdefault(meaning, gist)
    return Outcomes(items, names)


def _news(sample: Generation, asked: set[str]) -> object:
    """Equal for answers that differ only in which reading they echo."""
    if sample.tool_calls or len(sample.text) > _BRIEF_CHARACTERS:
        return id(sample)
    new = tuple(term.key for term in terms(sample.text) if term.key not in asked or term.kind == "negation")
    return new or sample.text


def _says_nothing(sample: Generation) -> bool:
    if sample.tool_calls:
        return False
    return (
        sample.refused or not sample.text.strip() or (declines(sample.text) and not claim_spans(sample.text))
    )
