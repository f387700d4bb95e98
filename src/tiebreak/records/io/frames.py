"""Rows from Parquet files, and from tables in memory, whose libraries are never imported here."""

from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from pydantic_core import to_jsonable_python

from tiebreak.errors import InputError, first_line
from tiebreak.records.io.rows import Row, check_size
from tiebreak.records.record import Record

BATCH_BYTES, BATCH_ROWS = 4 << 20, 128


def plain(value: Any) -> Any:
    """A value as JSON would hold it, with None for every library's mark of a missing one."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Mapping):
        return {str(name): plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float):
        return None if value != value else value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


def parquet_rows(name: str, stream: IO[bytes]) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file, number = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False), 0
        for group in range(file.num_row_groups):
            about = file.metadata.row_group(group)
            width = about.total_byte_size // max(about.num_rows, 1)
            check_size(width, f"{name} row {number + 1}")
            for batch in file.iter_batches(min(BATCH_BYTES // (width + 1) + 1, BATCH_ROWS), [group]):
                for place in range(len(batch)) if batch.nbytes > BATCH_BYTES // 4 else ():
                    check_size(batch.slice(place, 1).nbytes, f"{name} row {number + place + 1}")
                for data in batch.to_pylist(maps_as_pydicts="strict"):
                    yield Row(f"{name} row {(number := number + 1)}", plain(data))
    except (pa.ArrowException, KeyError) as error:
        raise InputError(f"{name}: not a whole Parquet file ({first_line(error)}); write it again") from None


def _library(data: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(data).__mro__}


def is_frame(data: Any) -> bool:
    return bool(_library(data) & {"pandas", "polars", "pyarrow", "datasets"})


def given_rows(given: Any) -> Iterator[Row]:
    is_table = is_frame(given)
    for number, item in enumerate(_items(given), 1):
        if not isinstance(item, Record | Mapping):
            raise InputError(f"expected records as dictionaries, not {type(item).__name__}")
        try:
            data = item.to_dict() if isinstance(item, Record) else dict(item)
            yield Row(
                f"record {number}", data if type(data.get("candidates")) is list and not is_table else plain(data)
            )
        except RecursionError:
            raise InputError(f"record {number}: nested more than 200 deep; flatten it") from None


def _items(data: Any) -> Iterable[Any]:
    library = _library(data)
    if "pandas" in library and hasattr(data, "columns"):
        if data.columns.has_duplicates:
            raise InputError(f"two columns are called {data.columns[data.columns.duplicated()][0]!r}; rename one")
        frame = data.reset_index([name for name in data.index.names if name and name not in data.columns])
        # A pivot table names a column by a tuple, such as ("response", "llama").
        names = [".".join(map(str, filter(None, n))) if isinstance(n, tuple) else n for n in frame.columns]
        return (dict(zip(names, values, strict=True)) for values in frame.itertuples(index=False, name=None))
    if "polars" in library and hasattr(data, "lazy"):
        return data.lazy().collect().iter_rows(named=True)
    if "pyarrow" in library and hasattr(data, "num_rows"):
        parts = (data.slice(start, BATCH_ROWS) for start in range(0, data.num_rows, BATCH_ROWS))
        return (row for part in parts for row in part.to_pylist(maps_as_pydicts="strict"))
    if "datasets" in library:
        if isinstance(data, Mapping):
            raise InputError(f"the dataset has the splits {', '.join(map(str, data))}; give one of them")
        return data.with_format(None)
    return data
