"""Processes for the proxy benchmarks, all on loopback, and a client that costs next to nothing."""

import asyncio
import contextlib
import json
import os
import platform
import re
import socket
import subprocess
import sys
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import httptools
import psutil

HERE = Path(__file__).parent
# The proxy under test has the last core to itself. The client and the upstream share the first.
CLIENT_CORE, PROXY_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


@dataclass
class Running:
    port: int
    process: psutil.Process
    seconds_to_ready: float

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def megabytes(self):
        family = [self.process, *self.process.children(recursive=True)]
        return sum(member.memory_info().rss for member in family) / 2**20


@contextlib.contextmanager
def running(*command, core=None, probe="/readyz", env=None, **options):
    """Start a server, with `--port` added to its command, and wait until its probe answers."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    pinned = [] if core is None else ["taskset", "-c", str(core)]
    started = time.perf_counter()
    process = psutil.Popen(
        [*pinned, *map(str, command), "--port", str(port)], env=os.environ | (env or {}), **options
    )
    try:
        while not _answers(f"http://127.0.0.1:{port}{probe}"):
            if process.poll() is not None or time.perf_counter() - started > 300:
                sys.exit(f"{command[0]} did not start")
            time.sleep(0.02)
        yield Running(port, process, time.perf_counter() - started)
    finally:
        if process.poll() is None:
            process.terminate()
        process.wait()


def dubito(upstream, store, *flags, launcher=(sys.executable, "-m", "dubito"), **options):
    flags = flags if "--judge" in flags else (*flags, "--judge", "lexical")
    options.setdefault("stderr", subprocess.DEVNULL)
    flags = ("--upstream", upstream.url, *flags) if upstream else flags
    return running(*launcher, "serve", "--store", store, *flags, **options)


def canned_upstream(*flags, core=CLIENT_CORE):
    return running(sys.executable, HERE / "canned_upstream.py", *flags, core=core)


def _answers(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status == 200
    except OSError:
        return False


def hardware():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = named[1] if named else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"


def request_bytes(question, **fields):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": question}], **fields}).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer sk-benchmark\r\n"
    return head + b"content-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body) + body


class Connection(asyncio.Protocol):
    """One request at a time on a kept-alive connection."""

    @classmethod
    async def to(cls, server):
        return (await asyncio.get_running_loop().create_connection(cls, "127.0.0.1", server.port))[1]

    def connection_made(self, transport):
        self.transport, self._parser, self._done = transport, httptools.HttpResponseParser(self), None

    async def send(self, request):
        """The status and the body. `first_token_at` says when the first text came."""
        self._parts, self.first_token_at = [], None
        self._done = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return await self._done

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_body(self, part):
        self._parts.append(part)
        if self.first_token_at is None and b'"content"' in part:
            self.first_token_at = time.perf_counter()

    def on_message_complete(self):
        if not self._done.done():
            self._done.set_result((self._parser.get_status_code(), b"".join(self._parts)))

    def connection_lost(self, error):
        if self._done and not self._done.done():
            self._done.set_exception(ConnectionResetError())
