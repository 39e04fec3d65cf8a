"""A child process whose output is kept in files."""

import re
import signal
import subprocess

from .wait import DEADLINE, wait_for

SANITIZER_REPORT = re.compile(
    r"^==\d+==ERROR: |^(SUMMARY|WARNING|FATAL): \w+Sanitizer|: runtime error: ", re.M)


class Process:
    def __init__(self, name, argv, log_stem, env, stdin=subprocess.DEVNULL):
        self.name = name
        self._stdout = log_stem.with_name(log_stem.name + ".out")
        self._stderr = log_stem.with_name(log_stem.name + ".err")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self._child = subprocess.Popen(argv, stdin=stdin, stdout=stdout, stderr=stderr,
                                           env=env, start_new_session=True)
        self.pid = self._child.pid

    @property
    def stdout(self):
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    @property
    def returncode(self):
        return self._child.poll()

    @property
    def running(self):
        return self.returncode is None

    def send_signal(self, number):
        self._child.send_signal(number)

    def wait(self, timeout=DEADLINE):
        """Returns the exit status."""
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"`{self.name}` still runs after {timeout} s") from None

    def finish(self, timeout=DEADLINE):
        """Waits for the process, which must exit 0."""
        status = self.wait(timeout)
        assert status == 0, f"`{self.name}` exited with {status}:\n{self.stderr[-4000:]}"
        return self

    def stop(self):
        """Sends SIGTERM. The process must exit 0."""
        # In this order: a late SIGCONT cancels the stop that the leak checker waits for at exit.
        self.send_signal(signal.SIGCONT)
        self.send_signal(signal.SIGTERM)
        return self.finish()

    def kill(self):
        self._child.kill()
        self._child.wait()

    def wait_until(self, condition, what):
        """As wait_for(), but fails as soon as the process has ended."""
        def check():
            was_running = self.running
            result = condition()
            assert result or was_running, (
                f"`{self.name}` exited with {self.returncode} before {what}:\n"
                f"{self.stderr[-4000:]}")
            return result
        return wait_for(check, what)

    def has_sanitizer_report(self):
        return SANITIZER_REPORT.search(self.stderr) is not None
