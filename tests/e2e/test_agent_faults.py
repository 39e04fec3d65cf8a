"""The agent's spool is full, its disk is, or it was killed and its spool torn."""

import re

import pytest

from rig import assert_ticks, parse_ticks, read_ticks
from rig.faults import SmallDisk


def assert_gap_accounts_for_the_loss(rig, relay, count):
    """The tracer numbers its packets, so babeltrace2 counts the missing ones independently."""
    reading = rig.run("babeltrace2", relay.output)
    ticks = parse_ticks(reading.stdout)
    assert ticks["after"] == list(range(2000))
    assert 0 < len(ticks["tick"]) < count and ticks["tick"] == sorted(set(ticks["tick"]))
    missing = sum(map(int, re.findall(r"discarded (\d+) packet", reading.stderr)))
    assert relay.sessions()[0]["gaps"]["packets"] == missing > 0


@pytest.mark.parametrize("lack", ["spool", "disk"])
def test_what_does_not_fit_is_a_counted_gap(rig, lack):
    relay = rig.relay()
    network = rig.forwarder(relay.port)
    agent = rig.agent(relay, "--compress", "off", "--spool-size", "1M" if lack == "spool" else "1G",
                      via=network, start=False)
    if lack == "disk":
        SmallDisk(rig.host, agent.state / "spool", "256k")
    agent.start()
    tracer = rig.tracer()
    session = tracer.session(agent.url)
    tracer.emit(1000, "before", cpu=0)
    session.stop()
    session.start()
    network.close()
    tracer.emit(300000, cpu=0)
    agent.wait_for_log("the spool is full" if lack == "spool" else "the spool cannot be written")
    network.open()
    agent.flush()
    tracer.emit(2000, "after", cpu=0)
    session.destroy()
    agent.flush()
    assert_gap_accounts_for_the_loss(rig, relay, 300000)
    assert ("raise its --spool-size" if lack == "spool" else "check its disk") in relay.log


def test_full_disk_costs_nothing_while_the_link_is_up(rig):
    relay = rig.relay()
    agent = rig.agent(relay, "--compress", "off", start=False)
    SmallDisk(rig.host, agent.state / "spool", "8k")
    agent.start()
    tracer = rig.tracer()
    session = tracer.session(agent.url)
    tracer.emit(50000)
    session.destroy()
    agent.flush()
    assert "No space left on device" in agent.log
    assert_ticks(relay.ticks(), {"tick": 50000})


def test_session_that_is_refused_costs_the_others_nothing(rig):
    relay = rig.relay("--max-buffer-memory", "64M")
    agent = rig.agent(relay, "--compress", "off", "--spool-size", "32M", "--stop-wait", "60s")
    tracer = rig.tracer()
    huge = tracer.session(agent.url, "huge",
                          channel_options=["--subbuf-size=64M", "--num-subbuf=2"])
    tracer.emit(900000, "refused", cpu=0)
    tracer.lttng("stop", "--no-wait", huge.name)
    agent.wait_for_log("--max-buffer-memory")
    session = tracer.session(agent.url)
    tracer.emit(20000)
    session.destroy()
    directory, = relay.output.glob("web1/test-*")
    assert_ticks(read_ticks(directory), {"tick": 20000})
    assert agent.command("flush", "--timeout", "100ms", check=False).returncode == 1
    agent.kill()


@pytest.mark.parametrize("tear", ["cut", "garbled"])
def test_torn_spool_delivers_what_came_before_the_tear(rig, tear):
    relay = rig.relay()
    agent = rig.agent(relay, "--compress", "off")
    tracer = rig.tracer()
    relay.stop()
    session = tracer.session(agent.url, live=True)
    tracer.emit(1000, "first", cpu=0)
    session.stop()
    spool, = agent.state.glob("spool/*/*.batches")
    intact = spool.stat().st_size
    session.start()
    tracer.emit(20000, "torn", cpu=0)
    session.stop()
    agent.kill()
    contents = spool.read_bytes()
    middle = (intact + len(contents)) // 2
    spool.write_bytes(contents[:middle] + (b"" if tear == "cut" else b"?" * 99 + contents[middle:]))

    relay.start()
    agent.start()
    agent.flush()
    ticks = relay.ticks()
    kept = len(ticks.get("torn", ()))
    assert kept < 20000
    assert_ticks(ticks, {"first": 1000, "torn": kept} if kept else {"first": 1000})
    assert "what came before it will be sent" in agent.log
    assert relay.sessions()[0]["state"] == "cut-short"
    assert not list(agent.state.glob("spool/*"))
