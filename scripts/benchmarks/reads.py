"""Listing and reading. Each filesystem is timed on a fresh mount, and then again on the same mount."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from .corpora import MEGABYTE, POOL, Corpus, corpus, numbered_files, piece, text_corpus
from .rig import BUILD, Goal, Rig, Table, require, timed, touch_free_memory
from .rig import run as run_command

FILESYSTEMS = ["ext4", "squashfuse", "bindfs", "lancefs", "lancefs ro"]
LISTED, SMALL, MEDIUM, RANDOM_READS = 100_000, 20_000, 3_000, 20_000


def compare(
    data: Corpus,
    workload: Callable[[Path], float],
    names: Sequence[str] = FILESYSTEMS,
    pylance: Callable[[], object] | None = None,
    is_cached: bool = True,
    fresh_memory: int = 0,
) -> list[dict[str, float]]:
    def mounted(name: str) -> list[float]:
        data.set_cached(name, is_cached)
        if fresh_memory:
            touch_free_memory(fresh_memory)
        with data.shown_by(name) as directory:
            return [workload(directory), workload(directory)]

    contenders: dict[str, Callable[[], list[float]]] = {
        name: partial(mounted, name) for name in data.rig.with_beside(names)
    }
    if pylance:
        contenders["pylance"] = lambda: [timed(pylance)]
    return data.rig.compare(contenders)


def list_with(command: Sequence[str], marker: str, directory: Path) -> float:
    return timed(
        lambda: require(run_command(command[0], f"{directory}/", *command[1:]).count(marker) == LISTED, command[0])
    )


def time_reads(rig: Rig, mode: str, below: str, number: int, directory: Path) -> float:
    return float(run_command(BUILD / "tests/time_reads", rig.data / "pool", mode, directory / below, str(number)))


def pylance_files(data: Corpus, count: int, size: int, is_shuffled: bool) -> None:
    dataset = data.dataset()
    order = random.Random(0).sample(range(count), count) if is_shuffled else list(range(count))
    for start in range(0, count, 256):
        rows = order[start : start + 256]
        for row, (_, value) in zip(rows, dataset.read_blobs("files", indices=rows), strict=True):
            require(value == piece(row, size), f"row {row}")


def pylance_pieces(data: Corpus, length: int, offsets: Sequence[int]) -> None:
    (blob,) = data.dataset().take_blobs("files", indices=[1])
    assert blob is not None
    for offset in offsets:
        blob.seek(offset)
        start = offset // MEGABYTE * 4099 % MEGABYTE + offset % MEGABYTE
        require(blob.read(length) == POOL[start : start + length], f"offset {offset}")


def gigabyte() -> Iterator[tuple[str, bytes]]:
    yield "first", piece(0, 100_000)
    yield "large", b"".join(piece(number, MEGABYTE) for number in range(1024))


def listings(rig: Rig, table: Table) -> None:
    data = corpus(rig, "tiny", numbered_files(LISTED, 64))
    fresh, again = compare(data, partial(list_with, ["find", "-type", "f", "-printf", "%s\n"], "64\n"))
    table.row("`find` with stat, 100,000 files, s", fresh, Goal("lancefs", 1 / 8, "squashfuse"))
    table.row("… again", again, Goal("lancefs", 1.2, "ext4"))
    fresh, again = compare(data, partial(list_with, ["ls", "-lR"], ".bin"), ["ext4", "lancefs", "lancefs ro"])
    table.row("`ls -lR` of the same, s", fresh, Goal("lancefs", 2, "ext4"))
    table.row("… again", again, Goal("lancefs", 2, "ext4"))


def small_files(rig: Rig, table: Table) -> None:
    data = corpus(rig, "small", numbered_files(SMALL, 16_384))
    goals = [Goal("lancefs", 1 / 2.5, "squashfuse"), Goal("lancefs ro", 1 / 5, "squashfuse")]
    for mode in ("ordered", "shuffled"):
        fresh, again = compare(
            data,
            partial(time_reads, rig, mode, "", 16_384),
            pylance=partial(pylance_files, data, SMALL, 16_384, mode == "shuffled"),
        )
        table.row(f"16 KB files {mode}, µs each", fresh, *goals, Goal("lancefs ro", 1, "pylance"), scale=1e6 / SMALL)
        table.row("… again", again, *goals, scale=1e6 / SMALL)
    cold, _ = compare(
        data,
        partial(time_reads, rig, "ordered", "", 16_384),
        ["ext4", "squashfuse", "lancefs", "lancefs ro"],
        is_cached=False,
    )
    table.row("16 KB files, cold disk, µs each", cold, Goal("lancefs ro", 1, "ext4"), scale=1e6 / SMALL)
    data = corpus(rig, "medium", numbered_files(MEDIUM, 110_000))
    fresh, again = compare(
        data,
        partial(time_reads, rig, "ordered", "", 110_000),
        pylance=partial(pylance_files, data, MEDIUM, 110_000, False),
    )
    table.row("110 KB files ordered, µs each", fresh, Goal("lancefs", 1 / 2, "squashfuse"), scale=1e6 / MEDIUM)
    table.row("… again", again, Goal("lancefs", 1 / 2, "squashfuse"), scale=1e6 / MEDIUM)


def text_search(rig: Rig, table: Table) -> None:
    def search(directory: Path) -> float:
        return timed(lambda: require(len(run_command("grep", "-rl", "needle", f"{directory}/").split()) == 100, "grep"))

    # Release 0.1.0 shows no text, so no other build takes part.
    alone = Rig(rig.data, rig.rounds, None)
    fresh, again = compare(text_corpus(alone, LISTED, 1000), search, ["ext4", "lancefs", "lancefs ro"])
    table.row("`grep -r` over 100,000 texts of 1 KB, s", fresh, Goal("lancefs ro", 2, "ext4"))
    table.row("… again", again, Goal("lancefs ro", 2, "ext4"))


def large_reads(rig: Rig) -> tuple[Callable[[Path], float], Callable[[Path], float]]:
    sequence = partial(time_reads, rig, "sequence", "large", 1024)
    return sequence, partial(time_reads, rig, "random", "large", RANDOM_READS)


def packed_file(rig: Rig, table: Table) -> None:
    names = [name for name in FILESYSTEMS if name != "lancefs ro"]
    sequence, scattered = large_reads(rig)
    data = corpus(rig, "packed", gigabyte(), packed_up_to=2 << 30)
    pylance = partial(pylance_pieces, data, MEGABYTE, range(0, 1 << 30, MEGABYTE))
    fresh, _ = compare(data, sequence, names, pylance, fresh_memory=2 << 30)
    table.row("1 GB inside a pack, in sequence, ms", fresh, Goal("lancefs", 1, "bindfs"), scale=1e3)
    offsets = random.Random(0).sample(range(0, 1 << 30, 4096), RANDOM_READS)
    fresh, _ = compare(data, scattered, names, partial(pylance_pieces, data, 4096, offsets))
    table.row("Random 4 KB in it, µs", fresh, Goal("lancefs", 1, "pylance"), scale=1e6 / RANDOM_READS)


def whole_file(rig: Rig, table: Table) -> None:
    sequence, scattered = large_reads(rig)
    data = corpus(rig, "whole", gigabyte())
    names = ["ext4", "lancefs", "lancefs ro"]
    table.row(
        "1 GB passed through, in sequence, ms",
        compare(data, sequence, names)[0],
        Goal("lancefs", 1.3, "ext4"),
        scale=1e3,
    )
    table.row(
        "Random 4 KB in it, µs",
        compare(data, scattered, names)[0],
        Goal("lancefs", 1.5, "ext4"),
        scale=1e6 / RANDOM_READS,
    )


def run(
    rig: Rig,
    parts: Sequence[Callable[[Rig, Table], None]] = (listings, small_files, text_search, packed_file, whole_file),
) -> None:
    (rig.data / "pool").write_bytes(POOL)
    table = Table(rig, [*FILESYSTEMS[:3], "pylance", *rig.with_beside(FILESYSTEMS[3:])])
    for part in parts:
        part(rig, table)


def run_passthrough(rig: Rig) -> None:
    run(rig, [whole_file])
