"""Namespaces that keep a test apart from the machine and from other tests.

A sandbox is a private network with only a loopback interface. The test's own thread joins it,
so Python sockets reach the programs under test. Each host on that network has its own host name,
processes, /run and /dev/shm, and can therefore run its own LTTng session daemon.
"""

import contextlib
import ctypes
import itertools
import os
import shlex
import subprocess

from .process import Process
from .wait import DEADLINE

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)

# A host's first process reaps orphans and lasts until its input closes, which also happens if
# pytest is killed. The kernel then ends every other process of the host.
HOST_INIT = """
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs none /dev/shm
hostname "$1"
echo ready
exec env --ignore-signal=CHLD cat
"""


def _check(result, what):
    if result != 0:
        error = ctypes.get_errno()
        raise OSError(error, f"{what}: {os.strerror(error)}")


@contextlib.contextmanager
def _restoring(kind):
    """Returns the calling thread to its present namespace of that kind afterwards."""
    with open(f"/proc/thread-self/ns/{kind}") as home:
        try:
            yield
        finally:
            _check(libc.setns(home.fileno(), 0), "setns")


class Host:
    def __init__(self, sandbox, name):
        self.name = name
        self.dir = sandbox.dir / name
        self.dir.mkdir()
        self.env = {**sandbox.env, "HOME": str(self.dir)}
        self._sandbox = sandbox
        self._init = subprocess.Popen(
            ["unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child",
             "--mount-proc", "sh", "-ec", HOST_INIT, "init", name],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.env, start_new_session=True)
        assert self._init.stdout.readline() == b"ready\n", "cannot create namespaces"

    def spawn(self, *argv, env=None, **options):
        """Starts a program on this host, in the host's folder."""
        argv = [str(word) for word in argv]
        # Without --root, entering the mount namespace would leave a chroot.
        enter = ["nsenter", f"--target={self._init.pid}", "--mount", "--uts", "--ipc", "--root",
                 "env", "-C", str(self.dir)]
        # nsenter would fork to enter the PID namespace, and signals would miss the program.
        with _restoring("pid"), open(f"/proc/{self._init.pid}/ns/pid_for_children") as processes:
            _check(libc.setns(processes.fileno(), 0), "setns")
            process = Process(shlex.join(argv), enter + argv, self._sandbox.log_stem(argv[0]),
                              {**self.env, **(env or {})}, **options)
        self._sandbox.processes.append(process)
        return process

    def run(self, *argv, check=True, timeout=DEADLINE, **options):
        """Runs a program to its end. With `check`, it must exit 0."""
        process = self.spawn(*argv, **options)
        if check:
            return process.finish(timeout)
        process.wait(timeout)
        return process

    def close(self):
        self._init.communicate(timeout=DEADLINE)


class Sandbox:
    def __init__(self, directory, env):
        self.dir = directory
        self.env = env
        self.processes = []
        self._hosts = []
        self._log_numbers = itertools.count(1)
        self._ports = itertools.count(6000)
        self._leave = contextlib.ExitStack()
        (self.dir / "logs").mkdir()
        self._leave.enter_context(_restoring("net"))
        _check(libc.unshare(CLONE_NEWNET), "unshare")
        subprocess.run(["ip", "link", "set", "lo", "up"], env=env, check=True)

    def add_host(self, name):
        self._hosts.append(Host(self, name))
        return self._hosts[-1]

    def free_port(self):
        return next(self._ports)

    def log_stem(self, program):
        return self.dir / "logs" / f"{next(self._log_numbers):03}-{os.path.basename(program)}"

    def close(self):
        with self._leave:
            for process in self.processes:
                process.kill()
            for host in self._hosts:
                host.close()
