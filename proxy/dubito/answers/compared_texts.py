"""What stands for the answer and for each sample when they are compared as wholes."""

from collections.abc import Sequence

from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims, ComparedTexts, Samples
from dubito.core.generation import Generation, Prompt, is_cut_alike
from dubito.core.judging import Pair
from dubito.judge.lexical import relate_all
from dubito.text.claims import claim_spans
from dubito.text.conclusion import conclusion, is_worked, value_of
from dubito.text.json_data import canonical
from dubito.text.markdown import has_fence
from dubito.text.terms import keys_of

_REQUEST_CHARACTERS = 300
# Any shorter text is as good as one sentence, and is not worth splitting.
_SHORT = 40
_MOST_CANDIDATES = 16
_DISPUTES = 0.5
_TELLING_KEYS = 3


def compared_texts(prompt: Prompt, answer: Generation, claims: Claims, samples: Samples) -> ComparedTexts:
    """Return the texts to compare: data in canonical form, conclusions of reasoning, or else the answers."""
    if claims.kind in ("structured", "tool_call"):
        return ComparedTexts(canonical(answer), tuple(map(canonical, samples.items)), are_exact=True)
    if found := _conclusions(prompt.request, answer, samples):
        return found
    if len(claims.spans) == 1:
        return against_claim(prompt, answer, answer.text.strip(), samples)
    return ComparedTexts(answer.text.strip(), tuple(map(_text_of, samples.items)))


def against_claim(prompt: Prompt, answer: Generation, claim: str, samples: Samples) -> ComparedTexts:
    """Return one claim of the answer, with what each sample says to its point."""
    topic = keys_of(f"{prompt.request[-_REQUEST_CHARACTERS:]}\n{claim}")
    # Where the request holds a document, another sentence of a sample may share more with it.
    is_one_of_many = claim != answer.text.strip() and len(keys_of(claim)) >= _TELLING_KEYS
    texts = [
        claim if text == claim or (is_one_of_many and claim in text) else _to_the_point(text, topic)
        for text in map(_text_of, samples.items)
    ]
    return _without_unfinished(prompt, answer, claim, samples, texts)


def _text_of(sample: Generation) -> str:
    return sample.text.strip() or canonical(sample)


def _without_unfinished(
    prompt: Prompt, answer: Generation, text: str, samples: Samples, texts: Sequence[str]
) -> ComparedTexts:
    """A sample that was cut off counts only if it got as far as to state the answer, or to dispute it."""

    def is_unfinished(sample: Generation, compared: str) -> bool:
        if not (sample.truncated and sample.text.rstrip().endswith(compared)) or is_cut_alike(sample, answer):
            return False
        # The last word may be only the start of one, as 19 is of 1912.
        (relation,) = relate_all([Pair(prompt.question, compared.rpartition(" ")[0], text)])
        return relation.contradiction < _DISPUTES and not keys_of(text) <= keys_of(compared)

    pairs = enumerate(zip(samples.items, texts, strict=True))
    left_out = frozenset(at for at, (sample, compared) in pairs if is_unfinished(sample, compared))
    if len(left_out) == len(texts):
        raise Unavailable("truncated", "the samples were cut off before they got as far as the answer")
    return ComparedTexts(
        text, tuple(one for at, one in enumerate(texts) if at not in left_out), left_out=left_out
    )


def _conclusions(request: str, answer: Generation, samples: Samples) -> ComparedTexts | None:
    """Worked reasoning may take any path, so only where it ends is compared."""
    span = None if answer.truncated else conclusion(answer.text)
    if span is None or not is_worked(request, answer.text):
        return None
    finished, left_out = with_results(samples)
    if not (ends := list(map(end_of, finished))):
        return None
    result = span.of(answer.text)
    if (value := value_of(result, request)) is None:
        return ComparedTexts(result, tuple(ends), conclusion=span, left_out=left_out)
    values = tuple(value_of(end, request) or end for end in ends)
    return ComparedTexts(value, values, are_exact=True, conclusion=span, left_out=left_out)


def with_results(samples: Samples) -> tuple[list[str], frozenset[int]]:
    """Return the texts of the finished samples, and the others' positions.

    What looks like the result of a sample that was cut off is only a step on its way.
    """
    left_out = frozenset(at for at, sample in enumerate(samples.items) if sample.truncated)
    return [sample.text for sample in samples.items if not sample.truncated], left_out


def end_of(text: str) -> str:
    """Return a sample's result. One that labels none has it in its last claim."""
    spans = [found] if (found := conclusion(text)) else claim_spans(text)
    return spans[-1].of(text) if spans else text.strip()


def _to_the_point(sample: str, topic: set[str]) -> str:
    """A sample that goes on for longer than a one-claim answer does not disagree with it by that."""
    if len(sample) <= _SHORT or has_fence(sample) or len(spans := claim_spans(sample)) < 2:
        return sample
    if found := conclusion(sample):
        return found.of(sample)
    return max((span.of(sample) for span in spans[:_MOST_CANDIDATES]), key=lambda s: len(keys_of(s) & topic))
