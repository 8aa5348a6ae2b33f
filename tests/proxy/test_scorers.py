"""Which version of the scoring rules serves a policy."""

from pathlib import Path

import pytest

from dubito.core.errors import SetupError

RELEASE_1 = Path(__file__).parents[1] / "release1/stored/answers.json"


@pytest.mark.parametrize(
    ("policy", "scorer"),
    [
        ({}, 2),
        ({"scorer": 1}, 1),
        ({"calibration": RELEASE_1}, 1),
        ({"calibration": RELEASE_1, "scorer": 2}, 2),
    ],
)
async def test_the_scorer_is_the_policys_else_the_calibrations_else_the_newest(start_proxy, policy, scorer):
    proxy = await start_proxy(policy=policy)
    report = (await proxy.chat()).report
    await proxy.post(f"/v1/uncertainty/{report['id']}/feedback", {"correct": True})
    (label,) = await proxy.dubito.store.feedback()
    assert report["scorer"] == label.scorer == label.seen.method.scorer == scorer


async def test_an_unknown_scorer_is_refused(start_proxy):
    with pytest.raises(SetupError, match="scorer is 3, and this Dubito has the scorers 1 and 2"):
        await start_proxy(policy={"scorer": 3})


async def test_an_enforcing_policy_refuses_the_calibration_of_another_scorer(start_proxy):
    policy = {"calibration": RELEASE_1, "scorer": 2, "action": "block", "on_unscored": "block"}
    with pytest.raises(SetupError, match="scorer is 2, and the calibration was made with 1"):
        await start_proxy(policy=policy)
