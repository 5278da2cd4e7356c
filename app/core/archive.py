"""A model as one safetensors blob: its arrays as tensors, and all else as JSON in the header."""

import hashlib
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import orjson
import safetensors
import safetensors.numpy

from app.core.errors import InvalidInputError
from app.core.flatten import Arrays, flatten, rebuild

FORMAT = 1
_LENGTH_BYTES = 8

T = TypeVar("T")


def pack(value: object, metadata: Mapping[str, Any]) -> bytes:
    """`value` is a frozen dataclass as `app.core.method.Model` describes; `metadata` is any JSON object."""
    tree, arrays = flatten(value)
    contents = orjson.dumps({"model": tree, "metadata": metadata}, option=orjson.OPT_SERIALIZE_NUMPY)
    # What could not be loaded again must never be acknowledged as stored.
    rebuild(type(value), orjson.loads(contents)["model"], arrays)
    header = {"format": str(FORMAT), "checksum": _checksum(contents, arrays), "contents": contents.decode()}
    return safetensors.numpy.save(arrays, header)


def unpack(blob: bytes, cls: type[T]) -> tuple[T, dict[str, Any]]:
    """The inverse of `pack`, for a blob from anyone. The caller checks what `metadata` holds."""
    header = _header(blob)
    if header["format"] != str(FORMAT):
        raise InvalidInputError(
            "unsupported_model_format",
            f"The model is in format {header['format'][:20]}, and this version reads format {FORMAT}. "
            "Upgrade Pyrafill, or fit the model again.",
        )
    try:
        arrays = safetensors.numpy.load(blob)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise _damaged("it is cut short, or its arrays cannot be read") from error
    contents = header.get("contents", "").encode()
    if header.get("checksum") != _checksum(contents, arrays):
        raise _damaged("its checksum does not match")
    try:
        parts = orjson.loads(contents)
        if not isinstance(parts, dict) or not isinstance(parts.get("metadata"), dict):
            raise ValueError("it has no metadata")
        return rebuild(cls, parts.get("model"), arrays), parts["metadata"]
    except (ValueError, RecursionError) as error:
        raise _damaged(str(error)[:300]) from error


def _header(blob: bytes) -> dict[str, str]:
    """safetensors reads a header's metadata only from a file on disk, so this follows its layout."""
    length = int.from_bytes(blob[:_LENGTH_BYTES], "little")
    try:
        header = orjson.loads(memoryview(blob)[_LENGTH_BYTES : _LENGTH_BYTES + length])["__metadata__"]
        if "format" in header and all(isinstance(text, str) for text in header.values()):
            return dict(header)
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise _damaged("it is cut short, or is not a Pyrafill model")


def _checksum(contents: bytes, arrays: Arrays) -> str:
    digest = hashlib.sha256(contents)
    for name, array in sorted(arrays.items()):
        digest.update(orjson.dumps([name, array.dtype.str, array.shape]))
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _damaged(cause: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_model", f"The model cannot be loaded: {cause}. Export it again, or fit it again."
    )
