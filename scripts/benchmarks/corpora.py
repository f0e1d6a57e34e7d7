"""The same files as a directory, a squashfs image and a dataset that pylance wrote."""

import os
import random
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import lance
import pyarrow as pa

from .rig import Rig, bring_into_page_cache, run

MEGABYTE = 1 << 20
POOL = random.Random(0).randbytes(MEGABYTE) * 2


def piece(number: int, size: int) -> bytes:
    """As tests/tools/time_reads.c expects it."""
    start = number * 4099 % MEGABYTE
    return POOL[start : start + size]


def numbered_files(count: int, size: int) -> Iterator[tuple[str, bytes]]:
    return ((f"{number // 1000:04}/{number:07}.bin", piece(number, size)) for number in range(count))


@dataclass
class Corpus:
    rig: Rig
    root: Path

    def dataset(self) -> lance.LanceDataset:
        return lance.dataset(self.root / "data.lance")

    @contextmanager
    def _lancefs(self, contender: str) -> Iterator[Path]:
        options = ["ro"] if contender.endswith(" ro") else []
        with self.rig.lancefs(self.root / "data.lance", *options, program=self.rig.program_of(contender)) as mount:
            yield mount.path / "latest/files"

    def shown_by(self, contender: str) -> AbstractContextManager[Path]:
        """A fresh mount."""
        if contender == "squashfuse":
            return self.rig.peer("squashfuse_ll", self.root / "image.squashfs")
        if contender == "bindfs":
            return self.rig.peer("bindfs", self.root / "files")
        self.rig.forget()
        return nullcontext(self.root / "files") if contender == "ext4" else self._lancefs(contender)

    def set_cached(self, contender: str, is_cached: bool) -> None:
        """Brings what the contender reads from into the page cache, or drops it."""
        backing = self.root / {"squashfuse": "image.squashfs", "ext4": "files", "bindfs": "files"}.get(
            contender, "data.lance"
        )
        if is_cached:
            bring_into_page_cache(backing)
            return
        for file in [backing] if backing.is_file() else (path for path in backing.rglob("*") if path.is_file()):
            with file.open("rb", buffering=0) as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def corpus(rig: Rig, name: str, files: Iterable[tuple[str, bytes]], packed_up_to: int | None = None) -> Corpus:
    field = lance.blob_field("files", dedicated_size_threshold=packed_up_to, pack_file_size_threshold=packed_up_to)
    schema = pa.schema([("path", pa.string()), field])

    def batches(root: Path) -> Iterator[pa.RecordBatch]:
        remaining = iter(files)
        while batch := dict(islice(remaining, 1000)):
            for path, data in batch.items():
                (root / "files" / path).parent.mkdir(parents=True, exist_ok=True)
                (root / "files" / path).write_bytes(data)
            yield pa.record_batch([pa.array(list(batch)), lance.blob_array(list(batch.values()))], schema=schema)

    def make(root: Path) -> None:
        lance.write_dataset(batches(root), root / "data.lance", schema=schema)
        run(
            "mksquashfs",
            root / "files",
            root / "image.squashfs",
            "-quiet",
            "-no-progress",
            "-noI",
            "-noD",
            "-noF",
            "-no-duplicates",
        )

    return Corpus(rig, rig.prepared(name, make))


def text_corpus(rig: Rig, count: int, size: int) -> Corpus:
    """Chunks of words with no file column. One in a thousand has the word "needle"."""

    def make(root: Path) -> None:
        draw = random.Random(0)
        words = [draw.randbytes(draw.randint(1, 4)).hex() for _ in range(5000)]
        texts = [" ".join(draw.choices(words, k=size // 3))[:size] for _ in range(count)]
        texts[::1000] = [f"needle {text}" for text in texts[::1000]]
        (root / "files").mkdir()
        for number, text in enumerate(texts):
            (root / f"files/{number}.txt").write_text(text)
        lance.write_dataset(pa.table({"id": range(count), "files": texts}), root / "data.lance")

    return Corpus(rig, rig.prepared("texts", make))
