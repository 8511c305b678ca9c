"""Turns a frame into a stream of Arrow batches that each fit in one message of the driver."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from flightlake._connect import MAX_MESSAGE_BYTES

# Well under the 16 MiB that the driver sends by default.
BATCH_BYTES = 4 << 20
_FIRST_ROWS = 256
_MAX_ROWS = 1 << 17


@contextmanager
def stream(frame: object) -> Iterator[pa.RecordBatchReader]:
    """Gives the rows of a frame as a reader of small batches.

    The driver reports a failure of the reader as an error of its own. On leaving the block, the original is raised.
    """
    source = _reader(frame)
    schema = pa.schema([_convert(field, _plain) for field in source.schema])
    failures: list[Exception] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            yield from _split(source, schema)
        except Exception as failure:
            failures.append(failure)
            raise

    try:
        yield pa.RecordBatchReader.from_batches(schema, batches())
    finally:
        if failures:
            raise failures[0]


def _reader(frame: object) -> pa.RecordBatchReader:
    # A frame of pandas or polars can exist only if its library has been imported.
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(frame, pandas.DataFrame):
        named_index = any(name is not None for name in frame.index.names)
        frame = pa.Table.from_pandas(frame, preserve_index=named_index)
    elif polars and isinstance(frame, polars.LazyFrame):
        frame = frame.collect_batches()

    if isinstance(frame, pa.RecordBatchReader):
        reader = frame
    elif hasattr(frame, "__arrow_c_stream__"):
        reader = pa.RecordBatchReader.from_stream(frame)
    else:
        raise TypeError(f"expected a pandas, polars or Arrow frame, not {type(frame).__name__}")
    if not reader.schema.names:
        raise ValueError("the frame has no columns")
    return reader


def _convert(field: pa.Field, leaf: Callable[[pa.DataType], pa.DataType]) -> pa.Field:
    """Applies a function to each type in a field that is not a struct, list or map."""
    kind = field.type
    # polars lists all the values of an Enum in its field's metadata, which can be larger than a message.
    field = field.with_metadata({key: value for key, value in (field.metadata or {}).items() if key[:4] != b"_PL_"})
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([_convert(child, leaf) for child in kind]))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(_convert(kind.key_field, leaf), _convert(kind.item_field, leaf)))
    if pa.types.is_fixed_size_list(kind):
        return field.with_type(pa.list_(_convert(kind.value_field, leaf), kind.list_size))
    if pa.types.is_list(kind):
        return field.with_type(pa.list_(_convert(kind.value_field, leaf)))
    if pa.types.is_large_list(kind):
        return field.with_type(pa.large_list(_convert(kind.value_field, leaf)))
    return field.with_type(leaf(kind))


def _plain(kind: pa.DataType) -> pa.DataType:
    """Replaces dictionaries and views, whose slices carry the values of all the other rows too."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    return kind


def _decodable(kind: pa.DataType) -> pa.DataType:
    """Replaces the views in a dictionary, as polars makes them. Arrow cannot decode such a dictionary directly."""
    return pa.dictionary(kind.index_type, _plain(kind.value_type)) if pa.types.is_dictionary(kind) else kind


def _split(source: pa.RecordBatchReader, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Cuts batches by their measured size. Each piece's size gives the number of rows to try for the next."""
    decodable = pa.schema([_convert(field, _decodable) for field in source.schema])
    rows, sent = _FIRST_ROWS, 0
    for batch in source:
        batch, start = batch.cast(decodable), 0
        while start < batch.num_rows:
            piece = batch.slice(start, rows).cast(schema)
            size = pa.ipc.get_record_batch_size(piece)
            rows = max(1, min(4 * rows, _MAX_ROWS, piece.num_rows * BATCH_BYTES * 3 // (4 * size)))
            if size > BATCH_BYTES and piece.num_rows > 1:
                continue
            if size > MAX_MESSAGE_BYTES:
                raise ValueError(f"row {sent} has {size >> 20} MiB, and a row may have {MAX_MESSAGE_BYTES >> 20} MiB")
            # A slice shares its buffers with the whole batch. This copy holds exactly what was measured.
            yield pa.ipc.read_record_batch(piece.serialize(), schema)
            start += piece.num_rows
            sent += piece.num_rows
    if sent == 0:
        # The driver sends the schema only with a batch.
        yield pa.RecordBatch.from_pylist([], schema)
