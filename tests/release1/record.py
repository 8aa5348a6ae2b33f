"""Write the golden files from the code that is installed:

    python -m tests.release1.record [PART ...]

Run it only on release 1's commit, 4d6837e, with this folder copied there. On any other code it would
turn a regression into the expected result. Without a PART, it writes them all.
"""

import asyncio
import itertools
import sys
import tempfile
from importlib.metadata import entry_points
from pathlib import Path

from tests.release1 import cases, test_surface
from tests.release1.golden import HERE, reports_of, to_pin
from tests.release1.record_stored import calibrations, expect, fitted, journals, stores, write_lines

NAMED_SIGNALS = [
    *("token_sar", "ccp", "contradiction", "cocoa", "semantic_density", "embedding_distance", "luq"),
    *("selfcheck_nli", "graph_degree", "graph_eigenvalues", "graph_eccentricity", "kernel_language_entropy"),
    *("sentence_sar", "ungrounded", "label_doubt", "label_entropy", "sequence_nll", "mean_nll", "key_nll"),
    *("max_token_nll", "key_doubt", "token_entropy", "disagreement", "dissent", "word_disagreement"),
    *("word_dispersion", "semantic_entropy", "weighted_semantic_entropy"),
]
FAST, BALANCED, THOROUGH = ({"profile": name} for name in ("fast", "balanced", "thorough"))
COUNTS = [{"samples": count} for count in (1, 2, 3, 5, 10)]


def ways(policies, options, logprobs=(True, False), route="chat"):
    return list(itertools.product([route], options, policies, logprobs))


def counted(*policies, **how):
    return ways(policies, COUNTS, **how)


STOPPING = ways(["lexical", "after", "strict", "lenient", "shared-after"], [BALANCED])
EVERY_SIGNAL = ways(["lexical", "shared", "llm"], [THOROUGH | {"signals": NAMED_SIGNALS}])
ATOMIC = ways(["atomic", "shared-atomic"], [THOROUGH], [True])

# For each family: its cases, and lists of ways to ask. Each case takes the next so many ways of each list.
FAMILIES = {
    "short": (
        cases.SHORT,
        (1, counted("lexical")),
        (1, counted("shared")),
        (1, counted("llm", "strict", route="given") + ways(["lexical"], [FAST])),
        (2, STOPPING),
        (1, EVERY_SIGNAL + ways(["lexical", "strict"], [FAST], [True])),
    ),
    "worked": (cases.WORKED, (3, counted("lexical")), (2, STOPPING), (1, EVERY_SIGNAL)),
    "long": (
        cases.LONG,
        (2, counted("lexical")),
        (2, counted("shared")),
        (1, STOPPING),
        (1, EVERY_SIGNAL + ways(["lexical", "llm"], [FAST])),
        (1, ATOMIC),
    ),
    "context": (
        cases.CONTEXT,
        (2, ways(["lexical", "shared"], [FAST], [False])),
        (1, ways(["llm", "strict"], [FAST], route="given") + EVERY_SIGNAL),
        (1, STOPPING),
        (1, ATOMIC),
    ),
    "fields": (cases.FIELDS, (2, ways(["lexical"], [FAST])), (2, counted("lexical")), (2, STOPPING)),
    "labels": (cases.LABELS, (1, ways(["lexical"], [FAST], [True])), (2, counted("lexical")), (1, STOPPING)),
    # Samples that start with the call would race with the verdict that there is nothing to check.
    "kinds": (cases.KINDS, (1, ways(["after"], [BALANCED, FAST])), (1, counted("lexical", route="given"))),
    "contested": (
        [cases.CONTESTED],
        (20, ways(["lexical", "shared"], [THOROUGH | count for count in COUNTS])),
    ),
    "disputed": ([cases.DISPUTED], (2, ways(["lexical", "shared"], [{"samples": 1}], [True]))),
    "denied": ([cases.DENIED], (2, ways(["lexical", "shared"], [FAST], [False]))),
}


def row(name, case, route, options, policy, logprobs):
    count = options.get("samples", {"fast": 0, "balanced": 5, "thorough": 10}.get(options.get("profile")))
    request = case["request"] | {"uncertainty": case["request"].get("uncertainty", {}) | options}
    return {
        "name": name,
        "route": route,
        "policy": policy,
        "request": request,
        "answer": case["answer"],
        "chances": case["chances"] if logprobs else None,
        "samples": list(itertools.islice(itertools.cycle(case["samples"]), count)),
    }


async def rows(_):
    for family, (inputs, *lists) in FAMILIES.items():
        turns = [(count, itertools.cycle(listed)) for count, listed in lists]
        asked = [(case, *next(turn)) for case in inputs for count, turn in turns for _ in range(count)]
        made = [row(f"{family}-{number}", *how) for number, how in enumerate(asked, 1)]
        reports = await reports_of(made)
        pinned = [one | {"report": to_pin(reports[one["name"]])} for one in made]
        write_lines(HERE / "rows" / f"{family}.jsonl", pinned)


async def surface(_):
    backends = sorted(entry.load().name for entry in entry_points(group="dubito.backends"))
    expect("names", {"signals": sorted(entry_points(group="dubito.estimators").names), "backends": backends})
    expect("flags", await test_surface.flags())
    expect("metrics", await test_surface.metrics())


PARTS = {part.__name__: part for part in (rows, stores, calibrations, journals, fitted, surface)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(PARTS[name](Path(scratch)))
