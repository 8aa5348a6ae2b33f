"""The models that one request's scoring may call, each built when it is first needed."""

from functools import cached_property

from dubito.core.report import Usage
from dubito.upstream.budget import Budget
from dubito.upstream.caller import Caller
from dubito.upstream.consultant import UpstreamAuxiliaryModel
from dubito.upstream.exchange import Exchange
from dubito.upstream.probe import UpstreamProbe
from dubito.upstream.varier import UpstreamVariantSampler


class UpstreamAccess:
    """A `ModelAccess` to the caller's upstreams."""

    def __init__(
        self, caller: Caller, budget: Budget, exchange: Exchange | None, auxiliary: str, clarifier: str
    ) -> None:
        """`exchange` is the client's own call, if an upstream serves its model. The others name models."""
        self._caller = caller
        self._budget = budget
        self._exchange = exchange
        self._auxiliary = auxiliary
        self._clarifier = clarifier

    @property
    def usage(self) -> Usage:
        return self._budget.usage

    @cached_property
    def auxiliary(self) -> UpstreamAuxiliaryModel:
        return UpstreamAuxiliaryModel(self._caller, self._auxiliary, self._budget, self._exchange)

    @cached_property
    def clarifier(self) -> UpstreamAuxiliaryModel:
        return UpstreamAuxiliaryModel(self._caller, self._clarifier, self._budget, self._exchange)

    @cached_property
    def probe(self) -> UpstreamProbe | None:
        return UpstreamProbe(self._exchange) if self._exchange else None

    @cached_property
    def variants(self) -> UpstreamVariantSampler | None:
        return UpstreamVariantSampler(self._exchange) if self._exchange else None
