"""Compiling every kernel before the first request needs it."""

import numpy as np
import orjson

from app.core.registry import DEFAULT, METHODS
from app.core.runtime import Runtime
from app.tasks.extend import extend
from app.tasks.impute import impute
from app.tasks.messages import Limits, ModelStamp, TaskInput, Upload

_LIMITS = Limits(max_cells=10**7, max_unpacked_bytes=10**8, max_model_bytes=10**9)


def warm_up() -> None:
    for name in METHODS:
        _fit_and_extend(name, rows=30, columns=4)
    # The default takes other paths on tall and on wide tables.
    _fit_and_extend(DEFAULT.name, rows=600, columns=5)
    _fit_and_extend(DEFAULT.name, rows=20, columns=150)
    # The readers of text load parts of their libraries on first use.
    impute(TaskInput("é;b\n1,5;x\n;x\n2,5;y\n".encode(), _LIMITS, Upload("warm-up.csv", b"")), Runtime())


def _fit_and_extend(name: str, rows: int, columns: int) -> None:
    random = np.random.default_rng(0)
    data = random.normal(size=(rows, 2)) @ random.normal(size=(2, columns))
    data += 0.1 * random.normal(size=data.shape)
    data[random.random(data.shape) < 0.1] = np.nan
    extras = {"include": ["intervals"], "draws": 1} if name == DEFAULT.name else {}
    body = orjson.dumps({"data": data.tolist(), "method": name, **extras})
    fitted = impute(TaskInput(body, _LIMITS, keep_as=ModelStamp("warm-up", "")), Runtime())
    assert fitted.model is not None
    row = orjson.dumps({"data": [[None, *data[0, 1:].tolist()]], **extras})
    extend(TaskInput(row, _LIMITS, model=fitted.model.blob), Runtime())
