"""Scorer 2's evidence on each field: the request's schema, the conversation, the samples and the policy."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

from msgspec import UNSET, Struct

from dubito.core.checkpoints import with_checkpoints
from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import AnswerWithLogprobs, Claims, Context, FieldEvidence, Fields, Samples
from dubito.core.generation import Contract, Generation, Prompt, Token, ToolCall
from dubito.fields.context import ContextValues
from dubito.fields.conversation import Conversation
from dubito.fields.evidence import at_most_limit, paired_calls, sample_data, value_nll
from dubito.fields.grounding import Finding, ground
from dubito.fields.leaves import JsonPath, Leaf, ParsedJson, leaves, pointer, read_data
from dubito.fields.roles import Role, role_of, rule_for
from dubito.fields.spellings import RIVAL, SAME, UNCLEAR, is_nothing, sameness
from dubito.fields.votes import Absent, calls_by_tool, counterparts, departure, has_more_items, opposes
from dubito.policy.plan import Plan
from dubito.workers.offload import INLINE_CHARACTERS, offload

if TYPE_CHECKING:
    from dubito.fields.schema import Schema

_NOT_DATA = Fields(())
_NO_CALL = FieldEvidence("", None, fault="the request's tool_choice requires a tool call, and there is none")
_BROKEN = "the JSON is invalid or cut off"
# Fewer samples than this may all leave a value out by chance.
_QUORUM = 3


class _Sample(Struct, frozen=True):
    """What one sample has in place of the output, or of one call's arguments."""

    data: object
    is_cut: bool = False
    is_split: bool = False
    """It calls the tool more often than the answer does, so a list's items may be spread over its calls."""


async def checked_fields(
    prompt: Prompt,
    plan: Plan,
    served: AnswerWithLogprobs,
    claims: Claims,
    samples: Samples | None,
    context: Context | None,
    values: ContextValues | None,
) -> Fields:
    """Find the fields of JSON output or of tool calls, each with its evidence."""
    answer = served.answer
    if claims.kind not in ("structured", "tool_call"):
        return Fields((_NO_CALL,)) if prompt.contract.needs_call and not answer.truncated else _NOT_DATA
    checker = _Checker(prompt, plan, samples.items if samples else (), context, values)
    of_kind = checker.of_calls if claims.kind == "tool_call" else checker.of_output
    # Never on the event loop: the first use imports a library, and a short schema can be much work.
    found = await offload(INLINE_CHARACTERS + answer.size, lambda: at_most_limit(of_kind(answer)))
    if not found.items:
        raise Unavailable("not_requested", "the policy ignores every field of the answer")
    return found


class _Checker:
    """All that one answer's fields are checked against."""

    def __init__(
        self,
        prompt: Prompt,
        plan: Plan,
        samples: Sequence[Generation],
        context: Context | None,
        values: ContextValues | None,
    ) -> None:
        self._prompt = prompt
        self._rules = plan.fields
        self._samples = samples
        self._context = context
        self._has_context = values is not None
        self._conversation = Conversation(prompt, values or ContextValues(prompt.sources, prompt))

    def of_output(self, answer: Generation) -> Iterator[FieldEvidence]:
        data = read_data(answer.text)
        if data.is_broken:
            yield FieldEvidence("", None, is_broken=True, fault=_BROKEN)
        elif self._prompt.contract.needs_call:
            yield _NO_CALL
            return
        others = [_Sample(one.value, is_cut) for one, is_cut in map(_output_of, self._samples)]
        tokens = () if isinstance(answer.tokens, Skipped) else answer.tokens
        yield from self._of_data(
            answer.text, data, _schema(self._prompt.contract.output), others, tokens, None
        )

    def of_calls(self, answer: Generation) -> Iterator[FieldEvidence]:
        calls, contract = answer.tool_calls, self._prompt.contract
        arguments = [read_data(call.arguments or "{}") for call in calls]
        paired = [(sample, paired_calls(calls, arguments, sample)) for sample in self._samples]
        paired = [(sample, found) for sample, found in paired if found or not sample.truncated]
        counts, schema_of = calls_by_tool(answer), cache(lambda name: _schema(_parameters(contract, name)))
        for index, (call, data) in with_checkpoints(enumerate(zip(calls, arguments, strict=True))):
            others = [
                _Sample(
                    found[index][0].value,
                    found[index][1],
                    calls_by_tool(sample)[call.name] > counts[call.name],
                )
                if index in found
                else _Sample(Absent.UNSAID, sample.truncated)
                for sample, found in paired
            ]
            parts = self._of_data(call.arguments or "{}", data, schema_of(call.name), others, (), call)
            first = list(islice(parts, 1))
            whole = first.pop() if first and not first[0].path else None
            if rule_for(self._rules, call.name, ()) != "ignore":
                lacking = [sample for sample, found in paired if index not in found]
                doubts = [
                    max(departure(answer, sample), has_more_items(data.value, other.data))
                    for (sample, _), other in zip(paired, others, strict=True)
                ]
                yield self._of_choice(answer, call, data, lacking, doubts, whole)
            yield from (*first, *parts)

    def _of_choice(
        self,
        answer: Generation,
        call: ToolCall,
        data: ParsedJson,
        lacking: Sequence[Generation],
        doubts: Sequence[float],
        whole: FieldEvidence | None,
    ) -> FieldEvidence:
        """The choice of tool. `whole` is the evidence on arguments that have no parts, such as a text."""
        count = len(doubts)
        made = count - len(lacking)
        against = sum(opposes(one, call, answer.tool_calls, self._prompt, made > 0) for one in lacking)
        is_text = whole is not None and data.value != {}
        votes = whole.agreement if whole and is_text else (SAME,) * made
        return FieldEvidence(
            "",
            call.id,
            votes + (RIVAL,) * against,
            is_grounded=whole.is_grounded if whole and is_text else None,
            is_broken=data.is_broken,
            value=call.name,
            silent=max(0, count - len(votes) - against),
            unconfirmed=sum(doubts) / count if count else 0,
            fault=_choice_fault(self._prompt.contract, call)
            or (_BROKEN if data.is_broken else whole.fault if whole else None),
            absence=whole.absence if whole else None,
        )

    def _of_data(
        self,
        text: str,
        data: ParsedJson,
        schema: "Schema",
        others: Sequence[_Sample],
        tokens: Sequence[Token],
        call: ToolCall | None,
    ) -> Iterator[FieldEvidence]:
        tool, call_id = (call.name, call.id) if call else (None, None)
        faults = {} if data.is_broken else schema.faults(data.value, call is not None)
        own = list(leaves(text, data))
        roles = [_role(leaf.path, leaf.value, schema, call) for leaf in own]
        rules = [rule_for(self._rules, tool, leaf.path) for leaf in own]
        findings = ground(
            own, roles, rules, self._conversation, self._context, self._has_context, is_call=call is not None
        )
        aligned = [(other, counterparts(data.value, other.data, other.is_cut)) for other in others]
        for leaf, role, rule, finding in with_checkpoints(zip(own, roles, rules, findings, strict=True)):
            fault = faults.pop(leaf.path, None)
            if rule == "ignore":
                continue
            theirs = [
                Absent.UNSAID if other.is_split and found[leaf.path] is Absent.ITEM else found[leaf.path]
                for other, found in aligned
                if leaf.path in found
            ]
            votes = self._votes(leaf.value, theirs, role, finding, schema.slot(leaf.path).default, bool(call))
            nll = None if role in ("prose", "code", "setting") else value_nll(leaf, tokens)
            elsewhere = sum(other is Absent.UNSAID for other in theirs) if call else 0
            yield _evidence(leaf, call_id, votes, elsewhere, role, finding, nll, fault)
        for path, fault in faults.items():
            if rule_for(self._rules, tool, path) != "ignore":
                yield FieldEvidence(pointer(path), call_id, fault=fault)
        if call and isinstance(data.value, dict) and not data.is_broken:
            yield from self._of_left_out(data.value, faults, schema, others, call)

    def _of_left_out(
        self,
        given: dict[str, object],
        faults: dict[JsonPath, str],
        schema: "Schema",
        others: Sequence[_Sample],
        call: ToolCall,
    ) -> Iterator[FieldEvidence]:
        """The optional arguments that the call leaves out, where most samples pass on what the user said."""
        theirs = [other.data for other in others if isinstance(other.data, dict) and not other.is_cut]
        for key in dict.fromkeys(key for other in theirs for key in other if key not in given):
            if (key,) in faults or rule_for(self._rules, call.name, (key,)) == "ignore":
                continue
            default = schema.slot((key,)).default
            votes = [self._vote_on_omission(key, other.get(key), default, schema, call) for other in theirs]
            # With no default to say what leaving it out means, only samples that all agree can tell.
            is_disputed = default is not UNSET or (SAME not in votes and len(votes) >= _QUORUM)
            if is_disputed and 2 * votes.count(RIVAL) > len(others):
                yield FieldEvidence(pointer((key,)), call.id, tuple(votes), is_left_out=True)

    def _vote_on_omission(
        self, key: str, other: object, default: object, schema: "Schema", call: ToolCall
    ) -> float:
        role = _role((key,), other, schema, call)
        if is_nothing(other) or role in ("prose", "code") or self._sameness(other, default, role) != RIVAL:
            return SAME
        is_known = default is not UNSET and default is not None and role == "label"
        return RIVAL if is_known or self._is_stated(other) else SAME

    def _votes(
        self,
        value: object,
        theirs: Sequence[object],
        role: Role,
        finding: Finding,
        default: object,
        is_call: bool,
    ) -> list[float | None]:
        """Each sample's vote on a value, or None for its silence."""
        if is_call and value is None:  # Under a strict schema, that is how an argument is left out.
            theirs = [Absent.KEY if other is None else other for other in theirs]
            return [
                None
                if other is Absent.UNSAID
                else SAME
                if isinstance(other, Absent)
                else self._vote_on_null(other, default)
                for other in theirs
            ]
        is_alone = len(theirs) >= _QUORUM and all(other is Absent.ITEM for other in theirs)

        def vote(other: object) -> float | None:
            if other is Absent.KEY or (is_call and other is None):
                if is_nothing(value) or (default is not UNSET and self._sameness(value, default, role)):
                    return SAME
                is_own_choice = role in ("prose", "code", "setting") or self._is_stated(value)
                return None if default is UNSET or default is None or is_own_choice else RIVAL
            if isinstance(other, Absent):
                return RIVAL if is_alone and role != "prose" else None
            if role == "setting" and not (self._is_stated(other) and not finding.is_grounded):
                return SAME
            if role == "id" and finding.is_grounded and other and self._conversation.has_id(other) is False:
                return None  # The sample made its own up.
            return self._sameness(value, other, role)

        return list(map(vote, theirs))

    def _vote_on_null(self, other: object, default: object) -> float | None:
        if self._sameness(other, default, "value") != RIVAL:
            return SAME
        return (
            UNCLEAR if isinstance(other, str) and " " in other else RIVAL if self._is_stated(other) else None
        )

    def _sameness(self, value: object, other: object, role: Role) -> float:
        return sameness(value, other, role, self._is_stated)

    def _is_stated(self, value: object) -> bool:
        return self._conversation.mentions(value)


def _schema(written: bytes) -> "Schema":
    from dubito.fields.schema import Schema

    return Schema(written)


def _parameters(contract: Contract, name: str) -> bytes:
    """Two namespaces may each have a tool of one name, and a call's is not known."""
    found = [tool.parameters for tool in contract.tools if tool.name == name]
    return found[0] if len(found) == 1 else b""


def _choice_fault(contract: Contract, call: ToolCall) -> str | None:
    if not contract.has_other_tools and contract.tools and all(t.name != call.name for t in contract.tools):
        return "the request has no tool of this name"
    if contract.allowed is not None and call.name not in contract.allowed:
        return "the request's tool_choice does not allow this tool"
    return None


def _role(path: JsonPath, value: object, schema: "Schema", call: ToolCall | None) -> Role:
    if call and not path:  # A custom tool's input.
        return "code"
    return "label" if schema.slot(path).is_label else role_of(path, value)


def _output_of(sample: Generation) -> tuple[ParsedJson, bool]:
    return sample_data(sample.text, sample)


def _evidence(
    leaf: Leaf,
    call_id: str | None,
    votes: Sequence[float | None],
    elsewhere: int,
    role: Role,
    finding: Finding,
    nll: float | None,
    fault: str | None,
) -> FieldEvidence:
    """`elsewhere` counts the samples that lack the whole call, which is the doubt of the choice of tool."""
    cast = tuple(vote for vote in votes if vote is not None)
    unbacked = 1 - sum(cast) / len(votes) if votes and role != "prose" else 0
    # Neither the conversation's silence nor that of the samples is evidence, but both together are.
    is_invented = finding.is_unstated and len(votes) >= _QUORUM and unbacked > 0.75 and RIVAL not in cast
    return FieldEvidence(
        pointer(leaf.path),
        call_id,
        cast,
        nll,
        False if is_invented else finding.is_grounded,
        value=leaf.value,
        silent=len(votes) - len(cast),
        unconfirmed=(max(0, unbacked - elsewhere / max(1, len(votes))) + finding.is_unstated) / 2,
        fault=fault,
        absence="neither the conversation nor most samples have this value"
        if is_invented
        else finding.absence,
    )
