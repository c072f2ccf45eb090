"""Sales reach an ERP through an outbox, though the ERP is down when they are made. One is rolled back."""

import json
import os
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from stage import AMPARO, gateway

received: list[int] = []
back_at = time.monotonic() + 1


def erp(method: str, path: str, body: Any) -> tuple[int, Any]:
    if time.monotonic() < back_at:
        return 429, {"error": "busy"}
    received.append(body["id"])
    return 201, {}


def sell(db: sqlite3.Connection, number: int, total: int) -> None:
    with db:
        row = ("erp", "/sales", json.dumps({"id": number, "total": total}), "till-1")
        db.execute("INSERT INTO amparo_outbox (dependency, path, body, sequence) VALUES (?, ?, ?, ?)", row)
        db.execute("INSERT INTO sales VALUES (?, ?)", (number, total))


def main(folder: str) -> None:
    os.environ["SHOP_DB"] = f"{folder}/shop.db"
    db = sqlite3.connect(os.environ["SHOP_DB"])
    db.execute("CREATE TABLE sales (id INTEGER PRIMARY KEY, total INTEGER CHECK (total > 0))")
    db.executescript(subprocess.check_output([AMPARO, "outbox", "schema", "sqlite"], text=True))
    with gateway(Path(__file__).with_suffix(".toml"), erp):
        for number, total in enumerate([120, 80, -5, 45], start=1):
            try:
                sell(db, number, total)
            except sqlite3.IntegrityError:
                print(f"Sale {number} is rolled back, and its call with it")
        while len(received) < 3 and time.monotonic() < back_at + 20:
            time.sleep(0.1)
    print(f"The ERP has sales {received}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
