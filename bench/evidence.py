"""The report beside a plain GROUP BY over a million attempts, and memory and store under a flood of failures."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from statistics import median

import rig

ATTEMPTS = 1_000_000
FLOOD_SECONDS, BOUND_MEGABYTES = 60, 64
ALWAYS_FAILS = """if ($request_id ~ "^[0-7]") { return 502 '{"code": "down"}'; } return 408 '{"code": "late"}';"""


def config(provider: rig.Server, size: str) -> str:
    return f"""evidence = {{ size = "{size}" }}
        [dependencies.p]
        url = "http://127.0.0.1:{provider.port}"
        error_key = "$.code"
        breaker = false
        retry = {{ attempts = 10, base = "0ms", ratio = 1000 }}"""


def seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def time_report(provider: rig.Server) -> None:
    with rig.amparo(config(provider, "4GiB")) as gateway, closing(sqlite3.connect(gateway.folder / "amparo.db")) as db:
        while db.execute("SELECT count(*) FROM amparo_steps").fetchone()[0] < ATTEMPTS:
            rig.wrk(f"http://127.0.0.1:{gateway.port}/p/price", 5)
        gateway.api("/api/report")
        plain = "SELECT cause, count(*) FROM amparo_steps GROUP BY cause"
        rounds = [
            (seconds(lambda: gateway.api("/api/report")), seconds(lambda: db.execute(plain).fetchall()))
            for _ in range(8)
        ]
    print("  the report {:.1f} ms, GROUP BY {:.0f} ms".format(*(median(times) * 1000 for times in zip(*rounds))))
    rig.report("The report on a million attempts, beside GROUP BY", [own / peer for own, peer in rounds], at_most=3)


def flood_is_bounded(provider: rig.Server) -> bool:
    with rig.amparo(config(provider, f"{BOUND_MEGABYTES}MB")) as gateway:
        peaks, calls = [], 0
        for _ in range(3):
            calls += rig.wrk(f"http://127.0.0.1:{gateway.port}/p/price", FLOOD_SECONDS // 3)[0]
            peaks.append(gateway.peak_megabytes())
        stored = (gateway.folder / "amparo.db").stat().st_size / 1e6
    thirds = ", ".join(f"{peak:.0f}" for peak in peaks)
    print(
        f"  {calls:,} failed calls: peak memory by thirds {thirds} MB; the store has {stored:.0f} of {BOUND_MEGABYTES} MB"
    )
    return peaks[-1] < peaks[0] * 1.25 and stored <= BOUND_MEGABYTES


def main() -> int:
    with rig.nginx(ALWAYS_FAILS, rig.LOAD_CORE) as provider:
        time_report(provider)
        return int(not flood_is_bounded(provider))
