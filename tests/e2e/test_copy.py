"""`lancefs copy`: the copy stands alone, opens only once it is whole, and resumes."""

import os
import shutil
import subprocess
from itertools import count
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from harness import Place, blob_table, files_under, lance_files
from history import DEDICATED, PACKED, checkout, intercepted, lance_cleanup, stored_files, write_with_extra_bases
from mock_server import MockServer, Reply, file_reply

FILES = {"inline": b"i", "packed": PACKED, "dedicated": DEDICATED}


def write_source(place, name="data.lance", managed="false"):
    """Version 3 has blobs of each size, a deleted row and an index."""
    table = blob_table(FILES | {"gone": DEDICATED[::-1]}).replace_schema_metadata({"lance.blob.managed": managed})
    dataset = place.write(table, name, data_storage_version="2.2", enable_stable_row_ids=True)
    dataset.delete("path = 'gone'")
    dataset.create_scalar_index("path", "BTREE")
    return dataset


def write_history(lancefs, place):
    main = write_source(place)
    theirs = lance.write_dataset(blob_table({"theirs": PACKED}), main.create_branch("team/theirs"), mode="append")
    theirs.create_branch("child").delete("path = 'packed'")
    lancefs.run("branch", place.uri(), "ours")
    main.tags.create("old", 1)
    main.tags.create("on-branch", ("team/theirs", 4))
    place.write(blob_table({"head": b"h"}), mode="overwrite")


def history_of(place, name="data.lance"):
    dataset = place.open(name)
    versions = {
        (branch, each["version"], each["timestamp"]): lance_files(checkout(place, branch, each["version"], name))
        for branch in [None, *dataset.branches.list()]
        for each in checkout(place, branch, name=name).versions()
    }
    return versions, {tag: (each["branch"], each["version"]) for tag, each in dataset.tags.list().items()}


def assert_indexed(dataset):
    dataset.validate()
    assert "ScalarIndexQuery" in dataset.scanner(columns=["path"], filter="path = 'packed'").explain_plan()
    assert dataset.count_rows("path = 'packed'") == 1


@pytest.mark.parametrize("managed", ["false", "true"])
def test_a_branch_of_a_shallow_clone_becomes_a_dataset_of_its_own(lancefs, disk, tmp_path, managed):
    clone = write_source(disk, "original.lance", managed).shallow_clone(disk.uri(), 3)
    branch = lance.write_dataset(blob_table({"own": PACKED}), clone.create_branch("exp"), mode="append")
    if managed == "true":
        branch.optimize.compact_files()
        assert 5 in {row["files"]["kind"] for row in branch.to_table(["files"]).to_pylist()}
    row_ids = branch.to_table(["path"], with_row_id=True)
    out = Place(tmp_path / "out")
    assert "allow_external" in lancefs.run("copy", disk.uri(), out.uri(), "exp", status=1).stderr
    assert not os.path.exists(out.uri())

    report = lancefs.json("copy", disk.uri(), out.uri(), "exp", "-o", f"allow_external={disk.root}")
    assert (report["version"], report["versions"], report["external_blobs"]) == (branch.version, 1, False)
    shutil.rmtree(disk.root)
    copy = out.open()
    assert_indexed(copy)
    assert copy.to_table(["path"], with_row_id=True) == row_ids
    assert [base.path for base in copy.base_paths().values()] == ([out.uri()] if managed == "true" else [])
    assert lancefs.json("check", out.uri())["ok"]
    assert lance_files(copy.deep_clone(out.uri("again.lance"), copy.version)) == FILES | {"own": PACKED}
    copy.insert(blob_table({"later": b"l"}))
    lance_cleanup(out.open())
    lancefs.run("gc", out.uri(), "--older-than=0", "--yes")
    out.open().optimize.compact_files()
    assert lance_files(out.open()) == FILES | {"own": PACKED, "later": b"l"}


def test_a_history_goes_to_s3_within_it_and_back(machine, lancefs, disk, s3, s3_place, tmp_path):
    write_history(lancefs, disk)
    expected = history_of(disk)
    report = lancefs.json("copy", disk.uri(), s3_place.uri("first.lance"), "--history")
    assert (report["versions"], report["tags"], report["branches"]) == (len(expected[0]), 2, 3)
    shutil.rmtree(disk.uri())

    requests = []
    with intercepted(machine, s3, requests.append) as program:
        program.run("copy", s3_place.uri("first.lance"), s3_place.uri(), "--history")
    assert not [each for each in requests if each.method == "GET" and each.path.endswith(".blob")]
    assert not [each for each in requests if each.method in ("PUT", "DELETE") and "first.lance" in each.path]
    assert history_of(s3_place) == expected
    assert [base.path for base in checkout(s3_place, "team/theirs").base_paths().values()] == [s3_place.uri()]

    lancefs.run("copy", s3_place.uri(), tmp_path / "back", "--history")
    os.rename(tmp_path / "back", disk.uri())
    assert history_of(disk) == expected
    assert_indexed(checkout(disk, "team/theirs"))
    dedicated = [path.stat() for path in Path(disk.uri()).rglob("*.blob") if path.read_bytes() == DEDICATED]
    assert len(dedicated) == 4 and len({each.st_ino for each in dedicated}) == 1
    checked = lancefs.json("check", disk.uri(), "--all")
    assert checked["ok"] and "warnings" not in checked


def test_extra_bases_come_along_and_external_blobs_stay_where_they_are(lancefs, disk, tmp_path):
    write_with_extra_bases(disk, tmp_path / "media")
    out = Place(tmp_path / "out")
    assert "External blobs" in lancefs.run("copy", disk.uri(), out.uri(), "-o", f"allow_external={disk.root}").stdout
    shutil.rmtree(disk.root)
    assert [base.name for base in out.open().base_paths().values()] == ["media"]
    assert lance_files(out.open()) == {"packed": PACKED, "clip": b"external"}


def test_a_web_server_that_cannot_list_can_be_the_source(lancefs, disk):
    write_source(disk)

    def serve(request):
        path = Path(disk.root + request.path)
        return file_reply(request, path.read_bytes(), {}) if path.is_file() else Reply(404)

    with MockServer(serve) as server:
        lancefs.run("copy", f"{server.endpoint}/data.lance", disk.uri("copy.lance"))
    assert lance_files(disk.open("copy.lance")) == FILES
    assert_indexed(disk.open("copy.lance"))


def test_copy_replaces_nothing_and_takes_no_damaged_source(lancefs, disk):
    write_source(disk)
    disk.write(pa.table({"n": [1]}), "taken.lance")
    before = stored_files(disk.root)
    for destination in ["taken.lance", "data.lance", "data.lance/inside", "."]:
        lancefs.run("copy", disk.uri(), disk.uri(destination), status=3)
    lancefs.run("copy", disk.uri(), disk.uri("copy"), "1", "--history", status=2)
    lost = next(path for path in Path(disk.uri()).rglob("*.blob") if path.read_bytes() == PACKED)
    os.truncate(lost, 10)
    assert lost.name in lancefs.run("copy", disk.uri(), disk.uri("copy"), status=1).stderr
    assert stored_files(disk.root) == before


@pytest.mark.parametrize(
    ("fault", "flags"),
    [("pwrite64:signal=KILL", ["--history"]), ("fsync:error=ENOSPC", []), ("pread64:error=EIO", [])],
)
def test_after_a_fault_at_any_call_the_copy_is_whole_or_does_not_open_and_it_resumes(machine, disk, fault, flags):
    program = machine()
    main = disk.write(blob_table({"a": PACKED}), data_storage_version="2.2")
    main.create_branch("exp")
    disk.write(blob_table({"b": b"B"}), mode="append").tags.create("v1", 1)
    source, expected = files_under(disk.uri()), history_of(disk)
    command = ["copy", disk.uri(), disk.uri("copy"), *flags]
    # Faults are counted for each thread, so with one core most calls get their turn.
    tracer = ["taskset", "-c", str(min(os.sched_getaffinity(0))), "strace", "-f", "-o/dev/null", "-e"]

    def assert_whole():
        assert lance_files(disk.open("copy")) == {"a": PACKED, "b": b"B"}
        assert not flags or history_of(disk, "copy") == expected

    environment = program.environment | {"ASAN_OPTIONS": "detect_leaks=0"}
    unopened = 0
    for step in count(1):
        shutil.rmtree(disk.uri("copy"), ignore_errors=True)
        faulty = [*tracer, f"inject={fault}:when={step}+", program.path, *command]
        if subprocess.run(faulty, env=environment, capture_output=True, check=False).returncode == 0:
            break
        try:
            disk.open("copy")
        except ValueError:
            unopened += 1
            program.run("check", disk.uri("copy"), status=1)
        else:
            assert_whole()
        program.run(*command)
        assert_whole()
    assert_whole()
    assert unopened >= 3 and files_under(disk.uri()) == source
    assert not [name for name in stored_files(disk.uri("copy")) if name.startswith("_lancefs")]


def test_resuming_copies_only_what_is_missing_and_follows_the_source(machine, disk):
    program = machine()
    write_source(disk)
    disk.write(blob_table({"a": b"A"}), "other.lance")
    command = ["copy", disk.uri(), disk.uri("copy"), "--history"]
    dying = ["strace", "-f", "-o/dev/null", "-e", "inject=renameat,renameat2:signal=KILL", program.path, *command]
    assert subprocess.run(dying, env=program.environment, check=False).returncode
    assert "unfinished copy" in program.run("check", disk.uri("copy"), status=1).stdout
    assert "unfinished copy of" in program.run("copy", disk.uri("other.lance"), disk.uri("copy"), status=3).stderr
    os.truncate(max(Path(disk.uri("copy")).rglob("*.blob")), 5)
    disk.open().insert(blob_table({"new": b"N"}))
    report = program.json(*command)
    # The file that was cut short, and the new version's data and transaction.
    assert report["files"] - report["resumed_files"] == 3
    assert history_of(disk, "copy") == history_of(disk)
    program.run(*command, status=3)
