"""Receive a body within the limits. What it says is for a worker to read."""

import asyncio
import io
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from app.api.problems import StalledUploadError
from app.core.errors import InvalidInputError, TooLargeError, UnknownFormatError
from app.engine.admission import Ticket
from app.settings import Settings
from app.tasks.messages import Upload

FORM = "multipart/form-data"
_MAX_OPTIONS_BYTES = 2**23
# A file does not show its cells before it is read. Typical text and packed formats spend about this much.
_FILE_BYTES_PER_CELL = 8
_HOW_TO_UPLOAD = "Send the file in the form field `file`, and any other fields as JSON in `options`."


@dataclass(frozen=True)
class Body:
    content: bytes
    cells: int
    """An estimate."""
    upload: Upload | None = None


class _FormInMemory(MultiPartParser):
    spool_max_size = 0  # Never on disk: a waiting call does not store its input.


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def declared_size(request: Request, settings: Settings) -> int | None:
    """Refuse from the headers alone what can be refused so."""
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise UnknownFormatError("unknown_format", "Send the body without a Content-Encoding.")
    if (length := request.headers.get("content-length")) is None:
        return None
    _check_size(int(length), settings)
    return int(length)


def require_table(request: Request) -> None:
    kind = media_type(request)
    # `curl -d` labels JSON as a URL-encoded form.
    if kind not in ("", "application/json", FORM, "application/x-www-form-urlencoded") and not kind.endswith(
        "+json"
    ):
        raise UnknownFormatError("unknown_format", f"Send application/json, or {FORM}. {_HOW_TO_UPLOAD}")


async def receive(request: Request, settings: Settings, ticket: Ticket | None = None) -> Body:
    chunks = _chunks(request, settings, ticket)
    if media_type(request) == FORM:
        return await _receive_form(request, chunks)
    content = io.BytesIO()  # It grows in place, and `getvalue` does not copy.
    commas = 0
    async for chunk in chunks:
        content.write(chunk)
        commas += chunk.count(b",")
    return Body(content.getvalue(), commas)


async def _chunks(request: Request, settings: Settings, ticket: Ticket | None) -> AsyncGenerator[bytes]:
    size, more = 0, True
    while more:
        try:
            async with asyncio.timeout(settings.upload_idle_seconds):
                message = await request.receive()
        except TimeoutError:
            detail = f"No more of the body came for {settings.upload_idle_seconds:g} s. Send it again."
            raise StalledUploadError("upload_stalled", detail) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, more = message.get("body", b""), message.get("more_body", False)
        size += len(chunk)
        _check_size(size, settings)
        if ticket:
            ticket.hold(max(size, ticket.held_bytes))
        yield chunk


async def _receive_form(request: Request, chunks: AsyncGenerator[bytes]) -> Body:
    parser = _FormInMemory(
        request.headers, chunks, max_files=2, max_fields=8, max_part_size=_MAX_OPTIONS_BYTES
    )
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise InvalidInputError("invalid_form", f"{error.message} {_HOW_TO_UPLOAD}") from None
    try:
        for name in form:
            if name not in ("file", "options") or len(form.getlist(name)) > 1:
                detail = f"The form field `{name[:50]}` is unknown or repeated. {_HOW_TO_UPLOAD}"
                raise InvalidInputError("invalid_form", detail)
        file, options = form.get("file"), form.get("options", "")
        if not isinstance(file, UploadFile):
            raise InvalidInputError("invalid_form", f"The form holds no file. {_HOW_TO_UPLOAD}")
        content = _content(file)
        encoded = options.encode() if isinstance(options, str) else _content(options)
        _check_options(encoded)
        return Body(
            content, len(content) // _FILE_BYTES_PER_CELL, Upload(file.filename or "", encoded.strip())
        )
    finally:
        await form.close()


def _content(part: UploadFile) -> bytes:
    """`read` would copy it all, on the event loop. Python documents `_file` as the spool's buffer."""
    buffer: io.BytesIO = part.file._file  # type: ignore[attr-defined]
    return buffer.getvalue()


def _check_options(options: bytes) -> None:
    if len(options) > _MAX_OPTIONS_BYTES:
        raise TooLargeError("body_too_large", f"`options` may have {_MAX_OPTIONS_BYTES:,} bytes at most.")


def _check_size(size: int, settings: Settings) -> None:
    if size > settings.max_body_bytes:
        detail = (
            f"The body has more than {settings.max_body_bytes:,} bytes. Send fewer rows, or a format such as "
            "Parquet or .npy, or raise PYRAFILL_MAX_BODY_BYTES."
        )
        raise TooLargeError("body_too_large", detail)
