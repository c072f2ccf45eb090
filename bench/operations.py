"""Peak memory after a million writes, each in an operation of its own and each failing."""

from pathlib import Path

import rig

OPERATIONS, MAX_MEGABYTES = 1_000_000, 100
PROVIDERS = {"every write is refused (429)": 429, "every write is left in doubt (502)": 502}


def peak_megabytes(status: int) -> tuple[int, float]:
    with rig.nginx(f"return {status};", rig.LOAD_CORE) as provider:
        url = f"http://127.0.0.1:{provider.port}"
        config = f'[dependencies.p]\nurl = "{url}"\nbreaker = false\nretry = {{ attempts = 1 }}'
        with rig.amparo(config, rig.PROXY_CORE) as gateway:
            sent, script = 0, Path(__file__).with_suffix(".lua")
            while sent < OPERATIONS:
                answered, _ = rig.wrk(f"http://127.0.0.1:{gateway.port}/p/pay", 10, script)
                if not answered:
                    raise SystemExit("the gateway does not answer")
                sent += answered
            return sent, gateway.peak_megabytes()


def main() -> int:
    peaks = []
    for name, status in PROVIDERS.items():
        sent, peak = peak_megabytes(status)
        print(f"{name:36} {sent:,} operations  {peak:.0f} MB")
        peaks.append(peak)
    return int(max(peaks) >= MAX_MEGABYTES)
