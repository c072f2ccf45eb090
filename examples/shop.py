"""A shop's checkout, while its carrier hangs and its bank loses requests and answers."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

from stage import call, gateway

charges: Counter[str] = Counter()
trouble: list[str] = []


def providers(method: str, path: str, body: Any) -> tuple[int, Any] | None:
    if path.startswith("/carrier/"):
        if "carrier hangs" in trouble:
            time.sleep(2)
            return None
        return 200, {"price": 7.25}
    if method == "GET":
        order = path.rpartition("/")[2]
        return (200, {"charged": order}) if charges[order] else (404, {})
    mishap = trouble.pop() if trouble else None
    if mishap == "request is lost":
        return None
    charges[body["order"]] += 1
    return None if mishap == "answer is lost" else (201, {"charged": body["order"]})


def checkout(amparo: str, order: str, postcode: int) -> None:
    price = call(f"{amparo}/carrier/price?postcode={postcode}")
    print(f"  shipping costs {price.body['price']}: {price}")
    payment = call(f"{amparo}/bank/charges", {"order": order}, operation=order)
    message = {"ok": "paid", "unknown": "being checked"}.get(payment.headers["Amparo-Outcome"], "not paid")
    print(f"  {order} is {message}: {payment}")


def main() -> None:
    days = [("all is well", 1425), ("carrier hangs", 1425), ("carrier hangs", 5000)]
    days += [("request is lost", 1425), ("answer is lost", 1425)]
    with gateway(Path(__file__).with_suffix(".toml"), providers) as amparo:
        for number, (mishap, postcode) in enumerate(days, start=1):
            print(f"{mishap}, postcode {postcode}")
            trouble[:] = [mishap]
            checkout(amparo, f"order-{number}", postcode)
    print(f"The bank's ledger: {len(charges)} orders, {charges.total()} charges")


if __name__ == "__main__":
    main()
