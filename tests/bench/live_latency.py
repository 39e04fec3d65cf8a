#!/usr/bin/python3
"""Measures the time from a traced event to its line in a stock live viewer.

usage, as root: tests/bench/live_latency.py BINDIR [SECONDS [ROUNDS]]

BINDIR holds tracerelayd and tracerelay. The relays take turns, for SECONDS (5) in each of ROUNDS
(3). The viewer writes to a terminal, and each line's time of arrival is compared with the event's.
"""

import os
import pty
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from rig import SOURCE_DIR, Rig  # noqa: E402
from rig.lttng import Session  # noqa: E402

LIVE_TIMER_US = 10000
EVENTS_PER_SECOND = 200
WARM_UP_SECONDS = 1
EVENT_TIME = re.compile(rb"^\[(\d+\.\d+)\]")


def stock(rig):
    relay = rig.stock_relay()
    return relay, relay.url


def plain(*options):
    def start(rig):
        relay = rig.relay(*options, plain=True)
        return relay, relay.url
    return start


def through_agent(rig):
    relay = rig.relay("--live-hold")
    return relay, rig.agent(relay).url


CASES = {
    "lttng-relayd": stock,
    "tracerelayd": plain(),
    "tracerelayd --live-hold": plain("--live-hold"),
    "the same, through the agent": through_agent,
}


def read_delays(terminal, seconds):
    """The delay in ms of each event that is printed within `seconds`, after the warm-up."""
    start = time.time() + WARM_UP_SECONDS
    delays, rest = [], b""
    while time.time() < start + seconds:
        if select.select([terminal], [], [], 1)[0]:
            *lines, rest = (rest + os.read(terminal, 65536)).split(b"\n")
            now = time.time()
            times = [float(match[1]) for match in map(EVENT_TIME.match, lines) if match]
            delays += [(now - then) * 1000 for then in times if then >= start]
    return delays


def measure(rig, start_relay, seconds, before_warm_up=None):
    relay, url = start_relay(rig)
    tracer = rig.tracer()
    tracer.lttng("create", "test", f"--set-url={url}", f"--live={LIVE_TIMER_US}")
    session = Session(tracer, "test")
    session.add_channel("ticks")
    session.start()
    ticker = tracer.start_ticker(rate=EVENTS_PER_SECOND)
    terminal, viewer_side = pty.openpty()
    viewer = subprocess.Popen(["babeltrace2", "--clock-seconds", "--color=never",
                               f"net://127.0.0.1:{relay.live_port}/host/web1/test"],
                              stdout=viewer_side)
    try:
        if before_warm_up:
            before_warm_up()
        return read_delays(terminal, seconds)
    finally:
        viewer.kill()
        viewer.wait()
        os.close(terminal)
        os.close(viewer_side)
        ticker.stop()
        session.destroy()


def main(bindir, seconds=5, rounds=3):
    delays = {name: [] for name in CASES}
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([SOURCE_DIR / "scripts/build-ticker", f"{scratch}/ticker"], check=True)
        for _ in range(int(rounds)):
            for name, start_relay in CASES.items():
                rig = Rig(Path(tempfile.mkdtemp(dir=scratch)), [Path(bindir).resolve(), scratch])
                try:
                    delays[name] += measure(rig, start_relay, float(seconds))
                finally:
                    rig.close()
    print(f"{'relay':30}{'events':>8}{'p50 ms':>8}{'p99 ms':>8}{'p50 / stock':>13}")
    for name, values in delays.items():
        median = statistics.median(values)
        print(f"{name:30}{len(values):8}{median:8.1f}{statistics.quantiles(values, n=100)[98]:8.1f}"
              f"{median / statistics.median(delays['lttng-relayd']):13.2f}")


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4 or os.geteuid() != 0:
        sys.exit(__doc__)
    main(*sys.argv[1:])
