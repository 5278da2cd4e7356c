"""Makes the committed model again, with its fills: `python -m tests.tasks.make_stored_model`.

Stored models must keep their fills from one release to the next, so a new format gets new files.
"""

import json
from pathlib import Path

from app.core.archive import FORMAT
from tests.tasks.calls import fill_new, fit

FOLDER = Path(__file__).parent / "stored"
COLUMNS = ["name", "x", "wave", "count", "side"]
NEW_ROWS = [
    ["a", 3.5, None, 12, "left"],
    ["b", None, 0.4, None, "right"],
    ["c", 17.25, -0.9, 40, None],
    ["d", None, None, None, None],
]


def make():
    rows = [
        [f"row {x}", x / 2, (x * 7 % 20 - 10) / 10, x + x % 3, "left" if x < 20 else "right"]
        for x in range(40)
    ]
    for at in range(0, 40, 3):
        rows[at][1 + at % 4] = None
    model = fit(rows, columns=COLUMNS, column_options={"count": {"type": "integer"}})
    expected = {"columns": COLUMNS, "rows": NEW_ROWS, "filled": fill_new(model, NEW_ROWS)["data"]}
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"format_{FORMAT}.safetensors").write_bytes(model)
    (FOLDER / f"format_{FORMAT}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    make()
