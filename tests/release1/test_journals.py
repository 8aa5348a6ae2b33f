"""A command that finds release 1's journals pays for none of their calls again, and ends as it did."""

import contextlib
import json
import re
import shutil

import pytest
from tests.release1.golden import BASE_POLICY, STORED, assert_unchanged, dubito, expected
from tests.support.upstream import ScriptedUpstream
from tests.support.white_box import WhiteBox

START = "Name the mood"
_SCORED = ("--judge", "lexical", "--model", "m")
# Each command, and the file that it ends by writing.
COMMANDS = {
    "eval": (
        (
            "eval",
            "questions.csv",
            "--profile",
            "balanced",
            "--grader",
            "grader",
            "--config",
            "dubito.yaml",
            *_SCORED,
        ),
        "questions-eval/results.json",
    ),
    "benchmark": (
        ("benchmark", "quiz.csv", "questions.csv", "--samples", 4, "--coverage", 0.6, *_SCORED),
        "quiz-benchmark/results.json",
    ),
    "textual-bayes": (
        ("fit", "textual-bayes", "moods.csv", "--prompt", START, "--steps", 8, "--beta", 20, "--model", "m"),
        "prompts.json",
    ),
}


def figures(result):
    """Without wording, timings and resampled intervals. Named things go by name, so more may come."""
    if isinstance(result, dict):
        return {
            name: figures(one)
            for name, one in result.items()
            if not re.search("notes|seconds|interval", name)
        }
    if isinstance(result, list) and all(isinstance(one, dict) and "name" in one for one in result):
        return {one["name"]: figures(one) for one in result}
    return [figures(one) for one in result] if isinstance(result, list) else result


async def run_in(folder, name, upstream):
    words, written = COMMANDS[name]
    with contextlib.chdir(folder):
        (folder / "dubito.yaml").write_text(json.dumps({"policies": {"default": BASE_POLICY}}))
        await dubito(*words, "--upstream", upstream.url)
    return figures(json.loads((folder / written).read_bytes()))


async def resumed(name, folder):
    shutil.copytree(STORED / "journals", folder, dirs_exist_ok=True)
    async with ScriptedUpstream() as upstream:
        WhiteBox(upstream, "vllm")
        result = await run_in(folder, name, upstream)
        return {"calls": sum(seen.method == "POST" for seen in upstream.seen), "result": result}


@pytest.mark.parametrize("name", COMMANDS)
async def test_a_command_resumes_without_paying_again(name, tmp_path):
    pinned, found = expected(f"resumed-{name}"), await resumed(name, tmp_path)
    # textual-bayes makes two calls in every run, to learn whether the server can score text.
    assert found["calls"] <= (2 if name == "textual-bayes" else 0)
    assert_unchanged(pinned, found["result"])
