"""One shuffled epoch of a data loader whose worker processes decode JPEGs. Prints the seconds and a checksum.

It reads the files below the working directory, or with pylance the dataset that it is given.
"""

import io
import multiprocessing
import random
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

from PIL import Image

BATCH, WORKERS = 64, 4


def decode(data: bytes) -> int:
    return zlib.crc32(Image.open(io.BytesIO(data)).tobytes())


@cache
def dataset() -> Any:
    import lance

    return lance.dataset(sys.argv[1])


def from_files(paths: Sequence[Any]) -> int:
    return sum(decode(path.read_bytes()) for path in paths)


def from_lance(rows: Sequence[Any]) -> int:
    return sum(decode(data) for _, data in dataset().read_blobs("files", indices=list(rows)))


def start_worker(ready: Barrier) -> None:
    Image.init()
    if sys.argv[1:]:
        dataset()
    ready.wait()


def main() -> None:
    load: Callable[[Sequence[Any]], int] = from_lance if sys.argv[1:] else from_files
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(WORKERS + 1)
    with context.Pool(WORKERS, start_worker, [ready]) as pool:
        start_worker(ready)
        started = time.perf_counter()
        items: list[Any] = list(range(dataset().count_rows())) if sys.argv[1:] else sorted(Path().glob("*/*.jpg"))
        random.Random(0).shuffle(items)
        checksum = sum(pool.imap_unordered(load, (items[at : at + BATCH] for at in range(0, len(items), BATCH))))
        print(time.perf_counter() - started, checksum)


if __name__ == "__main__":
    main()
