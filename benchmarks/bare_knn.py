"""`KNNImputer.transform` behind a bare FastAPI route: what a user would write without this service."""

from typing import Any

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.peers import knn

app = FastAPI()
imputer = knn()


class Rows(BaseModel):
    data: list[list[float | None]]


@app.post("/fit")
async def fit(rows: Rows) -> None:
    imputer.fit(np.array(rows.data, dtype=float))


@app.post("/impute")
async def impute(rows: Rows) -> dict[str, Any]:
    return {"data": imputer.transform(np.array(rows.data, dtype=float)).tolist()}
