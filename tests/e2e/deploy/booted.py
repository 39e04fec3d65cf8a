"""A Debian system that runs its own systemd, on the test's network."""

import os
import re
import subprocess
from pathlib import Path

from rig import wait_for
from rig.rig import SYSTEM_PATH


def _new_cgroup():
    mount = subprocess.check_output(["findmnt", "-fnt", "cgroup2", "-o", "TARGET"], text=True)
    own = Path("/proc/self/cgroup").read_text().split("0::/")[1]
    cgroup = Path(mount.strip(), own.strip(), f"tracerelay-test-{os.getpid()}")
    cgroup.mkdir()
    return cgroup


class BootedHost:
    """It can stand in for a Host, except that signals do not reach what it spawns."""

    def __init__(self, host, root):
        self.name = host.name
        self._host = host
        self._cgroup = _new_cgroup()
        self._boot = host.spawn(Path(__file__).with_name("boot.sh"), root, host.dir, self._cgroup)
        init = self._cgroup / "init.scope/cgroup.procs"
        self._boot.wait_until(lambda: init.exists() and init.read_text(), "systemd ran")
        (pid,) = Path(f"/proc/{self._boot.pid}/task/{self._boot.pid}/children").read_text().split()
        self.root = Path(f"/proc/{pid}/root")
        # Its number on the host, which is one namespace above its own.
        status = Path(f"/proc/{pid}/status").read_text()
        self._pid = re.search(r"^NSpid:.*\t(\d+)\t1$", status, re.M)[1]
        self._boot.wait_until(
            lambda: self.run("systemctl", "is-system-running", check=False).stdout.strip()
            in ("running", "degraded"), "it had booted")

    def spawn(self, *argv, **options):
        return self._host.spawn(*self._inside(argv), **options)

    def run(self, *argv, **options):
        return self._host.run(*self._inside(argv), **options)

    def shut_down(self):
        print(self.run("journalctl", "--no-pager", "--lines=100", check=False).stdout)
        self._boot.kill()
        wait_for(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(),
                 "the system's end")
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)

    def _inside(self, argv):
        return ["nsenter", f"--target={self._pid}", "--mount", "--uts", "--ipc", "--pid", "--root",
                "--wd", "env", "HOME=/root", f"PATH={SYSTEM_PATH}", *argv]
