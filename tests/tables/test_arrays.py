"""The formats that store numbers in binary: .npy and Parquet."""

import datetime
import decimal
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.core.errors import TooLargeError
from tests.tasks.calls import place, refusal, upload, upload_for_json

MEAN = {"method": "simple"}


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def parquet(table, **options):
    content = io.BytesIO()
    pq.write_table(table, content, **options)
    return content.getvalue()


def mixed():
    return pa.table(
        {
            "id": [2**60 + 1, 2, 3, 4],
            "when": [datetime.datetime(2024, 1, 1), None] * 2,
            "single": pa.array([0.1, None, np.nan, 0.3], pa.float32()),
            "small": pa.array([1, 2, None, 4], pa.int8()),
            "money": [decimal.Decimal("1.10"), None, decimal.Decimal("1.20"), decimal.Decimal("1.31")],
            "grade": pa.DictionaryArray.from_arrays([1, 1, None, 0], ["low", "high"], ordered=True),
            "word": ["a", None, "a", "b"],
            "flag": [True, True, False, None],
            "list": [[1], None, [], [2, 3]],
        }
    )


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2"])
@pytest.mark.parametrize("order", "CF")
def test_npy_keeps_its_type_and_its_known_bits(dtype, order):
    array = np.array([[0.1, 1], [np.nan, 2], [0.3, np.nan], [0.2, 4]], dtype, order=order)
    filled = np.load(io.BytesIO(upload(npy(array), MEAN).body))
    known = ~np.isnan(array)
    assert filled.dtype == array.dtype
    assert filled[known].tobytes() == array[known].tobytes()
    np.testing.assert_allclose(filled[~known], [0.2, 2], atol=1e-3)


def test_npy_of_integers_in_one_dimension_with_a_marker():
    content = npy(np.array([10, 255, 14], np.uint8))
    assert upload(content, MEAN | {"missing_values": [255]}).body == npy(np.array([10, 12, 14], np.uint8))


def test_npy_draws_are_stacked_with_their_numbers():
    long = np.load(
        io.BytesIO(upload(npy(np.array([[1, 2], [2, np.nan], [3, 6.5], [4, 8]])), {"draws": 2}).body)
    )
    assert long[:, :2].tolist() == [[number, row] for number in range(3) for row in range(1, 5)]
    assert np.argwhere(np.isnan(long)).tolist() == [[1, 3]]


@pytest.mark.parametrize("array", [np.array([{}]), np.array(["a"]), np.zeros((2, 2, 2)), np.array([1j])])
def test_npy_of_anything_but_a_real_matrix_is_refused(array):
    assert refusal(upload, npy(array)).code == "invalid_file"


def test_npy_is_refused_by_its_header_and_infinity_by_its_place():
    huge = npy(np.zeros((2, 2))).replace(b"(2, 2), }" + b" " * 10, b"(200000, 200000), }")
    refusal(upload, huge, kind=TooLargeError)
    assert place(refusal(upload, npy(np.array([[1, 2], [np.inf, 4]])))) == (1, 0)


def test_parquet_keeps_every_type():
    sent = pq.read_table(io.BytesIO(parquet(mixed(), row_group_size=2)))
    filled = pq.read_table(io.BytesIO(upload(parquet(sent, row_group_size=2), MEAN).body))
    assert filled.schema == sent.schema
    expected = sent.to_pydict() | {
        "single": pytest.approx([0.1, 0.2, 0.2, 0.3]),
        "small": [1, 2, 2, 4],
        "money": list(map(decimal.Decimal, ["1.10", "1.20", "1.20", "1.31"])),
        "grade": ["high", "high", "high", "low"],
        "word": ["a", "a", "a", "b"],
        "flag": [True, True, False, True],
    }
    assert filled.to_pydict() == expected
    assert filled["grade"].chunk(0).dictionary.to_pylist() == ["low", "high"]
    assert upload_for_json(parquet(sent), MEAN)["data"][0][0] == 2**60 + 1


def test_parquet_draws_and_intervals():
    long = pq.read_table(io.BytesIO(upload(parquet(mixed()), {"draws": 2}).body))
    assert (long.column_names[:3], long.num_rows, long["small"].null_count) == ([".imp", ".id", "id"], 12, 1)
    wide = pq.read_table(io.BytesIO(upload(parquet(mixed()), {"include": ["intervals"]}).body)).to_pylist()[2]
    assert wide["small_lower"] <= wide["small"] <= wide["small_upper"]


def test_parquet_that_unpacks_huge_is_refused():
    zeros = pa.table({"a": pa.nulls(10**7 + 1, pa.int8())})
    repeated = pa.table({"a": pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * 500_000])})
    for content in (parquet(zeros), parquet(repeated, store_schema=False, write_statistics=False)):
        assert len(content) < 10**6
        refusal(upload, content, kind=TooLargeError)


def test_a_parquet_list_of_very_many_values_is_refused():
    values = pa.array(np.zeros(11_000_000, np.int8))
    content = parquet(pa.table({"x": [1.0], "list": pa.ListArray.from_arrays([0, len(values)], values)}))
    assert len(content) < 10_000
    assert refusal(upload, content, kind=TooLargeError).code == "too_many_cells"
