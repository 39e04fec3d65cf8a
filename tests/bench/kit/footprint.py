"""What sessions cost while little happens. Each case takes the lab and yields its results."""

import time

from . import routes
from .gauges import KIB, cpu_seconds, resident_bytes, wake_ups
from .lab import Load
from .report import Result

AGENTS = 4
QUIET = Load(4 * KIB, senders=250, streams=2, packets=2, pause_us=10_000_000)
STEADY = Load(4 * KIB, senders=10, streams=2, packets=150, pause_us=100_000)
IDLE_SECONDS = 10
OLD = Load(4 * KIB, senders=300, streams=1, packets=0)
BUSY = Load(4 * KIB, senders=4, streams=4, packets=25000)


def _percent_of_a_core(relay, senders):
    began, cpu = time.monotonic(), cpu_seconds(relay.process)
    for sender in senders:
        sender.start()
    for sender in senders:
        sender.wait_until_stored()
    return 100 * (cpu_seconds(relay.process) - cpu) / (time.monotonic() - began)


def _quiet_fleet(lab):
    with lab.rig() as rig:
        relay = rig.relay()
        empty = resident_bytes(relay.process)
        agents = [rig.agent(relay, "--stop-wait", "60s", name=f"agent{number}",
                            ports=rig.free_port_pair()) for number in range(AGENTS)]
        quiet = [lab.sender(rig, agent.lttng_ports, QUIET, agent.name) for agent in agents]
        steady = lab.sender(rig, agents[0].lttng_ports, STEADY, "steady")
        percents = _percent_of_a_core(relay, [steady]), _percent_of_a_core(relay, quiet)
        each = (resident_bytes(relay.process) - empty) / (AGENTS * QUIET.senders)
        for sender in *quiet, steady:
            sender.finish(relay.output)
        return each / KIB, *percents


def fleet(lab):
    memory, mostly_idle, trickling = zip(*lab.repeat(lambda: _quiet_fleet(lab)))
    yield Result("1,000 idle TLS sessions, and 10 with ten packets a second", "KiB each", memory,
                 at_most=128)
    yield Result("the same", "% of a core", mostly_idle, at_most=5)
    yield Result("the 1,000, each with a packet every 10 s", "% of a core", trickling)


def _agent_wake_ups(lab):
    with lab.rig() as rig:
        route = routes.through_agent(rig)
        sender = lab.sender(rig, route.ports, Load(4 * KIB, 1, 4, packets=0))
        before = wake_ups(route.agent.process)
        time.sleep(IDLE_SECONDS)
        count = wake_ups(route.agent.process) - before
        sender.start()
        sender.finish(route.relay.output)
        return count / IDLE_SECONDS


def idle(lab):
    yield Result("The agent, with an idle session", "wake-ups / s",
                 lab.repeat(lambda: _agent_wake_ups(lab)))


def _after_restart(lab, rig, route, name):
    route.relay.stop()
    route.relay.start()
    route.relay_side = [route.relay.process]
    return 1000 * cpu_seconds(route.relay.process), lab.measure(rig, route, BUSY, name)


def _with_history(lab):
    """(start-up ms, busy run) with one lot of stored sessions, and then with ten."""
    with lab.rig() as rig:
        route = routes.plain(rig)
        for lot in range(10):
            sender = lab.sender(rig, route.ports, OLD, f"old{lot}")
            sender.start()
            sender.finish(route.relay.output)
            if lot == 0:
                few = _after_restart(lab, rig, route, "first")
        return few, _after_restart(lab, rig, route, "second")


def history(lab):
    few, many = zip(*lab.repeat(lambda: _with_history(lab)))
    yield Result(f"{10 * OLD.senders:,} stored sessions, beside {OLD.senders}", "CPU µs / packet",
                 *([run.cpu_us_per_packet for _, run in runs] for runs in (many, few)), at_most=1.3)
    yield Result("the same", "CPU ms to start",
                 *([start for start, _ in runs] for runs in (many, few)), at_most=10)
