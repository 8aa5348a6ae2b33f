"""Tell what kind of thing a sentence says, and what kind of answer a request asks for.

Two small linear classifiers do it. `training/triage` holds their recipe and their model card.
"""

from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from dubito.text.triage.features import READ_WHOLE, request_features, sentence_features
from dubito.text.triage.model import Classifier

# Read now, so that no request waits for the disk, and unpacked on first use.
_FILES = {name: (files(__name__) / f"{name}.bin").read_bytes() for name in ("sentences", "requests")}


class SentenceKinds(NamedTuple):
    """The probability of each kind of sentence. They sum to 1."""

    fact: float
    """Something that could be checked, and be wrong."""
    advice: float
    """A tip, an instruction or a recommendation."""
    opinion: float
    """A matter of taste, or a generality."""
    courtesy: float
    """A greeting, thanks, an apology, an offer, a question to the user, or what the model is about to do."""
    not_found: float
    """A refusal, or a statement that the model or its sources lack the answer."""
    label: float
    """A heading, or a lead-in to what follows."""
    example: float
    """Invented text: a line of a draft, a story or a poem."""


class RequestKinds(NamedTuple):
    """The probability of each kind of request. They sum to 1."""

    question: float
    """It has one right answer."""
    account: float
    """It asks for facts in several sentences, such as a biography or an explanation."""
    open: float
    """It has many right answers: ideas, tips, plans, drafts, a random pick or small talk."""
    fiction: float
    """It asks for a poem, a story, a joke or role play."""
    rewrite: float
    """It asks to translate, summarise or rework a text that the user gives."""


def sentence_kinds(sentence: str) -> SentenceKinds:
    """Classify one sentence of an answer. In an unknown language it leans to `fact`."""
    return (_remembered_sentence if len(sentence) <= READ_WHOLE else _sentence_kinds)(sentence)


def request_kinds(request: str) -> RequestKinds:
    """Classify a user's turn by its start and its end. In an unknown language it leans to `question`."""
    return (_remembered_request if len(request) <= READ_WHOLE else _request_kinds)(request)


def _sentence_kinds(sentence: str) -> SentenceKinds:
    return SentenceKinds(*_classifier("sentences").probabilities(sentence_features(sentence)))


def _request_kinds(request: str) -> RequestKinds:
    return RequestKinds(*_classifier("requests").probabilities(request_features(request)))


# Several stages of one answer's scoring ask about the same texts.
_remembered_sentence, _remembered_request = lru_cache(128)(_sentence_kinds), lru_cache(16)(_request_kinds)


@cache
def _classifier(name: str) -> Classifier:
    return Classifier.from_bytes(_FILES[name])
