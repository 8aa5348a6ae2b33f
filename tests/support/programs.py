import os
import shutil

import pytest


def require_program(name):
    """The path of a system program. Without it the test is skipped, but in CI it fails."""
    path = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            f"this test needs the program {name}"
        )
    return path
