"""What it means for a claim that the context does not mention it."""

from dubito.claims.findings import Finding
from dubito.claims.reference import Reference
from dubito.claims.source import source_of
from dubito.claims.verifier import Need
from dubito.text.instructions import reports_an_act
from dubito.text.terms import terms
from dubito.text.triage import SentenceKinds, request_kinds, sentence_kinds

_LIKELY = 0.5
_MAY_BE_FACT = 0.3
_NEARBY = 3
_SHORTEST_DOCUMENT = 300


def need_of(answer: str, claim: str, finding: Finding, reference: Reference, is_read: bool) -> Need:
    """Return how much a claim needs the context's support. `is_read` is false if words alone doubt it."""
    sources, kinds = reference.sources, sentence_kinds(claim)
    # Where nobody asked for a draft or a story, what reads like one is the model's own invention.
    is_fact = kinds.fact + (0 if _asks_for_ideas(reference) else kinds.example) >= _MAY_BE_FACT
    is_act = reports_an_act(claim)
    lacks_figure = any(one.checked.is_doubted for one in finding.figures)
    is_specific = lacks_figure or bool(finding.match.missing)
    if sources is None:
        return "required" if is_fact or is_specific or is_act else "none"
    if not (is_fact or lacks_figure):
        return "optional" if is_specific and finding.language == "english" else "none"
    if sources.purpose == "details":
        return "optional"
    if reference.prompt.is_partial or reference.prompt.attached:
        return "possible"  # The model saw more than Dubito does.
    if sources.purpose == "rewrite":
        if reference.size < _SHORTEST_DOCUMENT and not is_specific:
            return "none"  # A few lines cannot be put in another tone without adding to them.
        return "required" if is_read or is_specific else "possible"
    if is_act and sources.purpose != "answer" and not _is_draft(kinds):
        return "required"  # Samples cannot show that something was done.
    is_invented_id = any(
        one.checked.is_doubted and one.checked.figure.kind == "code" for one in finding.figures
    )
    if is_invented_id and sources.has_fresh_results and not _is_the_users(answer, finding, reference):
        return "required"  # Nor can they vouch for an id that only a tool could have given.
    if not (is_read or is_specific) or _is_the_users(answer, finding, reference):
        return "possible"
    if sources.purpose == "answer" or (sources.has_fresh_results and lacks_figure):
        return "expected"
    if _asks_for_ideas(reference):
        return "possible" if is_specific or _has_its_subject(claim, finding) else "optional"
    is_on_subject = _covers_the_question(reference) or (is_specific and _has_its_subject(claim, finding))
    return "expected" if is_on_subject else "possible"


def _is_draft(kinds: SentenceKinds) -> bool:
    return kinds.example > kinds.fact


def _asks_for_ideas(reference: Reference) -> bool:
    kinds = reference.once(request_kinds, lambda: request_kinds(reference.request))
    return kinds.open + kinds.fiction > _LIKELY


def _is_the_users(answer: str, finding: Finding, reference: Reference) -> bool:
    """Whether it only repeats what the user has said, which is neither proof nor invention."""
    said = reference.once(
        _is_the_users,
        lambda: " ".join(turn.text for turn in reference.prompt.turns if turn.role == "user").lower(),
    )
    lacking = [*finding.match.missing, *(one.span for one in finding.figures if one.checked.is_doubted)]
    return bool(lacking) and all(span.of(answer).lower() in said for span in lacking)


def _covers_the_question(reference: Reference) -> bool:
    """Whether a few statements of the sources have half of the question's words."""

    def covers() -> bool:
        asked = reference.question.terms
        keys = {term.key for term in asked}
        found = source_of(reference).text.index.search(asked, _NEARBY)
        shared = keys & {key for sentence in found for key in sentence.keys}
        return 2 * len(shared) >= len(keys) > 0

    return reference.once(_covers_the_question, covers)


def _has_its_subject(claim: str, finding: Finding) -> bool:
    """Whether one statement of the sources has half of the claim's words, its figures aside."""
    words = [term for term in terms(claim) if term.kind != "number"]
    keys = {term.key for term in words}
    found = finding.source.text.index.search(words, 1)
    return any(2 * len(keys & sentence.keys) >= max(len(keys), 4) for sentence in found)
