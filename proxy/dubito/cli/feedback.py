"""`dubito feedback`."""

import sys

import msgspec

from dubito.app.loading import load_settings
from dubito.app.stores import stored_feedback
from dubito.cli.common import ConfigFlag, StoreFlag, run


def feedback(store: StoreFlag = None, config: ConfigFlag = None) -> None:
    """Print the labels in the store as JSONL, which dubito calibrate also reads."""
    for label in run(stored_feedback(load_settings({"store": store}, config))):
        sys.stdout.buffer.write(msgspec.json.encode(label) + b"\n")
