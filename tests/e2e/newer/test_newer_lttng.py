"""The LTTng and Babeltrace of Debian testing, with our programs as built there."""

import pytest

from rig import assert_ticks, parse_ticks, wait_for
from rig.lttng import Session, Tracer
from rig.rooted import RootedHost
from rig.viewer import Viewer

each_format = pytest.mark.parametrize("trace_format", ["ctf-2", "ctf-1.8"])
each_buffer_scheme = pytest.mark.parametrize("buffers", ["uid", "pid"])


class Newer:
    """A relay, perhaps an agent, and LTTng, all of Debian testing."""

    def __init__(self, rig, bindir, through_agent):
        self.host = RootedHost(rig.host, "testing", bindir)
        self.relay = rig.relay(plain=not through_agent, host=self.host)
        entrance = (rig.agent(self.relay, "--stop-wait", "60s", host=self.host) if through_agent
                    else self.relay)
        self.url = entrance.url
        self.tracer = Tracer(self.host)
        self.emit = self.tracer.emit

    def session(self, trace_format, *options, buffers="uid"):
        self.tracer.lttng("create", "test", f"--set-url={self.url}",
                          f"--trace-format={trace_format}", *options)
        session = Session(self.tracer, "test")
        session.add_channel("ticks", f"--buffers-{buffers}")
        session.start()
        return session

    def viewer(self, host=None):
        return Viewer(host or self.host, self.relay.live_port, "web1/test")

    def ticks(self, folder=None):
        reader = self.host.run("babeltrace2", folder or self.relay.output)
        assert not reader.stderr
        return parse_ticks(reader.stdout)


@pytest.fixture(params=["agent", "plain"])
def newer(request, rig, bindir):
    return Newer(rig, bindir, through_agent=request.param == "agent")


@each_format
@each_buffer_scheme
def test_every_event_is_on_disk_when_stop_returns(newer, trace_format, buffers):
    session = newer.session(trace_format, buffers=buffers)
    newer.emit(20000, "ended")
    running = newer.tracer.start_ticker(tag="running")
    newer.emit(1, "single")
    count = running.stop()
    session.stop()
    assert_ticks(newer.ticks(), {"ended": 20000, "running": count, "single": 1})
    start = {"ctf-2": b"\x1e", "ctf-1.8": b"/* CTF 1.8 */"}[trace_format]
    assert all(file.read_bytes().startswith(start) for file in newer.relay.output.rglob("metadata"))


@each_format
@each_buffer_scheme
def test_rotation_under_load_loses_nothing(newer, trace_format, buffers):
    session = newer.session(trace_format, buffers=buffers)
    ticker = newer.tracer.start_ticker(rate=20000)
    for _ in range(3):
        newer.tracer.lttng("rotate")
    count = ticker.stop()
    session.destroy()
    assert len(list(newer.relay.output.glob("*/*/archives/*"))) == 4
    assert_ticks(newer.ticks(), {"tick": count})


@each_format
@each_buffer_scheme
def test_live_viewers_print_every_event_and_exit(newer, trace_format, buffers):
    session = newer.session(trace_format, "--live=50000", buffers=buffers)
    viewers = [newer.viewer(), newer.viewer()]
    ticker = newer.tracer.start_ticker()
    viewers[0].wait_for_ticks(500)
    short = {f"short{number}": 10 for number in range(10)}
    for tag, count in short.items():
        newer.emit(count, tag)
    counts = {"tick": ticker.stop(), **short}
    session.destroy()
    for viewer in viewers:
        assert_ticks(viewer.finish(), counts)
    assert_ticks(newer.ticks(), counts)


@each_format
def test_live_viewer_lives_through_clear(newer, trace_format):
    session = newer.session(trace_format, "--live=50000")
    viewer = newer.viewer()
    newer.emit(1000, "before")
    viewer.wait_for_ticks(1000, "before")
    newer.tracer.lttng("clear")
    newer.emit(1000, "after")
    session.destroy()
    assert_ticks(viewer.finish(), {"before": 1000, "after": 1000})
    assert_ticks(parse_ticks(newer.host.run("babeltrace2", newer.relay.output).stdout),
                 {"after": 1000})


@each_format
def test_finished_session_is_replayed(newer, trace_format):
    session = newer.session(trace_format, buffers="pid")
    newer.emit(1000, "a")
    newer.tracer.lttng("rotate")
    newer.emit(1000, "b")
    session.destroy()
    viewer = newer.host.run("babeltrace2", "-i", "lttng-live",
                            f"net://127.0.0.1:{newer.relay.live_port}/host/web1/test@latest")
    assert_ticks(parse_ticks(viewer.stdout), {"a": 1000, "b": 1000})


@pytest.mark.parametrize("reader, trace_format",
                         [("newer", "ctf-2"), ("newer", "ctf-1.8"), ("installed", "ctf-1.8")])
def test_live_viewer_lives_through_metadata_updates(rig, newer, reader, trace_format):
    session = newer.session(trace_format, "--live=50000")
    viewer = newer.viewer(rig.host if reader == "installed" else None)
    newer.emit(100, "first")
    viewer.wait_for_ticks(100, "first")

    (metadata,) = newer.relay.output.rglob("metadata")
    counts = {"first": 100}
    for event in ("start", "procname", "end"):
        size = metadata.stat().st_size
        newer.tracer.lttng("enable-event", "--userspace", "--channel=ticks",
                           f"lttng_ust_statedump:{event}")
        newer.emit(100, event)
        counts[event] = 100
        viewer.wait_for_ticks(100, event)
        assert metadata.stat().st_size > size
        assert f"lttng_ust_statedump:{event}" in viewer.process.stdout
    session.destroy()
    assert_ticks(viewer.finish(), counts)


def test_viewer_too_old_for_ctf_2_is_logged(rig, newer):
    assert " 2.0." in rig.run("babeltrace2", "--version").stdout, "this test needs Debian 12's"
    newer.session("ctf-2", "--live=50000")
    newer.emit(100)
    wait_for(lambda: list(newer.relay.output.rglob("metadata")), "the session to reach the relay")
    rig.run("babeltrace2", "-i", "lttng-live",
            f"net://127.0.0.1:{newer.relay.live_port}/host/web1/test",
            "--params=session-not-found-action=end", check=False)
    newer.relay.wait_for_log("CTF 2")
