"""The stock LTTng tools and the traced program."""

import os
import signal

# The tracer must drop nothing itself, or a missing event would prove nothing.
TICKER_ENV = {"LTTNG_UST_ALLOW_BLOCKING": "1", "LTTNG_UST_REGISTER_TIMEOUT": "-1"}


class Ticker:
    """A ticker that runs in the background."""

    def __init__(self, process):
        self.process = process
        process.wait_until(lambda: "started" in process.stdout, "its first event")

    def finish(self):
        """Waits for its end, and returns how many events it emitted."""
        return int(self.process.finish().stdout.split()[-1])

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.finish()


class Tracer:
    """A host with an LTTng session daemon."""

    def __init__(self, host, *options):
        self.host = host
        self.sessiond = host.spawn("lttng-sessiond", "--no-kernel", *options)
        self.sessiond.wait_until(lambda: self.lttng("list", check=False).returncode == 0,
                                 "it was serving")

    def lttng(self, *arguments, **options):
        return self.host.run("lttng", "--no-sessiond", *arguments, **options)

    def session(self, url, name="test", live=False, buffers="uid", channel_options=(),
                start=True):
        """Creates a session that records the ticker. `buffers` is "uid" or "pid"."""
        self.lttng("create", name, f"--set-url={url}", *(["--live=50000"] if live else []))
        session = Session(self, name)
        session.add_channel("ticks", f"--buffers-{buffers}", *channel_options)
        if start:
            session.start()
        return session

    def start_ticker(self, count=0, rate=1000, tag="tick", cpu=None):
        """Emits events in the background: with no count, until it is stopped.

        `cpu` keeps them all in one stream. It counts the processors that the test may use.
        """
        pin = [] if cpu is None else ["taskset", "-c", sorted(os.sched_getaffinity(0))[cpu]]
        return Ticker(self.host.spawn(*pin, "ticker", count, rate, tag, env=TICKER_ENV))

    def emit(self, count, tag="tick", rate=0, cpu=None):
        """Emits events numbered 0 to count - 1 from a new process, and waits for its end."""
        self.start_ticker(count, rate, tag, cpu).finish()


class Session:
    def __init__(self, tracer, name):
        self.tracer = tracer
        self.name = name

    def add_channel(self, name, *options, events="ticker:*"):
        """Small packets, unless `options` says otherwise, so that little data makes many."""
        self.tracer.lttng("enable-channel", "--userspace", f"--session={self.name}",
                          "--subbuf-size=16k", "--num-subbuf=8", "--blocking-timeout=inf",
                          *options, name)
        self.tracer.lttng("enable-event", "--userspace", f"--session={self.name}",
                          f"--channel={name}", events)

    def start(self):
        self.tracer.lttng("start", self.name)

    def stop(self):
        self.tracer.lttng("stop", self.name)

    def destroy(self):
        self.tracer.lttng("destroy", self.name)
