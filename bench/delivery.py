"""Jobs delivered: from PostgreSQL beside graphile-worker, and from a million waiting jobs beside ten thousand."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import jobs
import rig

ROUNDS, JOBS, CONCURRENCY, MAX_MEGABYTES = 5, 10_000, 32, 64
COUNTING = "if ($request_method = POST) { return 200; } stub_status;"


def requests_so_far(provider: rig.Server) -> int:
    with urlopen(f"http://127.0.0.1:{provider.port}") as status:
        return int(status.read().split()[9])


def per_second(provider: rig.Server, first: int, count: int = JOBS) -> float:
    """The provider's own count, from a tenth of `count` to nine tenths, so that neither side's start is timed."""
    marks = []
    for mark in (first + count // 10, first + count * 9 // 10):
        while (seen := requests_so_far(provider)) < mark:
            time.sleep(0.02)
        marks.append((seen, time.monotonic()))
    return (marks[1][0] - marks[0][0]) / (marks[1][1] - marks[0][1])


def config(store: str, port: int) -> str:
    return f'store = "{store}"\n[dependencies.p]\nurl = "http://127.0.0.1:{port}"\n'


def fill(store: str) -> None:
    """Leaves at least JOBS that are due, as the one call that an hour allows goes nowhere."""
    with rig.amparo(config(store, rig.free_port()) + 'rate_limit = { calls = 1, per = "1h" }') as gateway:
        accepted = 0
        while accepted <= JOBS:
            accepted += jobs.accept(gateway, "p", seconds=1)


def by_amparo(store: str, provider: rig.Server, count: int = JOBS) -> tuple[float, float]:
    first = requests_so_far(provider)
    with rig.amparo(config(store, provider.port)) as gateway:
        return per_second(provider, first, count), gateway.peak_megabytes()


@contextmanager
def postgres() -> Iterator[str]:
    programs, user = max(Path("/usr/lib/postgresql").glob("*/bin")), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        port = rig.free_port()
        start = ["pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''"]

        def run(program: str, *args: str) -> None:
            subprocess.run(
                [programs / program, *args, "-D", "data"], cwd=folder, user=user, check=True, capture_output=True
            )

        run("initdb", "--auth=trust", "--username=shop")
        run(*start)
        try:
            yield f"postgres://shop@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def sql(url: str, text: str) -> None:
    subprocess.run(["psql", "-v", "ON_ERROR_STOP=1", url], input=text, text=True, check=True, capture_output=True)


def by_graphile(url: str, provider: rig.Server, modules: Path) -> float:
    worker, environment = (
        ["node", str(Path(__file__).with_name("graphile.cjs")), url],
        os.environ | {"NODE_PATH": str(modules)},
    )
    subprocess.run(worker, env=environment, check=True)
    add = "SELECT count(graphile_worker.add_job('post', json_build_object('sale', repeat('x', 200))))"
    sql(url, f"{add} FROM generate_series(1, {JOBS}); ANALYZE")
    first = requests_so_far(provider)
    with subprocess.Popen(
        [*worker, f"http://127.0.0.1:{provider.port}/sales", str(CONCURRENCY)], env=environment
    ) as node:
        try:
            return per_second(provider, first)
        finally:
            node.kill()


def beside_graphile(provider: rig.Server) -> None:
    packages = rig.ROOT / "target/graphile"
    subprocess.run(["npm", "install", "--silent", "--prefix", packages, "graphile-worker@0.16.6"], check=True)
    rounds = []
    for _ in range(ROUNDS):
        with postgres() as url:
            peer = by_graphile(url, provider, packages / "node_modules")
            fill(url)
            sql(url, "ANALYZE")
            rounds.append((peer, by_amparo(url, provider)[0]))
    print("  graphile-worker {:,.0f} jobs/s, Amparo {:,.0f}".format(*map(median, zip(*rounds))))
    rig.report(
        "Jobs delivered from PostgreSQL, beside graphile-worker", [own / peer for peer, own in rounds], at_least=2
    )


def multiply(store: str, size: int) -> None:
    """Copies the store's own rows under new ids, which is far quicker than accepting them."""
    with closing(sqlite3.connect(store)) as db, db:
        columns = [row[1] for row in db.execute("PRAGMA table_info(amparo_jobs)")][1:]
        db.execute("DELETE FROM amparo_jobs WHERE n > ?", [JOBS + 1])
        for copy in range(1, size // JOBS):
            new = {
                "id": f"id || '{copy:03}'",
                "record": f"replace(record, id, id || '{copy:03}')",
                "due": f"due + {copy} * 100000",
            }
            values = ", ".join(new.get(column, column) for column in columns)
            db.execute(
                f"INSERT INTO amparo_jobs ({', '.join(columns)}) SELECT {values} FROM amparo_jobs WHERE n <= {JOBS}"
            )


def beside_a_small_backlog(provider: rig.Server) -> float:
    with tempfile.TemporaryDirectory() as folder:
        large, rounds = f"{folder}/large.db", []
        fill(large)
        multiply(large, 1_000_000 + ROUNDS * 4 * JOBS)
        for number in range(ROUNDS):
            small = f"{folder}/{number}.db"
            fill(small)
            multiply(small, JOBS)
            rounds.append((by_amparo(small, provider)[0], *by_amparo(large, provider, 4 * JOBS)))
    few, many, peaks = zip(*rounds)
    print(f"  {median(few):,.0f} jobs/s of 10,000, and {median(many):,.0f} of 1,000,000 in {max(peaks):.0f} MB")
    rig.report(
        "Delivery with 1,000,000 waiting, beside 10,000", [own / peer for peer, own in zip(few, many)], at_least=0.8
    )
    return float(max(peaks))


def main() -> int:
    with rig.nginx(COUNTING, rig.LOAD_CORE) as provider:
        beside_graphile(provider)
        return int(beside_a_small_backlog(provider) >= MAX_MEGABYTES)
