#!/usr/bin/python3
"""Keeps a relay and an agent busy with churn and retention, and checks that they do not grow.

usage, as root: tests/bench/soak.py BINDIR [MINUTES]

Sessions come and go through the agent and the plain ports, with viewers, listings, pulls and cut
links. Two sessions run throughout: one rotates, and of one only the end is kept.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True

from kit.gauges import KIB, MIB, resident_bytes  # noqa: E402
from kit.lab import Lab, Load  # noqa: E402
from rig import assert_ticks  # noqa: E402
from rig.trace import parse_ticks  # noqa: E402

MAX_SIZE = 200 * MIB
BURSTS = [Load(4 * KIB, senders=10, streams=8, packets=100), Load(MIB, 1, 4, packets=8)]
SECONDS_PER_ROUND = 4
ROUNDS_PER_CUT = 10
PARTS = 5  # of the run; the first is its warm-up
ALLOWED_GROWTH = {"MiB": 4, "descriptors": 4}


def gauges(**daemons):
    readings = {}
    for name, daemon in daemons.items():
        readings[name, "MiB"] = resident_bytes(daemon.process) / MIB
        readings[name, "descriptors"] = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
    return readings


def churn(lab, rig, relay, agent, tracer, number):
    for load, entrance in zip(BURSTS, (agent, relay) if number % 2 else (relay, agent)):
        sender = lab.sender(rig, entrance.lttng_ports, load, f"burst{number}x{load.senders}")
        sender.start()
        sender.finish(relay.output)
    name = f"short{number}"
    session = tracer.session(agent.url, name, live=True, buffers="pid", start=False)
    session.start()
    watcher = rig.spawn("tracerelay", "watch", name, "--wait", "--from-start",
                        "--state", relay.state)
    stock_viewer = rig.viewer(relay, f"web1/{name}")
    tracer.emit(500, name)
    session.destroy()
    assert_ticks(parse_ticks(watcher.finish().stdout), {name: 500})
    stock_viewer.finish()
    relay.command("pull", name, "-o", rig.host.dir / "pulled")
    relay.command("ls", "--streams")


def soak(lab, rig, minutes):
    relay = rig.relay("--max-size", MAX_SIZE, "--keep-last", "4M", plain=rig.free_port_pair())
    link = rig.forwarder(relay.port)
    agent = rig.agent(relay, "--stop-wait", "60s", via=link)
    tracer, steady = rig.tracer(), rig.tracer(rig.add_host("web2"))
    steady.session(agent.url, "rotating")
    steady.lttng("enable-rotation", "--session=rotating", "--timer=3s")
    steady.session(agent.url, "watched", live=True)
    steady.start_ticker(rate=2000)
    readings = []
    end = time.monotonic() + 60 * minutes
    while (began := time.monotonic()) < end:
        churn(lab, rig, relay, agent, tracer, len(readings))
        if len(readings) % ROUNDS_PER_CUT == 0:
            link.close()
            link.open()
        for carried in link.sent + link.received:
            carried.clear()
        time.sleep(max(1, began + SECONDS_PER_ROUND - time.monotonic()))
        readings.append(gauges(relay=relay, agent=agent))
    stored = sum(session["bytes"] for session in relay.sessions())
    print(f"{len(readings)} rounds; {relay.log.count(': deleted')} sessions deleted; "
          f"{stored / MIB:.0f} of {MAX_SIZE // MIB} MiB stored")
    return readings


def main(bindir, minutes=20):
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="soak.") as scratch:
        lab = Lab(bindir, Path(scratch), rounds=1)
        with lab.rig() as rig:
            readings = soak(lab, rig, float(minutes))
    size = len(readings) // PARTS
    grown = []
    for name, unit in readings[0]:
        medians = [statistics.median(reading[name, unit] for reading in readings[at:at + size])
                   for at in range(0, size * PARTS, size)]
        print(f"{name} {unit:12}", *(f"{median:7.1f}" for median in medians))
        if medians[-1] > medians[1] + ALLOWED_GROWTH[unit]:
            grown.append(f"the {name}'s {unit}")
    return f"these have grown: {', '.join(grown)}" if grown else 0


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3 or os.geteuid() != 0:
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
