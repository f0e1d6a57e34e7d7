"""One reader of small files and of a large one. s3fs, rclone and curl read the same bytes as plain objects."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..rig import Rig, require
from .servers import Cost, Site, open_site, print_head, print_row
from .values import Values, name_of

MB, RANGE = 1 << 20, 64 << 10
SMALL, LARGE = Values(2000, 16_000), Values(1, 200_000_000)
SAMPLE = 50  # files for those that make a request for each, and would take minutes over all
PEERS = ["s3fs", "rclone"]
SIZES = dict.fromkeys(map(name_of, range(SMALL.count)), SMALL.size)


def sizes_in(directory: Path) -> dict[str, int]:
    with os.scandir(directory) as entries:
        return {entry.name: entry.stat().st_size for entry in entries}


def small_in_mount(site: Site, contender: str) -> list[Cost]:
    count = SMALL.count if contender == "lancefs" else SAMPLE
    with shown_by(site, contender, SMALL) as directory:
        listing = site.measure(lambda: sizes_in(directory) == SIZES)
        reading = site.measure(lambda: all(SMALL.is_in(directory / name_of(row)) for row in range(count)))
    return [listing, reading.times(SMALL.count / count)]


def small_in_pylance(site: Site) -> list[Cost]:
    dataset: Any = site.dataset(SMALL.table(site)[0])

    def list_sizes() -> bool:
        table = dataset.to_table(columns=["path", "files"])
        sizes = table["files"].combine_chunks().field("size").to_pylist()
        return dict(zip(table["path"].to_pylist(), sizes, strict=True)) == SIZES

    def read(row: int) -> bool:
        return SMALL.is_at(row, dataset.take_blobs("files", indices=[row])[0].read())

    return [site.measure(list_sizes), site.measure(lambda: all(map(read, range(SAMPLE)))).times(SMALL.count / SAMPLE)]


@contextmanager
def shown_by(site: Site, contender: str, values: Values) -> Iterator[Path]:
    if contender == "lancefs":
        with site.lancefs(values.table(site)[0]) as latest:
            yield latest / "files"
    else:
        with site.peer(contender, values.objects(site)) as directory:
            yield directory


class LargeFile:
    """Each contender reads two ranges, and then from a fresh start the whole."""

    def __init__(self, site: Site) -> None:
        self.site, self.data, self.buffer = site, LARGE.at(0), bytearray(LARGE.size)

    def ranges(self, read: Callable[[int], bytes]) -> list[Cost]:
        def is_right(offset: int) -> bool:
            return read(offset) == self.data[offset : offset + RANGE]

        return [self.site.measure(partial(is_right, offset)) for offset in (100 * MB + 12345, 30 * MB + 54321)]

    def in_mount(self, contender: str) -> list[Cost]:
        def read_whole() -> bool:
            with path.open("rb", buffering=0) as file, memoryview(self.buffer) as buffer:
                return sum(file.readinto(buffer[at : at + MB]) for at in range(0, LARGE.size, MB)) == LARGE.size

        with shown_by(self.site, contender, LARGE) as directory, ExitStack() as stack:
            opened = cache(lambda: stack.enter_context((directory / name_of(0)).open("rb")).fileno())
            costs = self.ranges(lambda offset: os.pread(opened(), RANGE, offset))
        self.buffer[:] = bytes(LARGE.size)
        with shown_by(self.site, contender, LARGE) as directory:
            path = directory / name_of(0)
            costs.append(self.site.measure(read_whole))
        require(self.buffer == self.data, "the large file differs")
        return costs

    def in_pylance(self) -> list[Cost]:
        name = LARGE.table(self.site)[0]
        first: Any = self.site.dataset(name)
        second: Any = self.site.dataset(name)
        opened = cache(lambda: first.take_blobs("files", indices=[0])[0])
        costs = self.ranges(lambda offset: bytes(opened().read_range(offset, RANGE)))
        return [*costs, self.site.measure(lambda: LARGE.is_at(0, second.take_blobs("files", indices=[0])[0].readall()))]

    def with_curl(self) -> list[Cost]:
        command = ["curl", "-sSf", f"{self.site.web}/{LARGE.objects(self.site)}/{name_of(0)}"]
        costs = self.ranges(lambda offset: subprocess.check_output([*command, "-r", f"{offset}-{offset + RANGE - 1}"]))
        # As the limit, it throws the bytes away, and only their number is checked.
        command += ["-o", os.devnull, "-w", "%{size_download}"]
        return [*costs, self.site.measure(lambda: int(subprocess.check_output(command)) == LARGE.size)]


def run(rig: Rig) -> None:
    with open_site(rig) as site:
        mounts, large = ["lancefs", *PEERS], LargeFile(site)
        rows = site.compare(
            {name: partial(small_in_mount, site, name) for name in mounts}
            | {"pylance": partial(small_in_pylance, site)}
        )
        rows += site.compare(
            {name: partial(large.in_mount, name) for name in mounts}
            | {"pylance": large.in_pylance, "curl": large.with_curl}
        )
    columns = [*mounts, "pylance", "curl"]
    titles = [
        f"List {SMALL}",
        "Read them one by one",
        "First range of a 200 MB blob",
        "Next range",
        "All of it in sequence",
    ]
    print_head("Workload", *columns)
    for title, costs in zip(titles, rows, strict=True):
        print_row(title, *(costs.get(name, "") for name in columns))
