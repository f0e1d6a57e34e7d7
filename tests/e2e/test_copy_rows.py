"""`lancefs copy` with the flags that choose rows: a new table of just those."""

import os
import random
import shutil
import subprocess
from itertools import count
from pathlib import Path

import pyarrow as pa
import pytest
from file_reader import plain_values
from harness import Place, blob_table, files_under, lance_files
from history import DEDICATED, PACKED, write_with_extra_bases
from random_tables import random_table

FILES = {"inline": b"i", "packed": PACKED, "empty": b"", "dedicated": DEDICATED, "left": PACKED[::-1]}


def lines(row_ids):
    return "".join(f"{row_id}\n" for row_id in row_ids)


def row_ids_of(dataset):
    return dataset.to_table([], with_row_id=True)["_rowid"].to_pylist()


def values_of(dataset):
    return [plain_values(column) for column in dataset.to_table().columns]


@pytest.mark.parametrize("version", ["0.1", "2.0", "2.1", "2.2"])
@pytest.mark.parametrize("seed", range(2 * int(os.environ.get("LANCEFS_SEEDS", "1"))))
def test_rows_of_any_type_arrive_in_the_order_asked_for(lancefs, disk, version, seed):
    rng = random.Random(f"copy {version} {seed}")
    table = random_table(rng, version, rows=300).append_column("n", pa.array(range(300)))
    disk.write(table, data_storage_version=version, max_rows_per_file=110, enable_stable_row_ids=seed % 2 == 1)
    source = disk.open()
    source.delete("n % 7 = 0")
    columns, row_ids = values_of(source), row_ids_of(source)
    matching = [at for at, n in enumerate(source.to_table(["n"])["n"].to_pylist()) if n % 5 < 3]
    listed = rng.sample(range(len(row_ids)), 200)

    lancefs.run("copy", disk.uri(), disk.uri("matching"), "--where", "n % 5 < 3")
    lancefs.run("copy", disk.uri(), disk.uri("listed"), "--rows", "-", input=lines(row_ids[at] for at in listed))
    for name, chosen in ("matching", matching), ("listed", listed):
        copy = disk.open(name)
        copy.validate()
        assert values_of(copy) == [[column[at] for at in chosen] for column in columns]
        assert copy.schema.equals(source.schema, check_metadata=True)
        assert copy.data_storage_version == max(version, "2.0")
        assert copy.has_stable_row_ids == source.has_stable_row_ids


@pytest.mark.parametrize("kind", ["plain", "v1", "v2", "managed"])
def test_files_come_along_and_the_copy_stands_alone(lancefs, disk, tmp_path, kind):
    table = blob_table(FILES).replace_schema_metadata({"lance.blob.managed": str(kind == "managed").lower()})
    if kind in ("plain", "v1"):
        field = pa.field("files", pa.large_binary(), metadata={"lance-encoding:blob": "true"} if kind == "v1" else {})
        table = pa.table([list(FILES), list(FILES.values())], schema=pa.schema([("path", pa.string()), field]))
    source = disk.write(table, data_storage_version="2.1" if kind == "v1" else "2.2")
    source.update_config({"lancefs.name": "path"})
    source.update_metadata({"licence": "CC0"})
    source.create_scalar_index("path", "BTREE")
    out = Place(tmp_path / "out")

    report = lancefs.json("copy", disk.uri(), out.uri("matching"), "--where", "path != 'left'")
    lancefs.run("copy", disk.uri(), out.uri("listed"), "--rows", "-", input=lines([3, 0, 2, 1]))
    lancefs.run("copy", disk.uri(), out.uri("all"), "--first", "9")
    stored = files_under(out.uri("matching/data")).values()
    assert (report["rows"], report["version"], report["external_blobs"]) == (4, 1, False)
    assert (report["files"], report["bytes"]) == (len(stored), sum(map(len, stored)))
    assert not [data for data in stored if FILES["left"] in data]
    assert {path.stat().st_nlink for path in Path(out.root).rglob("*") if path.is_file()} == {1}
    shutil.rmtree(disk.root)
    for name, chosen in ("matching", [0, 1, 2, 3]), ("listed", [3, 0, 2, 1]), ("all", range(5)):
        copy = out.open(name)
        assert list(lance_files(copy).items()) == [list(FILES.items())[at] for at in chosen]
        assert (copy.config(), copy.metadata) == (source.config(), {"licence": "CC0"})
        assert not copy.describe_indices()
        assert lancefs.json("check", out.uri(name))["ok"]
    copy.insert(table.slice(0, 1).set_column(0, "path", [["later"]]))
    copy.optimize.compact_files()
    assert lance_files(out.open("all")) == FILES | {"later": b"i"}


def test_only_the_bases_of_chosen_external_blobs_are_kept(lancefs, disk, tmp_path):
    write_with_extra_bases(disk, tmp_path / "media")
    out = Place(tmp_path / "out")
    allowed = ["-o", f"allow_external={disk.root}"]
    assert "allow_external" in lancefs.run("copy", disk.uri(), out.uri(), "--first=2", status=1).stderr
    assert "External blobs" in lancefs.run("copy", disk.uri(), out.uri(), "--rows=-", *allowed, input="1\n0").stdout
    assert not lancefs.json("copy", disk.uri(), out.uri("own"), "--first=1", *allowed)["external_blobs"]
    shutil.rmtree(disk.root)
    assert [base.name for base in out.open().base_paths().values()] == ["media"]
    assert lance_files(out.open()) == {"packed": PACKED, "clip": b"external"}
    assert not out.open("own").base_paths()


def test_rows_go_to_s3_within_it_and_back(lancefs, disk, s3_place):
    disk.write(blob_table(FILES), data_storage_version="2.2").tags.create("v1", 1)
    disk.open().delete("true")
    lancefs.run("copy", disk.uri(), s3_place.uri("first"), "v1", "--where", "path != 'left'")
    lancefs.run("copy", s3_place.uri("first"), s3_place.uri(), "--rows", "-", input=lines([3, 1, 0]))
    lancefs.run("copy", s3_place.uri(), disk.uri("back"), "--first", "2")
    assert list(lance_files(s3_place.open())) == ["dedicated", "packed", "inline"]
    assert lance_files(disk.open("back")) == {"dedicated": DEDICATED, "packed": PACKED}


def test_more_rows_than_are_gathered_at_once_keep_their_order(lancefs, disk):
    rng = random.Random(0)
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(rng.randbytes(3000 * 4096), pa.uint8()), 4096)
    table = pa.table({"n": range(3000), "vector": vectors})
    disk.write(table)
    order = rng.sample(range(3000), 3000)
    lancefs.run("copy", disk.uri(), disk.uri("copy"), "--rows", "-", input=lines(order))
    assert disk.open("copy").to_table() == table.take(order)


def test_no_rows_give_an_empty_table_and_mistakes_give_nothing(lancefs, disk):
    source = disk.write(pa.table({"n": [1, 2]}))
    assert lancefs.run("copy", disk.uri(), disk.uri("empty"), "--where", "n > 2").stdout.startswith("Copied 0 rows")
    assert disk.open("empty").to_table() == source.schema.empty_table()
    assert "already holds" in lancefs.run("copy", disk.uri(), disk.uri("empty"), "--first=1", status=3).stderr
    assert "--history" in lancefs.run("copy", disk.uri(), disk.uri("x"), "--history", "--first=1", status=2).stderr
    assert "size" in lancefs.run("copy", disk.uri(), disk.uri("x"), "--where", "size > 2", status=3).stderr
    assert not os.path.exists(disk.uri("x"))


@pytest.mark.parametrize("fault", ["fsync:signal=KILL", "fsync:error=ENOSPC"])
def test_after_a_fault_the_copy_is_whole_or_does_not_open_and_begins_again(machine, disk, fault):
    program = machine()
    disk.write(blob_table({"a": PACKED, "b": b"B"}), data_storage_version="2.2")
    command = ["copy", disk.uri(), disk.uri("copy"), "--first=1"]
    environment = program.environment | {"ASAN_OPTIONS": "detect_leaks=0"}
    unopened = 0
    for step in count(1):
        shutil.rmtree(disk.uri("copy"), ignore_errors=True)
        faulty = ["strace", "-f", "-o/dev/null", "-e", f"inject={fault}:when={step}+", program.path, *command]
        if subprocess.run(faulty, env=environment, capture_output=True, check=False).returncode == 0:
            break
        try:
            disk.open("copy")
        except ValueError:
            unopened += 1
            program.run(*command)
        assert lance_files(disk.open("copy")) == {"a": PACKED}
        assert len([path for path in Path(disk.uri("copy/data")).rglob("*") if path.suffix in (".lance", ".blob")]) == 2
    assert unopened >= 3
