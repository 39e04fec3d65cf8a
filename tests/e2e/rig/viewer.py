"""Stock babeltrace2 or babeltrace as a live viewer."""

import re

from .trace import parse_ticks
from .wait import wait_for

LISTED = re.compile(r"/host/(\S+) \(timer = \d+, \d+ stream\(s\), (\d+) client\(s\) connected")


def list_sessions(host, port):
    """{"HOST/SESSION": number of viewers} for what the live port lists."""
    listing = host.run("babeltrace2", "-i", "lttng-live", f"net://127.0.0.1:{port}").stdout
    return {name: int(viewers) for name, viewers in LISTED.findall(listing)}


class Viewer:
    """Attached to "HOST/SESSION" once it is constructed. It exits when the session ends."""

    def __init__(self, host, port, session, program="babeltrace2"):
        def viewers():
            return list_sessions(host, port).get(session)

        wait_for(lambda: viewers() is not None, f"{session} to be listed")
        others = viewers()
        self.process = host.spawn(program, "-i", "lttng-live",
                                  f"net://127.0.0.1:{port}/host/{session}")
        self.process.wait_until(lambda: (viewers() or 0) > others, "it had attached")

    def ticks(self):
        """What it has printed so far."""
        return parse_ticks(self.process.stdout)

    def wait_for_ticks(self, count, tag="tick"):
        self.process.wait_until(lambda: len(self.ticks().get(tag, ())) >= count,
                                f"it printed {count} {tag!r} events")

    def finish(self):
        """Waits for it to exit 0, and returns all that it printed."""
        self.process.finish()
        return self.ticks()
