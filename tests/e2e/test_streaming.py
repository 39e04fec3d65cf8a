"""Sessions reach the disk and live viewers whole, through an agent and over plain ports."""

import pytest

from rig import assert_ticks

each_buffer_scheme = pytest.mark.parametrize("buffers", ["uid", "pid"])


@each_buffer_scheme
def test_every_event_is_on_disk_when_stop_returns(route, buffers):
    session = route.session(buffers=buffers)
    route.emit(20000, "ended")
    running = route.tracer.start_ticker(tag="running")
    route.emit(1, "single")
    count = running.stop()
    session.stop()
    assert_ticks(route.relay.ticks(), {"ended": 20000, "running": count, "single": 1})


@each_buffer_scheme
def test_live_viewer_prints_every_event_and_exits(route, buffers):
    session = route.session(live=True, buffers=buffers)
    viewer = route.viewer(session)
    ticker = route.tracer.start_ticker()
    viewer.wait_for_ticks(1000)
    count = ticker.stop()
    session.stop()
    assert_ticks(route.relay.ticks(), {"tick": count})
    session.destroy()
    assert_ticks(viewer.finish(), {"tick": count})
