"""The log in JSON, its audit lines, and its limit."""

import json
import socket

import pytest

from monitoring import metrics
from rig.daemons import LIVE_PORT
from rig.member import Member, failure
from rig.wait import DEADLINE, wait_for

FLOOD = 150


def entries(log):
    return [json.loads(line) for line in log.splitlines()]


def test_json_names_peer_and_session_and_audits_who_did_what(rig):
    relay = rig.relay("--log-format=json")
    agent = rig.agent(relay, "--log-format=json")
    alice = Member.enrol(relay, "alice", "admin")
    tracer = rig.tracer()
    session = tracer.session(agent.url, live=True)
    viewer = rig.viewer(relay)
    tracer.emit(10)
    session.destroy()
    viewer.finish()
    agent.flush()
    directory = relay.sessions()[0]["directory"]
    alice.command("watch", "web1/test", "--from-start")
    alice.command("pull", "web1/test", "-o", "copy")
    alice.command("rm", "web1/test")
    alice.command("revoke", "web1")

    logged = entries(relay.stop().stderr)
    audit = [entry for entry in logged if entry["level"] == "audit"]
    assert [(entry["action"], entry.get("peer"), entry.get("session")) for entry in audit] == [
        ("invite", "the local admin", None), ("join", "web1", None),
        ("invite", "the local admin", None), ("join", "alice", None),
        ("view", None, directory), ("view", "alice", directory), ("view", "alice", directory),
        ("delete", "alice", directory), ("revoke", "alice", None)]
    assert all(entry["address"].startswith("127.0.0.1:")
               for entry in audit if entry["action"] != "invite")
    assert [entry["message"] for entry in logged
            if (entry.get("peer"), entry.get("session")) == ("web1", directory)] == [
        "session opened", "session ended"]
    assert "session delivered" in [entry["message"] for entry in entries(agent.stop().stderr)
                                   if entry.get("session") == "web1/test"]


def test_flood_is_limited_and_counted(rig):
    relay = rig.relay("--log-format=json")
    sent = 0

    def flood():
        nonlocal sent
        for _ in range(FLOOD):
            with socket.create_connection(("127.0.0.1", LIVE_PORT), DEADLINE) as viewer:
                viewer.sendall(b"\xff" * 16)
                viewer.recv(1)
        sent += FLOOD
        return metrics()["log_suppressed_lines_total"]

    suppressed = wait_for(flood, "lines to be suppressed")
    relay.invite("web1")
    logged = entries(relay.stop().stderr)
    written = [entry for entry in logged if entry["message"].startswith("closed the viewer")]
    assert sum(entry.get("suppressed", 0) for entry in logged) == suppressed == sent - len(written)
    assert [entry["action"] for entry in logged if "action" in entry] == ["invite"]


@pytest.mark.packaging
@pytest.mark.parametrize("program", [["tracerelayd"], ["tracerelay", "agent"]])
def test_unknown_format_is_refused(rig, program):
    assert "takes text or json, not 'xml'" in failure(
        rig.run(*program, "--log-format=xml", check=False), 2)
