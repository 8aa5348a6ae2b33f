"""Turn a plan's `context` into the evidence that claims and fields are checked against."""

from dubito.claims.reference import Reference
from dubito.core.errors import Skipped
from dubito.core.evidence import Context
from dubito.core.generation import Prompt
from dubito.fields.context import ContextValues
from dubito.policy.plan import Plan
from dubito.text.sources import sources_in

_NO_CONTEXT = Skipped("not_requested", "no context was given")


def passages_of(prompt: Prompt, plan: Plan) -> tuple[str, ...]:
    """Return all the text that may be searched. Under `auto`, the sources are a part of it."""
    if isinstance(plan.context, tuple):
        return plan.context
    return prompt.sources if plan.context else ()


def context_evidence(prompt: Prompt, plan: Plan) -> dict[type, object]:
    """Return the context in each form that is read, or the reason that there is none."""
    passages = passages_of(prompt, plan)
    if plan.has_strict_context:
        return {
            Context: Context(passages, plan.context is True and prompt.is_partial),
            Reference: Reference(passages, prompt),
            ContextValues: ContextValues(passages, prompt),
        }
    evidence: dict[type, object] = dict.fromkeys((Context, Reference, ContextValues), _NO_CONTEXT)
    if plan.context and not prompt.is_partial:  # An id may come from any part of the conversation.
        evidence[ContextValues] = ContextValues(passages, prompt)
    # A label is chosen, and stands in no source.
    if plan.context and not plan.labels and (sources := sources_in(prompt)):
        evidence[Context] = Context(sources.passages, prompt.is_partial, is_strict=False)
        evidence[Reference] = Reference(sources.passages, prompt, sources)
    return evidence
