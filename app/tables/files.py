"""Telling a file's format by its first bytes, whatever its name says."""

from importlib.util import find_spec

from app.core.errors import UnknownFormatError
from app.tables.delimited import read_delimited
from app.tables.document import Document
from app.tables.excel.workbook import XLS, XLSX, read_workbook
from app.tables.grid import Grid, no_rows
from app.tables.npy import read_npy
from app.tables.options import ReadOptions

_OTHER_FORMATS = {
    b"%PDF-": "a PDF",
    b"\x1f\x8b": "compressed",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}


def read_file(content: bytes, options: ReadOptions, max_cells: int, max_bytes: int) -> tuple[Grid, Document]:
    """`max_bytes` limits what a compressed format unpacks to."""
    if not content:
        raise no_rows()
    if content.startswith((XLSX, XLS)):
        return read_workbook(content, options, max_cells, max_bytes)
    if content.startswith(b"\x93NUMPY"):
        return read_npy(content, max_cells)
    if content.startswith(b"PAR1\x15") or (content.startswith(b"PAR1") and content.endswith(b"PAR1")):
        if find_spec("pyarrow") is None:
            raise UnknownFormatError(
                "unknown_format", "To read Parquet, the server needs `pyrafill[parquet]`."
            )
        from app.tables.parquet import read_parquet

        return read_parquet(content, max_cells, max_bytes)
    kind = next((kind for start, kind in _OTHER_FORMATS.items() if content.startswith(start)), None)
    start = b"".join(content[:100].lower().split())
    if start.startswith((b'{"', b"[[", b"[{")):
        kind = "JSON, which goes in the request's body"
    elif start.startswith((b"<?xml", b"<!doctype", b"<html", b"<table")):
        kind = "HTML or XML"
    if kind:
        detail = f"The file is {kind}. Upload delimited text, Excel (.xlsx or .xls), .npy or Parquet."
        raise UnknownFormatError("unknown_format", detail)
    return read_delimited(content, options, max_cells)
