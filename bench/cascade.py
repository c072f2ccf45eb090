"""The cascade: 1,000 callers on a provider that hangs, while a second dependency is called beside them."""

import asyncio
import time
from collections import Counter
from pathlib import Path

import rig

CALLERS, CONCURRENCY, TOTAL, MAX_MEGABYTES = 1000, 64, 3.0, 100
SETTINGS = {
    "default protections": "",
    "no breaker, and room for all to wait": 'breaker = false\nbulkhead = { waiting = 1000, wait = "1m" }',
}

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def open_requests(port: int) -> int:
    """Connections on which the hanging provider could still answer, as the kernel has them.

    Counting in the provider would be late: it may hear of a new connection before it hears that an old one closed.
    """
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return len({row[2] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "01"})


async def hang(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await reader.read()
    writer.close()


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while line := await reader.readline():
        if line == b"\r\n":
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


async def call(connection: Connection, path: str) -> tuple[int, float]:
    reader, writer = connection
    began = time.monotonic()
    writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    return int(head.split()[1]), time.monotonic() - began


async def run(name: str, settings: str) -> bool:
    servers = [await asyncio.start_server(handler, "127.0.0.1", 0, backlog=4096) for handler in (hang, answer)]
    hanging, healthy = (server.sockets[0].getsockname()[1] for server in servers)
    config = f"""[dependencies.healthy]\nurl = "http://127.0.0.1:{healthy}"
        [dependencies.hanging]\nurl = "http://127.0.0.1:{hanging}"
        timeouts = {{ response = "1s", total = "{TOTAL}s" }}\n{settings}"""
    with rig.amparo(config) as gateway:
        connections = [await asyncio.open_connection("127.0.0.1", gateway.port) for _ in range(CALLERS + 1)]
        callers = asyncio.gather(*(call(connection, "/hanging/price") for connection in connections[1:]))
        beside: list[tuple[int, float]] = []
        counts = [0]
        while not callers.done():
            beside.append(await call(connections[0], "/healthy/products"))
            counts.append(await asyncio.to_thread(open_requests, hanging))
        results, megabytes = callers.result(), gateway.peak_megabytes()
        for _, writer in connections:
            writer.close()
    await asyncio.sleep(0.1)
    # The kernel's list is not one snapshot, so a count stands only if the next one bears it out.
    most_open = max(map(min, counts, counts[1:]))
    slowest, served = max(took for _, took in results), sum(status == 200 for status, _ in beside)
    print(name)
    print(f"  answers: {dict(Counter(status for status, _ in results))}, the slowest at {slowest / TOTAL:.2f} of total")
    print(f"  most requests open at the provider: {most_open} (concurrency {CONCURRENCY})")
    print(f"  second dependency: {served} of {len(beside)} calls answered")
    print(f"  peak memory: {megabytes:.0f} MB")
    return slowest <= TOTAL * 1.1 and most_open <= CONCURRENCY and served == len(beside) and megabytes < MAX_MEGABYTES


def main() -> int:
    held = [asyncio.run(run(name, settings)) for name, settings in SETTINGS.items()]
    return int(not all(held))
