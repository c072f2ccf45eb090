"""CPU per request beside plain nginx: 1 KB of JSON, 64 connections, each proxy pinned to one core."""

import json
from contextlib import ExitStack
from random import Random
from statistics import median, quantiles

import rig

ROUNDS, SECONDS, TARGET = 16, 2, 2.0
BODY = json.dumps({"price": 7.25, "notes": "x" * 996})

# Routes that the benchmark's requests do not take.
OTHER_ROUTES = """
idempotency = { header = "Idempotency-Key", lifetime = "24h" }
[[dependencies.p.routes]]
match = "POST /payments"
verify = { request = "GET /p/{json:$.ref}", after = "1s", applied = { status = 200 }, absent = { status = 404 } }
[[dependencies.p.routes]]
match = "POST /lookups"
parts = { request = "$.ask", results = "$.sources", ok = { "$.status" = "ok" } }
"""
BODY_ROW = 'causes = [{ name = "busy", when = { json = { "$.error.code" = "busy" } }, then = "retry" }]'


def microseconds_per_request(proxy: rig.Server, seconds: int) -> float:
    before = proxy.cpu_seconds()
    answered, errors = rig.wrk(f"http://127.0.0.1:{proxy.port}/p/price", seconds)
    if errors or not answered:
        raise SystemExit(f"{errors} of {answered} requests failed")
    return (proxy.cpu_seconds() - before) / answered * 1e6


def main() -> int:
    with ExitStack() as stack:
        start = stack.enter_context
        provider = start(rig.nginx(f"default_type application/json; return 200 '{BODY}';", rig.LOAD_CORE))
        upstream = f"upstream p {{ server 127.0.0.1:{provider.port}; keepalive 64; keepalive_requests 100000000; }}"
        forward = 'proxy_pass http://p; proxy_http_version 1.1; proxy_set_header Connection "";'
        plain = f'[dependencies.p]\nurl = "http://127.0.0.1:{provider.port}"\n'
        proxies = {
            "nginx": start(rig.nginx(forward, rig.PROXY_CORE, upstream)),
            "amparo": start(rig.amparo(plain, rig.PROXY_CORE)),
            "amparo, keys, verify and parts on other routes": start(rig.amparo(plain + OTHER_ROUTES, rig.PROXY_CORE)),
            "amparo, a row that reads every body": start(rig.amparo(plain + BODY_ROW, rig.PROXY_CORE)),
        }
        for proxy in proxies.values():
            microseconds_per_request(proxy, 1)
        # The order is shuffled, so that no proxy always runs right after the same other one.
        shuffler = Random(1)
        rounds = [
            {name: microseconds_per_request(proxies[name], SECONDS) for name in order}
            for order in (shuffler.sample(list(proxies), len(proxies)) for _ in range(ROUNDS))
        ]
        for name, proxy in proxies.items():
            ratios = [costs[name] / costs["nginx"] for costs in rounds]
            low, middle, high = quantiles(ratios)
            print(
                f"{name:48} {median(costs[name] for costs in rounds):5.1f} us  {middle:.2f}x nginx"
                f" (quartiles {low:.2f} and {high:.2f})  {proxy.peak_megabytes():.0f} MB"
            )
    return int(median(costs["amparo"] / costs["nginx"] for costs in rounds) > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
