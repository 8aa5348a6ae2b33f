"""Release 1's calibrations, and new ones from its labels, give its scores. No policy here names a scorer."""

import json

import pytest
from tests.release1.golden import STORED, ask, assert_unchanged, bearer, dubito, expected, serving

LABELS = ["other0", "other1", "joy", "fear", "anger"]  # The scripted model lists the first two as rivals.
# Each calibration, with the policy that it was made for.
CALIBRATIONS = {
    "answers": {},
    "judged-answers": {"judge": "shared"},
    "claims": {},
    "label-sets": {"profile": "fast", "labels": LABELS},
    "meaning-sets": {},
}
FROM_LABELS = {"answers": ("--max-error", 0.2), "claims": ("--claim-error", 0.15)}
ACTIONS = {"observe": {"action": "observe"}, "block": {"action": "block", "on_unscored": "block"}}


def decision(status, report):
    return {
        "http_status": status,
        **{
            name: report.get(name)
            for name in ("score", "calibrated", "threshold", "verdict", "prediction_set")
        },
        "claims": [[claim["score"], claim["flagged"]] for claim in report["claims"]],
    }


async def decisions(kind, file, rows):
    policies = {name: CALIBRATIONS[kind] | own | {"calibration": file} for name, own in ACTIONS.items()}
    found = {action: [] for action in ACTIONS}
    async with serving(policies, store_text=True) as (proxy, models):
        for action, listed in found.items():
            for row in rows:
                reply = await ask(proxy, models, row | {"policy": action}, "m")
                path = f"/v1/uncertainty/{reply.report['id']}?wait=60"
                listed.append(
                    decision(reply.status, (await proxy.request("GET", path, headers=bearer(action))).json)
                )
    return found


@pytest.mark.parametrize("kind", CALIBRATIONS)
async def test_a_calibration_gives_the_same_scores_and_verdicts(kind):
    pinned = expected(f"calibration-{kind}")
    assert_unchanged(pinned["decisions"], await decisions(kind, STORED / f"{kind}.json", pinned["rows"]))


@pytest.mark.parametrize("kind", FROM_LABELS)
async def test_exported_labels_give_the_same_calibration(kind, tmp_path):
    made = tmp_path / "calibration.json"
    await dubito(
        "calibrate", STORED / "feedback.jsonl", *FROM_LABELS[kind], "--judge", "lexical", "--out", made
    )
    assert_unchanged(
        json.loads((STORED / f"{kind}.json").read_bytes())[kind], json.loads(made.read_bytes())[kind]
    )
    pinned = expected(f"calibration-{kind}")
    assert_unchanged(pinned["decisions"], await decisions(kind, made, pinned["rows"]))
