"""Many readers during commits, for a long time. The daemon may have 1,024 open files."""

import multiprocessing
import os
import random
import time
from pathlib import Path

import lance

from .corpora import MEGABYTE, piece
from .rig import LANCEFS, Rig, process_memory, require
from .rig import run as run_command

READERS, FILES, SIZE, SECONDS = 64, 2000, 16_384, 600
# Caches fill up to the budget, so a small one shows sooner whether memory then stays level.
OPTIONS = ["memory=32M"]


def file_of(number: int) -> tuple[str, bytes]:
    """A few are large enough to be spliced, or passed through."""
    data = piece(number, SIZE) if number % 50 else piece(number, MEGABYTE) * (1 if number % 500 else 5)
    return f"files/{number // 1000:04}/{number:07}.bin", data


def read_until(mount: Path, end: float, seed: int) -> int:
    chance, count = random.Random(seed), 0
    while time.monotonic() < end:
        name, data = file_of(chance.randrange(FILES))
        path = mount / chance.choice(["latest", "latest", "staging"]) / name
        require(path.read_bytes() == data, str(path))
        count += 1
    return count


def run(rig: Rig) -> None:
    source = rig.scratch / "soak.lance"
    run_command(LANCEFS, "init", source)
    print("| Minute | Commits | The daemon's own memory, MB | Descriptors | Threads |\n|---|---|---|---|---|")
    with rig.lancefs(source, *OPTIONS) as mount, multiprocessing.get_context("spawn").Pool(READERS) as pool:
        for name, data in map(file_of, range(FILES)):
            (mount.path / "staging" / name).parent.mkdir(exist_ok=True)
            (mount.path / "staging" / name).write_bytes(data)
        (mount.path / "commit").write_text("The files to read")
        pool.map(time.sleep, [1] * READERS, chunksize=1)
        started, commits = time.monotonic(), 0
        readers = pool.starmap_async(read_until, [(mount.path, started + SECONDS, seed) for seed in range(READERS)], 1)
        for minute in range(1, SECONDS // 60 + 1):
            while time.monotonic() < started + 60 * minute:
                commits += 1
                (mount.path / f"staging/files/changing-{commits % 100}").write_bytes(piece(commits, SIZE))
                (mount.path / "commit").write_text("While they read")
                time.sleep(0.2)
            counts = [len(os.listdir(f"/proc/{mount.pid}/{kind}")) for kind in ("fd", "task")]
            print(
                f"| {minute} | {commits} | {process_memory(mount.pid, 'RssAnon'):.0f} | {counts[0]} | {counts[1]} |",
                flush=True,
            )
        reads = sum(readers.get(60))
    lance.dataset(source).validate()
    require(lance.dataset(source).version == commits + 2, "each commit made one version")
    print(f"\n{READERS} readers read and verified {reads:,} files.")
