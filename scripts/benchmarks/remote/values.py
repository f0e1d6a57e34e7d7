"""The same values as a Lance table of each kind, as plain objects, and as WebDataset shards."""

import random
import string
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import lance
import pyarrow as pa
import webdataset

from .servers import Site

CLASSES, SHARDS = 10, 16
POOL_BYTES = 210 << 20
BATCH_BYTES = 10_000_000  # so that a table has many pages, as one that is written from a stream does
KINDS: dict[str, Literal["2.0", "2.1", "2.2"]] = {
    "binary 2.0": "2.0",
    "binary 2.1": "2.1",
    "binary": "2.2",
    "struct": "2.2",
    "blob v1": "2.1",
    "blob v2": "2.2",
    "text": "2.2",
}


@cache
def pool(is_text: bool) -> bytes:
    generator = random.Random(1)
    if not is_text:
        return b"".join(generator.randbytes(1 << 20) for _ in range(POOL_BYTES >> 20))
    words = ["".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 9))) for _ in range(5000)]
    return " ".join(generator.choices(words, k=POOL_BYTES // 32)).encode()


@dataclass(frozen=True)
class Values:
    """Each is a piece of one pool, so that checking it costs only a comparison."""

    count: int
    size: int
    kind: str = "blob v2"

    def __str__(self) -> str:
        size = f"{self.size // 10**6} MB" if self.size >= 10**6 else f"{self.size // 1000} KB"
        return f"{self.count:,} × {size}"

    @property
    def name(self) -> str:
        return f"{self.kind.replace(' ', '-')}-{self.count}x{self.size}.lance"

    def _place(self, row: int) -> tuple[bytes, int]:
        source = pool(self.kind == "text")
        return source, row * 100_003 % (len(source) - self.size)

    def at(self, row: int) -> bytes:
        source, start = self._place(row)
        return source[start : start + self.size]

    def is_at(self, row: int, data: bytes) -> bool:
        source, start = self._place(row)
        return len(data) == self.size and source.startswith(data, start)

    def is_in(self, path: Path) -> bool:
        """Reads the file, whose name ends in its row."""
        with path.open("rb", buffering=0) as file:
            return self.is_at(int(path.name.partition(".")[0].rpartition("_")[2]), file.readall())

    def _batch(self, rows: range) -> pa.RecordBatch:
        names, data = pa.array(map(name_of, rows)), [self.at(row) for row in rows]
        columns: dict[str, Any] = {"path": names, "label": [f"c{row % CLASSES}" for row in rows]}
        if self.kind == "struct":
            columns["files"] = pa.StructArray.from_arrays([pa.array(data), columns.pop("path")], ["bytes", "path"])
        elif self.kind == "blob v2":
            columns["files"] = lance.blob_array(data)
        else:
            columns["files"] = pa.array(data, pa.large_string() if self.kind == "text" else pa.large_binary())
        batch = pa.record_batch(columns)
        if self.kind == "blob v1":
            field = batch.schema.field(-1).with_metadata({"lance-encoding:blob": "true"})
            return batch.set_column(len(columns) - 1, field, batch["files"])
        return batch

    def _batches(self) -> Iterator[pa.RecordBatch]:
        step = max(BATCH_BYTES // self.size, 1)
        return (self._batch(range(first, min(first + step, self.count))) for first in range(0, self.count, step))

    def write_table(self, directory: Path) -> None:
        batches = pa.RecordBatchReader.from_batches(self._batch(range(1)).schema, self._batches())
        lance.write_dataset(batches, directory, data_storage_version=KINDS[self.kind])

    def table(self, site: Site) -> tuple[str, int]:
        """Its name in the bucket, and its size there."""
        pool(self.kind == "text")  # before any clock starts
        return self.name, site.upload(self.name, self.write_table)

    def objects(self, site: Site) -> str:
        def write(directory: Path) -> None:
            for row in range(self.count):
                (directory / name_of(row)).write_bytes(self.at(row))

        name = f"objects-{self.count}x{self.size}"
        site.upload(name, write)
        return name

    def shards(self, site: Site) -> list[str]:
        """Their addresses."""

        def write(directory: Path) -> None:
            for shard in range(SHARDS):
                with webdataset.TarWriter(str(directory / f"{shard}.tar")) as writer:
                    for row in range(shard, self.count, SHARDS):
                        writer.write({"__key__": str(row), "bin": self.at(row)})

        name = f"shards-{self.count}x{self.size}"
        site.upload(name, write)
        return [f"{site.web}/{name}/{shard}.tar" for shard in range(SHARDS)]


def name_of(row: int) -> str:
    return f"{row:05}.bin"
