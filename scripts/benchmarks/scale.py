"""Large tables, long histories and large directories. A row's file holds its own name."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import lance
import pyarrow as pa

from .corpora import numbered_files
from .rig import LANCEFS, Goal, Mount, Rig, Table, process_memory, require, timed
from .rig import run as run_command

MILLION = 1_000_000
SCHEMA = pa.schema([("path", pa.string()), lance.blob_field("files")])

# In a process of its own, and timed from after the imports. Prints seconds and megabytes.
PYLANCE = """
import sys, time, lance, lancedb
started = time.perf_counter()
path, name, use_index = sys.argv[1:]
if not path.endswith(".lance"):
    lancedb.connect(path).list_tables()
elif (dataset := lance.dataset(path)) is not None and name:
    rows = dataset.to_table([], filter=f"path = '{name}'", with_row_id=True, use_scalar_index=use_index == "True")
    assert dataset.take_blobs("files", ids=rows["_rowid"].to_pylist())[0].read() == name.encode()
print(time.perf_counter() - started, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024)
"""


def name_of(row: int, is_flat: bool = False) -> str:
    return f"n{row % 1000:08}{'_' if is_flat else '/'}n{row % 1000:08}_{row}.JPEG"


def write_rows(path: Path, rows: int, is_flat: bool = False, per_fragment: int = 1 << 20) -> lance.LanceDataset:
    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, rows, 100_000):
            names = [name_of(row, is_flat) for row in range(start, min(start + 100_000, rows))]
            yield pa.record_batch([pa.array(names), lance.blob_array([name.encode() for name in names])], schema=SCHEMA)

    return lance.write_dataset(batches(), path, schema=SCHEMA, max_rows_per_file=per_fragment)


def indexed(rig: Rig, rows: int) -> Path:
    return rig.prepared(f"rows-{rows}.lance", lambda path: write_rows(path, rows).create_scalar_index("path", "BTREE"))


def write_versions(path: Path) -> None:
    dataset = write_rows(path, 1000)
    for version in range(2, 10_001):
        dataset.update_config({"version": str(version)})


def write_database(path: Path) -> None:
    write_rows(path / "0.lance", 10)
    for number in range(1, 1000):
        shutil.copytree(path / "0.lance", path / f"{number}.lance")


def pylance(source: Path, name: str = "", use_index: bool = False) -> list[float]:
    return [float(word) for word in run_command(sys.executable, "-c", PYLANCE, source, name, str(use_index)).split()]


def read_row(mount: Mount, row: int, is_flat: bool = False, view: str = "latest") -> None:
    name = name_of(row, is_flat)
    require((mount.path / view / "files" / name).read_bytes() == name.encode(), name)


def each_build(rig: Rig, measure: Callable[[str], list[float]]) -> dict[str, Callable[[], list[float]]]:
    return {contender: partial(measure, contender) for contender in rig.with_beside(["lancefs"])}


def mounting(rig: Rig, table: Table) -> None:
    def ours(source: Path, contender: str) -> list[float]:
        with rig.lancefs(source, program=rig.program_of(contender)) as mount:
            return [mount.seconds_to_mount]

    sources = {
        "1M rows": indexed(rig, MILLION),
        "10M rows": indexed(rig, 10 * MILLION),
        "10,000 versions": rig.prepared("versions.lance", write_versions),
        "10,000 fragments": rig.prepared("fragments.lance", partial(write_rows, rows=100_000, per_fragment=10)),
        "1,000 datasets": rig.prepared("database", write_database),
    }
    for title, source in sources.items():
        medians = rig.compare({**each_build(rig, partial(ours, source)), "pylance": partial(pylance, source)})[0]
        table.row(f"Mount or open, {title}, ms", medians, Goal("lancefs", 1, "pylance"), scale=1e3)
    (medians,) = rig.compare({"lancefs": lambda: [timed(lambda: run_command(LANCEFS, "--version"))]})
    table.row("… of which starting the program, ms", medians, scale=1e3)


def first_lookup(rig: Rig, table: Table, rows: int) -> tuple[float, float]:
    """Returns the seconds and the megabytes of the cold one, for each million rows."""
    source, row = indexed(rig, rows), rows * 7 // 9

    def ours(read: Callable[[Mount], object], is_cold: bool, contender: str) -> list[float]:
        if is_cold:
            rig.forget()
        else:
            with rig.lancefs(source, program=rig.program_of(contender)) as mount:
                read(mount)
        with rig.lancefs(source, program=rig.program_of(contender)) as mount:
            return [mount.seconds_to_mount + timed(lambda: read(mount)), process_memory(mount.pid, "VmHWM")]

    by_name, title = partial(read_row, row=row), f"{rows // MILLION}M rows: open and read one"
    seconds, memory = rig.compare(
        {**each_build(rig, partial(ours, by_name, True)), "pylance": partial(pylance, source, name_of(row))}
    )
    table.row(f"{title} by name, cold, ms", seconds, Goal("lancefs", 3, "pylance"), scale=1e3)
    table.row("… peak memory, MB", memory, Goal("lancefs", 1, "pylance"))
    cold = seconds["lancefs"] * MILLION / rows, memory["lancefs"] * MILLION / rows
    seconds, _ = rig.compare(
        {**each_build(rig, partial(ours, by_name, False)), "pylance": partial(pylance, source, name_of(row), True)}
    )
    table.row("… index cached, against a B-tree, ms", seconds, Goal("lancefs", 1, "pylance"), scale=1e3)
    seconds, _ = rig.compare(
        each_build(rig, partial(ours, lambda mount: (mount.path / "latest/.rowid/files/7").read_bytes(), True))
    )
    table.row("… by row id, cold, ms", seconds, scale=1e3)
    return cold


def first_lookups(rig: Rig, table: Table) -> None:
    smaller, larger = (first_lookup(rig, table, rows) for rows in (MILLION, 10 * MILLION))
    rig.peak_memory = 0.0  # these rows are derived, and have no mount of their own
    for at, (unit, scale) in enumerate([("ms", 1e3), ("MB", 1)]):
        medians = {"lancefs": larger[at], "smaller": smaller[at]}
        table.row(
            f"Cold lookup: 10M rows, or 1M, {unit} a million", medians, Goal("lancefs", 1, "smaller"), scale=scale
        )


def small_commit(rig: Rig, table: Table) -> None:
    def commit_one(mount: Mount, row: int) -> None:
        name = name_of(row)
        (mount.path / "staging/files" / name).write_bytes(name.encode())
        (mount.path / "commit").write_text("One file")
        read_row(mount, row)

    def on(rows: int, contender: str = "lancefs") -> list[float]:
        rig.forget()
        source = Path(shutil.copytree(indexed(rig, rows), rig.scratch / "copy.lance", copy_function=os.link))
        with rig.lancefs(source, program=rig.program_of(contender)) as mount:
            commit_one(mount, 20 * MILLION)
            os.sync()
            return [statistics.median(timed(partial(commit_one, mount, 20 * MILLION + row)) for row in range(1, 30))]

    (medians,) = rig.compare({**each_build(rig, partial(on, 10 * MILLION)), "smaller": partial(on, 1000)})
    table.row(
        "Commit one file and read it back: 10M rows, or 1,000, ms", medians, Goal("lancefs", 2, "smaller"), scale=1e3
    )


def walk(rig: Rig, table: Table, title: str, source: Path, directories: list[str], files: int) -> None:
    rig.forget()
    rig.peak_memory = 0.0
    with rig.lancefs(source) as mount:
        script = 'find "$@" -name "*.JPEG" -size +0c | wc -l'
        finder = subprocess.Popen(["sh", "-c", script, "sh", *directories], cwd=mount.path, stdout=subprocess.PIPE)
        own_memory, started = 0.0, time.perf_counter()
        while finder.poll() is None:
            own_memory = max(own_memory, process_memory(mount.pid, "RssAnon"))
            time.sleep(0.01)
        require(int(finder.communicate()[0]) == files, title)
        figures = {"seconds": time.perf_counter() - started, "own MB": own_memory, "budget": 512}
    table.row(f"Walk {title}", figures | {"umount, s": rig.seconds_to_unmount}, Goal("own MB", 1, "budget"))


def large_directory(rig: Rig, table: Table) -> None:
    def on(is_flat: bool, contender: str = "lancefs") -> list[float]:
        source = (
            rig.prepared("flat.lance", partial(write_rows, rows=MILLION, is_flat=True))
            if is_flat
            else indexed(rig, MILLION)
        )
        with rig.lancefs(source, "ro", program=rig.program_of(contender)) as mount:
            read_row(mount, 0, is_flat)
            paths = [
                f"{mount.path}/latest/files/{name_of(row, is_flat)}"
                for row in random.Random(0).sample(range(MILLION), 50_000)
            ]
            lookups = timed(lambda: sum(os.stat(path).st_size for path in paths))
            script = f"find {mount.path}/latest/files/ -type f -size +0c | wc -l"
            return [timed(lambda: require(int(run_command("sh", "-c", script)) == MILLION, "a million files")), lookups]

    listing, lookups = rig.compare({**each_build(rig, partial(on, True)), "smaller": partial(on, False)})
    table.row("List 1M files in one directory, or in 1,000, s", listing, Goal("lancefs", 1.1, "smaller"))
    table.row("… look one up, µs", lookups, Goal("lancefs", 1.1, "smaller"), scale=1e6 / 50_000)


def large_commit(rig: Rig, table: Table) -> None:
    def of(count: int, contender: str = "lancefs") -> list[float]:
        rig.forget()
        run_command(LANCEFS, "init", rig.scratch / "new.lance")
        with rig.lancefs(rig.scratch / "new.lance", program=rig.program_of(contender)) as mount:
            for name, data in numbered_files(count, 100):
                (mount.path / "staging/files" / name.replace("/", "_")).write_bytes(data)
            seconds = timed(lambda: (mount.path / "commit").write_text("Many files"))
        require(lance.dataset(rig.scratch / "new.lance").count_rows() == count, "the committed rows")
        return [seconds / count]

    (medians,) = rig.compare({**each_build(rig, partial(of, 200_000)), "smaller": partial(of, 20_000)})
    table.row("Commit 200,000 staged files, or 20,000, µs each", medians, Goal("lancefs", 1.5, "smaller"), scale=1e6)


def run(rig: Rig) -> None:
    table = Table(rig, rig.with_beside(["lancefs", "pylance", "smaller"]))
    mounting(rig, table)
    first_lookups(rig, table)
    small_commit(rig, table)
    large_directory(rig, table)
    large_commit(rig, table)


def walks(rig: Rig) -> None:
    table = Table(rig, ["seconds", "own MB", "umount, s"])
    walk(rig, table, "10M files", indexed(rig, 10 * MILLION), ["latest/"], 10 * MILLION)
    walk(rig, table, "1M files of staging", indexed(rig, MILLION), ["staging/"], MILLION)
    versions = [f"versions/{number}" for number in range(1, 1001)]
    walk(rig, table, "1,000 versions", rig.prepared("versions.lance", write_versions), versions, MILLION)
