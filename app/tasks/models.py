"""A fitted model with its table's schema, to one blob and back."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from app.core import archive
from app.core.errors import InvalidInputError, TooLargeError
from app.core.imputer import Imputer
from app.core.method import Parameters
from app.core.registry import METHODS
from app.core.runtime import Runtime
from app.schemas.impute import FitReport
from app.tables.schema import Schema
from app.tables.table import Table
from app.tasks.messages import Limits, ModelStamp, NewModel, TaskInput, TaskOutput

_SCHEMA = TypeAdapter(Schema)


class _Metadata(BaseModel):
    model_config = ConfigDict(extra="forbid")

    table: Schema
    rows: Annotated[int, Field(ge=1, lt=2**63)]
    report: FitReport


@dataclass(frozen=True)
class StoredModel:
    imputer: Imputer
    schema: Schema
    parameters: Parameters


def check_model_size(size: int, limits: Limits) -> None:
    if size > limits.max_model_bytes:
        raise TooLargeError(
            "model_too_large",
            f"The model would take up to {size:,} bytes, and there is room for {limits.max_model_bytes:,}. "
            "Fit it on fewer rows, or fill the table with /v1/impute.",
        )


def save_model(
    imputer: Imputer, table: Table, report: dict[str, Any], stamp: ModelStamp, limits: Limits
) -> tuple[NewModel, dict[str, Any]]:
    """The model, and its summary for the reply."""
    schema, rows = table.schema, len(table.values)
    # As text, since the archive's JSON would turn a label beyond 64 bits into a double.
    stored_schema = _SCHEMA.dump_json(schema, exclude_defaults=True).decode()
    blob = archive.pack(imputer, {"table": stored_schema, "rows": rows, "report": report})
    check_model_size(len(blob), limits)
    return _describe(blob, schema, rows, report, stamp)


def load_model(blob: bytes) -> StoredModel:
    imputer, metadata = _unpack(blob)
    return StoredModel(imputer, metadata.table, metadata.report.method)


def import_model(task: TaskInput, _runtime: Runtime) -> TaskOutput:
    assert task.keep_as is not None
    check_model_size(len(task.body), task.limits)
    _, metadata = _unpack(task.body)
    report = metadata.report.model_dump(mode="json", exclude_unset=True)
    model, _ = _describe(task.body, metadata.table, metadata.rows, report, task.keep_as)
    return TaskOutput(model.description, model=model)


def _unpack(blob: bytes) -> tuple[Imputer, _Metadata]:
    imputer, stored = archive.unpack(blob, Imputer)
    try:
        table = _SCHEMA.validate_json(stored.get("table", ""))
        report = FitReport.model_validate_json(orjson.dumps(stored.get("report")))
        metadata = _Metadata.model_validate({**stored, "table": table, "report": report})
    except (ValidationError, orjson.JSONEncodeError):
        raise _invalid("its description is damaged") from None
    if any(column.labels and column.type != "category" for column in table.columns):
        raise _invalid("a column that is no category has labels")
    if not len(table.used) or not np.array_equal(table.groups, imputer.groups):
        raise _invalid("its columns do not match its arrays")
    if not isinstance(imputer.model, METHODS[report.method.name].model):
        raise _invalid("its arrays belong to another method")
    return imputer, metadata


def _invalid(cause: str) -> InvalidInputError:
    return InvalidInputError("invalid_model", f"The model cannot be loaded: {cause}. Export it again.")


def _describe(
    blob: bytes, schema: Schema, rows: int, report: dict[str, Any], stamp: ModelStamp
) -> tuple[NewModel, dict[str, Any]]:
    shape = rows, len(schema.columns)
    summary = {"id": stamp.id, "created_at": stamp.created_at, "size_bytes": len(blob), "shape": shape}
    columns = {"columns": schema.names, "column_types": [column.type for column in schema.columns]}
    return NewModel(
        blob, orjson.dumps(summary | columns | report, option=orjson.OPT_SERIALIZE_NUMPY)
    ), summary
