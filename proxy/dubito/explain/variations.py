"""The three things that are varied. Each gives the variants of one request, or says why it has none."""

import heapq
import random
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from dubito.calibration.fitted import PromptChain
from dubito.core.errors import Unavailable
from dubito.core.generation import Messages, Prompt, last_user_turn
from dubito.policy.options import Demonstrations
from dubito.text.labels import label_in
from dubito.text.prompts import Demonstration, layout_of, spread, with_system_prompt, without_examples

_MAX_PROMPTS = 5
_MAX_LABELS = 50
_LABEL_CHARACTERS = 40
_SHOWN_OUTPUTS = 8
_USUAL_SIZE = 4
_MOST_CLASSES = 20
_TRIES_PER_SET = 5

ExampleSet = tuple[Demonstration, ...]


class Variants(Struct, frozen=True):
    """The variants of one request."""

    texts: Sequence[str]
    """What the report calls each."""
    messages: Sequence[Messages]
    labels: tuple[str, ...] = ()
    """The closed set of answers, if the variants show one."""
    given: Sequence[str] = ()
    """Words that an answer adds nothing by repeating."""


def of_readings(prompt: Prompt, readings: Sequence[str]) -> Variants:
    """Vary by readings. Each goes after the request, whose documents, images and instructions all stay."""
    if not readings:
        return Variants(["as asked"], [prompt.messages])
    messages = [with_addition(prompt.messages, f"To be precise: {one}") for one in readings]
    return Variants(readings, messages, given=readings)


def of_examples(prompt: Prompt, answer: str, wanted: Demonstrations, is_named: bool) -> Variants:
    """Vary the prompt's few-shot examples."""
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
    """Vary the system prompt. Prompts go by their numbers, since they are not for callers to read."""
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


def _labels_in(examples: Sequence[Demonstration], answer: str) -> tuple[str, ...]:
    """The examples' outputs, if they are a closed set from which the answer is taken."""
    outputs = tuple(dict.fromkeys(example.output for example in examples))
    are_labels = 1 < len(outputs) <= _MAX_LABELS and all(0 < len(one) <= _LABEL_CHARACTERS for one in outputs)
    is_taken = are_labels and len(answer) <= 2 * _LABEL_CHARACTERS and label_in(answer, outputs) is not None
    return outputs if is_taken else ()


def with_addition(messages: Messages, addition: str) -> Messages:
    """Return the messages with a sentence at the end of the last user turn."""
    if (last := last_user_turn(messages)) is None:
        raise Unavailable("unsupported", "the request has no user turn")
    changed = replace(messages[last], text=f"{messages[last].text}\n\n{addition}")
    return (*messages[:last], changed, *messages[last + 1 :])


def example_sets(own: Sequence[Demonstration], wanted: Demonstrations) -> list[ExampleSet]:
    """Draw sets of examples that all differ, so a few examples give fewer sets than are wanted.

    Ling et al., "Uncertainty Quantification for In-Context Learning of Large Language Models" (2024).
    """
    # Every request with these examples gets the same sets, so that the server's prefix cache holds them.
    pool, draw = list(dict.fromkeys(wanted.pool or own)), random.Random(0)
    classes = list(dict.fromkeys(example.output for example in pool))
    draw.shuffle(classes)
    size = min(len(pool), wanted.size or _size(len(own), len(classes), bool(wanted.pool)))
    sets: dict[ExampleSet, None] = {}
    for turn in range(wanted.sets * _TRIES_PER_SET if pool else 0):
        if wanted.selection == "random":
            sets[tuple(draw.sample(pool, size))] = None
        else:  # Models copy their last example, so its label takes turns too.
            sets[_balanced(pool, size, classes[turn % len(classes)], draw)] = None
        if len(sets) == wanted.sets:
            break
    return list(sets)


def _size(shown: int, classes: int, has_pool: bool) -> int:
    if has_pool:
        return shown or max(_USUAL_SIZE, classes if classes <= _MOST_CLASSES else 0)
    # A quarter is left out, so that the sets differ in more than their order. But no class is.
    return shown if shown <= classes else max(classes, shown - shown // 4)


def _balanced(pool: Sequence[Demonstration], size: int, last: str, draw: random.Random) -> ExampleSet:
    """Every label gives its first example before any gives its second."""
    ranks: Counter[str] = Counter()
    ranked: list[tuple[int, bool, int, Demonstration]] = []
    for example in draw.sample(pool, len(pool)):
        ranked.append((ranks[example.output], example.output != last, len(ranked), example))
        ranks[example.output] += 1
    final, *others = (example for *_, example in heapq.nsmallest(size, ranked))
    return (*draw.sample(others, len(others)), final)
