"""Calling tasks as the API does, without a server."""

import json

import numpy as np
import pytest

from app.core.errors import InvalidInputError
from app.core.runtime import Runtime
from app.tasks.extend import extend
from app.tasks.impute import impute
from app.tasks.messages import Limits, ModelStamp, TaskInput, Upload

LIMITS = Limits(max_cells=10**7, max_unpacked_bytes=10**8, max_model_bytes=10**9)
STAMP = ModelStamp("m1", "2027-01-01T00:00:00Z")
_ = None


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def send(task, body, limits=LIMITS, **more):
    return task(
        TaskInput(body if isinstance(body, bytes) else json.dumps(body).encode(), limits, **more), Runtime()
    )


def fill(data, **options):
    return strict_json(send(impute, {"data": data, **options}).body)


def fit(data, **options):
    return send(impute, {"data": data, **options}, keep_as=STAMP).model.blob


def fill_new(model, data, **options):
    return strict_json(send(extend, {"data": data, **options}, model=model).body)


def upload(content, options=None, task=impute, name="table.csv", **more):
    content = content.encode() if isinstance(content, str) else content
    return send(task, content, upload=Upload(name, json.dumps(options or {}).encode()), **more)


def upload_for_json(content, options=None, task=impute, **more):
    return strict_json(upload(content, options, task, wants_json=True, **more).body)


def refusal(call, *arguments, kind=InvalidInputError, **options):
    with pytest.raises(kind) as caught:
        call(*arguments, **options)
    return caught.value


def place(error):
    return error.places[0].row, error.places[0].column


def codes(reply):
    return {notice["code"] for notice in reply["notices"]}


def related_columns(rows=60, columns=4, missing=0.15, seed=0):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(rows, 2)) @ random.normal(size=(2, columns))
    matrix += 0.1 * random.normal(size=matrix.shape)
    return np.where(random.random(matrix.shape) < missing, None, matrix).tolist()
