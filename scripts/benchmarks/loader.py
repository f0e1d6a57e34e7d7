"""One shuffled epoch of a data loader whose worker processes decode JPEGs."""

import io
import multiprocessing
import random
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import lance
from PIL import Image

from .corpora import corpus
from .rig import Rig, Table, require, timed

IMAGES, BATCH, WORKERS = 10_000, 64, 4
Item = TypeVar("Item")


def jpegs() -> Iterator[tuple[str, bytes]]:
    for number in range(IMAGES):
        encoded = io.BytesIO()
        noise = Image.frombytes("RGB", (48, 48), random.Random(number).randbytes(48 * 48 * 3))
        noise.resize((256, 256)).save(encoded, "JPEG", quality=85)
        yield f"{number // 1000:04}/{number:07}.jpg", encoded.getvalue()


def decode(data: bytes) -> int:
    return zlib.crc32(Image.open(io.BytesIO(data)).tobytes())


def read_file(path: Path, buffering: int) -> bytes:
    """To buffer a file Python asks whether it is a terminal, which the kernel passes on to a FUSE daemon."""
    with path.open("rb", buffering) as file:
        return file.read()


def from_files(buffering: int, paths: Sequence[Path]) -> int:
    return sum(decode(read_file(path, buffering)) for path in paths)


@cache
def opened(path: Path) -> lance.LanceDataset:
    return lance.dataset(path)


def from_lance(path: Path, rows: Sequence[int]) -> int:
    return sum(decode(data or b"") for _, data in opened(path).read_blobs("files", indices=list(rows)))


def run(rig: Rig) -> None:
    data = corpus(rig, "jpegs", jpegs())
    checksums = set()
    with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
        pool.map(partial(from_files, 0), [[]] * 100, chunksize=1)

        def epoch(load: Callable[[Sequence[Item]], int], items: list[Item]) -> None:
            random.Random(0).shuffle(items)
            checksums.add(
                sum(pool.imap_unordered(load, (items[at : at + BATCH] for at in range(0, len(items), BATCH))))
            )

        def mounted(name: str, buffering: int) -> list[float]:
            data.set_cached(name, True)
            with data.shown_by(name) as directory:
                return [timed(lambda: epoch(partial(from_files, buffering), sorted(directory.glob("*/*.jpg"))))]

        def pylance() -> list[float]:
            return [timed(lambda: epoch(partial(from_lance, data.root / "data.lance"), list(range(IMAGES))))]

        names = ["ext4", "squashfuse", "lancefs", "lancefs ro"]
        table = Table(rig, [*names[:2], "pylance", *names[2:]])
        for title, buffering in (f"{IMAGES:,} JPEGs of 256 × 256, {WORKERS} workers, s", -1), ("… unbuffered", 0):
            (medians,) = rig.compare({name: partial(mounted, name, buffering) for name in names} | {"pylance": pylance})
            require(len(checksums) == 1, "the decoded images differ")
            table.row(title, medians)
