"""The verifier's HTTP app: `POST /verify` turns the claims of an answer into readings."""

from collections.abc import Iterator
from functools import lru_cache, partial

from msgspec import Struct
from starlette.applications import Starlette

from dubito.core.generation import Span
from dubito.core.judging import Reading
from dubito.text.statements import pieces
from dubito.workers.judging import FairQueue, route
from dubito.workers.offload import offload
from dubito.workers.verifier import CLAIMS, LOOK_BACK, ClaimsRequest
from dubito.workers.verifier.encoding import ClaimText, ContextIndex
from dubito.workers.verifier.model import VerifierModel

# Claims of one answer share excerpts, and the model remembers few. So a request's turn has several claims.
_TURN_CHARACTERS = 1500
_TURN_CLAIMS = 8
# In units of one claim's time, about 20 ms, what it takes to read the excerpts of a turn.
_EXCERPTS_COST = 10
_REMEMBERED_CONTEXTS = 8
_LARGE_CONTEXT = 500_000


class _ClaimPiece(Struct, frozen=True):
    """A claim, or a part of one that is too long for a turn."""

    number: int
    span: Span
    text: str


class _Turn(Struct, frozen=True):
    request: ClaimsRequest
    index: ContextIndex
    pieces: list[_ClaimPiece]


def serve(folder: str) -> Starlette:
    """Return the verifier's app, with the weights in `folder` loaded."""
    service = VerifierService(VerifierModel(folder))
    return Starlette(routes=[route("/verify", ClaimsRequest, CLAIMS, service.verify)])


class VerifierService:
    """Shares one model among requests, and indexes a context once for all that follow closely on it."""

    def __init__(self, model: VerifierModel) -> None:
        self._model = model
        index = partial(ContextIndex, tokenizer=model.tokenizer)
        self._index = lru_cache(_REMEMBERED_CONTEXTS)(index)
        self._large_index = lru_cache(1)(index)
        self._queue = FairQueue[_Turn, list[Reading]](
            lambda turns: list(map(self._read, turns)),
            lambda turn: _EXCERPTS_COST + len(turn.pieces),
            _EXCERPTS_COST,
        )

    async def verify(self, request: ClaimsRequest) -> list[Reading]:
        """Return a reading for each claim, or raise `Overloaded`. A long one gets its worst piece's."""
        size = sum(map(len, request.passages))
        indexed = self._large_index if size > _LARGE_CONTEXT else self._index
        index = await offload(size, partial(indexed, request.passages))
        turns = [_Turn(request, index, group) for group in _grouped(_pieces(request))]
        worst: dict[int, Reading] = {}
        for turn, readings in zip(turns, await self._queue.submit(turns), strict=True):
            for piece, reading in zip(turn.pieces, readings, strict=True):
                if reading.supported < worst.setdefault(piece.number, reading).supported:
                    worst[piece.number] = reading
        return list(worst.values())

    def _read(self, turn: _Turn) -> list[Reading]:
        request = turn.request
        claims = [
            ClaimText(piece.text, request.answer[max(0, piece.span.start - LOOK_BACK) : piece.span.start])
            for piece in turn.pieces
        ]
        predictions = self._model.run([turn.index.encode(request.question, claim) for claim in claims])
        return [
            Reading(
                found.supported,
                found.contradicted,
                found.not_found,
                # JSON in a passage can spell half of a surrogate pair, which no reply can carry.
                found.quote.text.encode(errors="replace").decode() if found.quote else None,
                _in_answer(found.doubtful, piece, request.answer),
            )
            for piece, found in zip(turn.pieces, predictions, strict=True)
        ]


def _pieces(request: ClaimsRequest) -> Iterator[_ClaimPiece]:
    for number, claim in enumerate(request.claims):
        span = Span(claim.start, claim.end)
        text = claim.statement or span.of(request.answer)
        for part in pieces(text, _TURN_CHARACTERS):
            own = span if claim.statement else Span(span.start + part.start, span.start + part.end)
            yield _ClaimPiece(number, own, part.of(text))


def _grouped(found: Iterator[_ClaimPiece]) -> Iterator[list[_ClaimPiece]]:
    group: list[_ClaimPiece] = []
    for piece in found:
        if len(group) == _TURN_CLAIMS or sum(len(one.text) for one in group) >= _TURN_CHARACTERS:
            yield group
            group = []
        group.append(piece)
    if group:
        yield group


def _in_answer(doubtful: Span, piece: _ClaimPiece, answer: str) -> Span:
    """A restated claim's doubted words may not be in the answer. All of the claim then stands for them."""
    own, words = piece.span.of(answer), doubtful.of(piece.text)
    at = doubtful.start if own == piece.text else own.find(words)
    return Span(piece.span.start + at, piece.span.start + at + len(words)) if at >= 0 else piece.span
