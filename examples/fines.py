"""A traffic-fines lookup over several jurisdictions, whose failures go three ways: retry, park and close."""

from collections import Counter
from pathlib import Path
from typing import Any

from stage import call, gateway

billed: Counter[str] = Counter()


def source(jurisdiction: str) -> dict[str, Any]:
    billed[jurisdiction] += 1
    if jurisdiction == "cordoba" and billed[jurisdiction] == 1:
        return {"id": jurisdiction, "status": "error", "error": {"code": "saturated"}}
    if jurisdiction == "mendoza":
        return {"id": jurisdiction, "status": "error", "error": {"code": "login_expired"}}
    return {"id": jurisdiction, "status": "ok", "fines": [{"amount": 18500}] if jurisdiction == "cordoba" else []}


def provider(method: str, path: str, body: Any) -> tuple[int, Any]:
    if not body["plate"].isalnum():
        return 422, {"error": {"code": "plate_format"}}
    return 200, {"plate": body["plate"], "sources": [source(name) for name in body["jurisdictions"]]}


def look_up(amparo: str, plate: str, jurisdictions: list[str]) -> None:
    answer = call(f"{amparo}/fines/lookups", {"plate": plate, "jurisdictions": jurisdictions})
    print(f"{plate}: {answer}")
    if answer.headers["Amparo-Outcome"] not in ("ok", "partial"):
        return
    # Go by what was asked: a jurisdiction with no good result is unknown, never clean.
    checked = {each["id"]: each["fines"] for each in answer.body["sources"] if each["status"] == "ok"}
    for name in jurisdictions:
        print(f"  {name}: {f'{len(checked[name])} fines' if name in checked else 'could not be checked'}")
    if pending := answer.headers["Amparo-Pending"]:
        print(f"  pending: {pending}")


def main() -> None:
    with gateway(Path(__file__).with_suffix(".toml"), provider) as amparo:
        look_up(amparo, "AB123CD", ["caba", "cordoba", "salta"])
        look_up(amparo, "AC456EF", ["caba", "mendoza"])
        look_up(amparo, "??", ["caba"])
    print(f"Lookups billed: {dict(billed)}")


if __name__ == "__main__":
    main()
