"""What a running process costs, as the kernel counts it."""

import re
import time
from pathlib import Path

KIB, MIB, GIB = 2**10, 2**20, 2**30


def cpu_seconds(*processes):
    """User and system time of all their threads."""
    # This is the clock that clock_getcpuclockid() gives.
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def _status(path, field):
    return int(re.search(rf"^{field}:\s+(\d+)", path.read_text(), re.M)[1])


def resident_bytes(process):
    return KIB * _status(Path(f"/proc/{process.pid}/status"), "VmRSS")


def peak_resident_bytes(process):
    return KIB * _status(Path(f"/proc/{process.pid}/status"), "VmHWM")


def wake_ups(process):
    return sum(_status(path, "voluntary_ctxt_switches")
               for path in Path(f"/proc/{process.pid}/task").glob("*/status"))


def loop_seconds(process):
    """The CPU time of each of the relay's event loops. The first thread runs one."""
    loops = {}
    for task in sorted(Path(f"/proc/{process.pid}/task").iterdir(), key=lambda t: int(t.name)):
        name = (task / "comm").read_text()
        if not loops or name.startswith("loop "):  # A library's thread inherits its maker's name.
            loops.setdefault(name, int((task / "schedstat").read_text().split()[0]) / 1e9)
    return list(loops.values())


def bytes_received(rig, port):
    """What the open connections to a port have carried to it."""
    listing = rig.run("ss", "-Htni", "state", "established", f"sport = :{port}").stdout
    return sum(map(int, re.findall(r"bytes_received:(\d+)", listing)))
