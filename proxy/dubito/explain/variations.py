"""The three things that are varied. Each gives the variants of one request, or says why it has none."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from dubito.calibration.prompt_chain import PromptChain
from dubito.core.errors import Unavailable
from dubito.core.generation import Messages, Prompt
from dubito.explain.example_sets import example_sets
from dubito.policy.options import Demonstrations
from dubito.text.demonstrations import Example, layout_of, without_examples
from dubito.text.labels import label_in
from dubito.text.system_prompts import spread, with_system_prompt

_MAX_PROMPTS = 5
_MAX_LABELS = 50
_LABEL_CHARACTERS = 40
_SHOWN_OUTPUTS = 8


class Variants(Struct, frozen=True):
    texts: Sequence[str]
    """What the report calls each."""
    messages: Sequence[Messages]
    labels: tuple[str, ...] = ()
    """The closed set of answers, if the variants show one."""
    given: Sequence[str] = ()
    """Words that an answer adds nothing by repeating."""


def of_readings(prompt: Prompt, readings: Sequence[str]) -> Variants:
    """A reading goes after the request, whose documents, images and instructions all stay."""
    if not readings:
        return Variants(["as asked"], [prompt.messages])
    messages = [with_addition(prompt.messages, f"To be precise: {one}") for one in readings]
    return Variants(readings, messages, given=readings)


def of_examples(prompt: Prompt, answer: str, wanted: Demonstrations, is_named: bool) -> Variants:
    layout = layout_of(prompt.messages)
    if not (is_named or layout.is_open or _labels_in(layout.examples, answer)):
        layout = without_examples(prompt.messages)  # It may as well be a conversation, or code.
    sets = example_sets(layout.examples, wanted)
    if len(sets) < 2:
        problem = "the prompt has fewer than two examples to vary, and so has the pool in `demonstrations`"
        raise Unavailable("no_examples" if is_named else "not_requested", problem)
    return Variants(
        [", ".join(each.output[:_LABEL_CHARACTERS] for each in one[-_SHOWN_OUTPUTS:]) for one in sets],
        [layout.with_others(one) for one in sets],
        _labels_in(wanted.pool or layout.examples, answer),
    )


def of_prompts(prompt: Prompt, chain: PromptChain | None, is_named: bool) -> Variants:
    """They go by their numbers, since an operator's prompts are not for callers to read."""
    if chain is None:
        raise Unavailable("not_requested", "the policy names no file from dubito fit textual-bayes")
    drawn = dict.fromkeys(spread(chain.prompts, turn) for turn in range(2 * len(chain.prompts)))
    if len(chosen := list(drawn)[:_MAX_PROMPTS]) < 2:
        raise Unavailable(
            "one_prompt" if is_named else "not_requested", "the policy's prompts are all the same"
        )
    return Variants(
        [f"prompt {chain.prompts.index(one) + 1}" for one in chosen],
        [with_system_prompt(prompt.messages, one, chain.start) for one in chosen],
    )


def _labels_in(examples: Sequence[Example], answer: str) -> tuple[str, ...]:
    """The examples' outputs, if they are a closed set from which the answer is taken."""
    outputs = tuple(dict.fromkeys(example.output for example in examples))
    are_labels = 1 < len(outputs) <= _MAX_LABELS and all(0 < len(one) <= _LABEL_CHARACTERS for one in outputs)
    is_taken = are_labels and len(answer) <= 2 * _LABEL_CHARACTERS and label_in(answer, outputs) is not None
    return outputs if is_taken else ()


def with_addition(messages: Messages, addition: str) -> Messages:
    """At the end of the last user turn."""
    last = max((at for at, message in enumerate(messages) if message.role == "user"), default=None)
    if last is None:
        raise Unavailable("unsupported", "the request has no user turn")
    changed = replace(messages[last], text=f"{messages[last].text}\n\n{addition}")
    return (*messages[:last], changed, *messages[last + 1 :])
