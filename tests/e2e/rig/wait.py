"""Waiting for conditions, so that no test depends on how fast the machine is."""

import time

DEADLINE = 90  # Seconds. Only a failing test waits this long.


def wait_for(condition, what, timeout=DEADLINE):
    """Calls `condition` until it returns something true, and returns that."""
    give_up = time.monotonic() + timeout
    pause = 0.01
    while not (result := condition()):
        assert time.monotonic() < give_up, f"waited {timeout} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return result
