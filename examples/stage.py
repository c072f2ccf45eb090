"""Runs an example: a simulated provider, and the gateway with the example's configuration in front of it."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

AMPARO = os.environ.get("AMPARO_BIN", str(Path(__file__).parent.parent / "target/release/amparo"))

# From a method, a path and a JSON body to a status and a JSON body, or to None for a lost answer.
Provider = Callable[[str, str, Any], tuple[int, Any] | None]


@dataclass
class Answer:
    status: int
    headers: Message
    body: Any

    def __str__(self) -> str:
        names = ("Amparo-Outcome", "Amparo-Cause", "Amparo-Verdict", "Amparo-Verified", "Amparo-Attempts")
        shown = (f"{name[7:].lower()}={self.headers[name]}" for name in names if name in self.headers)
        return f"{self.status} {' '.join(shown)}"


def call(url: str, body: Any = None, operation: str | None = None) -> Answer:
    """A GET, or a POST if there is a body."""
    headers = {"Content-Type": "application/json"} | ({"Amparo-Operation": operation} if operation else {})
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers)
    try:
        response = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        response = error
    return Answer(response.status, response.headers, json.load(response))


@contextmanager
def gateway(config: Path, provider: Provider) -> Iterator[str]:
    """Yields the gateway's base URL. The configuration finds the provider at ${PROVIDER}."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if answer := provider(self.command, self.path, json.loads(sent or "null")):
                self.send_response_only(answer[0])
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(answer[1]).encode())

        do_POST = do_GET

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    environment = os.environ | {"PROVIDER": f"http://127.0.0.1:{server.server_port}"}
    # The store is made beside the configuration, so that runs from a copy.
    folder = tempfile.TemporaryDirectory()
    command = [AMPARO, "serve", "-c", shutil.copy(config, folder.name), "--log-format", "json"]
    with folder, subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            yield json.loads(process.stderr.readline())["url"]
        finally:
            process.terminate()
