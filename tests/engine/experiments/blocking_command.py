"""The `taskspace` command with `SMALL_SETTINGS`, for interrupting a matrix at a known job.

A job from the task `BLOCKED_SOURCE`, an environment variable, to any other task sleeps for ten
minutes. The workers import this module too, and so get the same patch.
"""

import os
import signal
import time

from taskspace.cli import distance_request
from taskspace.cli.main import app
from taskspace.transfer import Ruler
from tests.engine.small_settings import SMALL_SETTINGS

original_build_problem = Ruler.build_problem


def build_problem_or_block(ruler, source, target, *args, **kwargs):
    if source.name == os.environ["BLOCKED_SOURCE"] != target.name:
        time.sleep(600)
    return original_build_problem(ruler, source, target, *args, **kwargs)


Ruler.build_problem = build_problem_or_block

if __name__ == "__main__":
    # A shell's background job, which the tests may be, ignores SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    distance_request.build_settings = lambda *_: SMALL_SETTINGS
    app()
