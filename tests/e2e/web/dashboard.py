"""`tracerelay web`, as a program that speaks HTTP sees it."""

import http.client
import json
import os
import urllib.parse
from pathlib import Path

from rig import DEADLINE, wait_for
from rig.member import Member


class Dashboard:
    """Runs with a viewer's identity of its own, unless it is given a state folder."""

    def __init__(self, relay, *options, state=None, env=None):
        self.state = state or Member.enrol(relay, "laptop", "viewer").state
        self.process = relay.host.spawn("tracerelay", "web", "--state", self.state, *options,
                                        env=env)
        self.process.wait_until(lambda: "\n" in self.process.stdout, "it printed its address")
        self.url = self.process.stdout.strip()
        parts = urllib.parse.urlsplit(self.url)
        self.port, self.prefix = parts.port, parts.path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stop()

    def request(self, target, method="GET", headers=None):
        """Returns the response with its body unread. Closing it closes the connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        connection.request(method, target, headers={"Connection": "close", **(headers or {})})
        return connection.getresponse()

    def open(self, path, **query):
        """The same for a path below the secret. `from_start` stands for from-start."""
        query = {name.replace("_", "-"): value for name, value in query.items()}
        return self.request(f"{self.prefix}{path}?{urllib.parse.urlencode(query)}")

    def get(self, path, status=200, **query):
        with self.open(path, **query) as response:
            body = response.read()
        assert response.status == status, body
        return body

    def lines(self, path, **query):
        return [json.loads(line) for line in self.get(path, **query).splitlines()]

    def sessions(self):
        return json.loads(self.get("api/sessions"))["sessions"]

    def session_path(self, name):
        def find():
            return [session["id"] for session in self.sessions() if session["name"] == name]
        return "api/sessions/" + wait_for(find, f"the session {name!r}")[0]

    def children(self, command=None):
        """The process ids of its children, or of those that run this command."""
        found = []
        try:
            for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
                found += [int(pid) for pid in (thread / "children").read_text().split()]
            return [pid for pid in found if not command or arguments_of(pid)[1:2] == [command]]
        except (FileNotFoundError, ProcessLookupError):
            assert self.process.running
            return self.children(command)  # A thread or a child ended meanwhile.


def corrupt(relay, name):
    """Overwrites the second half of the largest stream of a stored session."""
    stream = max(relay.output.glob(f"*/{name}-*/**/ticks_*[0-9]"), key=os.path.getsize)
    content = stream.read_bytes()
    stream.write_bytes(content[:len(content) // 2].ljust(len(content), b"\xff"))


def arguments_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
