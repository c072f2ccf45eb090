"""The p99 of a healthy dependency while 1,000 callers wait on one that hangs, beside its p99 alone."""

import re
import socket
import subprocess
import time
from contextlib import ExitStack
from statistics import median

import rig

ROUNDS, CALLERS = 15, 1000


def p99_microseconds(gateway: rig.Server) -> float:
    load = ["taskset", "-c", str(rig.LOAD_CORE), "wrk", "-t1", "-c16", "-d1s", "--latency"]
    output = subprocess.check_output([*load, f"http://127.0.0.1:{gateway.port}/healthy/"], text=True)
    found = re.search(r"99%\s+([\d.]+)(us|ms|s)", output)
    if not found or "3xx responses" in output:
        raise SystemExit(output)
    return float(found[1]) * {"us": 1, "ms": 1e3, "s": 1e6}[found[2]]


def main() -> int:
    # A listener that never accepts takes requests and says nothing.
    with (
        rig.nginx("return 200;", rig.LOAD_CORE) as healthy,
        socket.create_server(("127.0.0.1", 0), backlog=4096) as hanging,
    ):
        config = f"""[dependencies.healthy]\nurl = "http://127.0.0.1:{healthy.port}"
            [dependencies.hanging]\nurl = "http://127.0.0.1:{hanging.getsockname()[1]}"
            bulkhead = {{ waiting = {CALLERS}, wait = "1m" }}"""
        with rig.amparo(config, rig.PROXY_CORE) as gateway:
            rounds = []
            for _ in range(ROUNDS):
                alone = p99_microseconds(gateway)
                with ExitStack() as callers:
                    for _ in range(CALLERS):
                        caller = callers.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
                        caller.sendall(b"GET /hanging/ HTTP/1.1\r\nHost: localhost\r\n\r\n")
                    time.sleep(0.2)
                    status = gateway.api("/api/dependencies")["dependencies"][0]
                    assert status["in_flight"] + status["waiting"] == CALLERS, status
                    rounds.append((alone, p99_microseconds(gateway)))
                time.sleep(0.3)
    print("  p99 alone {:.0f} us, and beside the waiting callers {:.0f} us".format(*map(median, zip(*rounds))))
    rig.report(
        "p99 while 1,000 callers wait elsewhere, beside alone",
        [beside / alone for alone, beside in rounds],
        at_most=1.5,
    )
    return 0
