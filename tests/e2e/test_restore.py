"""`lancefs restore`, of a whole version and of one path."""

import os
from pathlib import Path

import lance
import pyarrow as pa
from harness import blob_table, files_under
from history import PACKED, checkout, commit_files, read_both

FILES = {"a": b"A", "d/b": PACKED, "d/e/c": b"C"}


def test_a_restore_is_a_new_version_that_reuses_no_id(lancefs, place):
    lancefs.run("init", place.uri())
    mount = lancefs.mount(place.uri())
    commit_files(mount, FILES)
    place.open().create_scalar_index("path", "BTREE")
    lancefs.run("tag", mount, "good")
    commit_files(mount, {"a": b"edited", "new": b"N"}, remove=["d/b"])
    used = place.open()
    lancefs.run("column", "drop", mount, "files_mode")
    assert lancefs.json("restore", mount, "good") == {"restored": 3, "version": 6}
    dataset = place.open()
    assert isinstance(dataset.read_transaction(6).operation, lance.LanceOperation.Restore)
    assert dataset.schema == checkout(place, None, 3).schema
    assert [index.name for index in dataset.describe_indices()] == ["path_idx"]
    assert read_both(mount, place) == files_under(mount / "staging/files") == FILES
    assert read_both(mount, place, None, 4)["a"] == b"edited"
    commit_files(mount, {"later": b"L"})
    later = place.open().to_table(["path"], filter="path = 'later'", with_row_id=True, with_row_address=True)
    assert later["_rowid"][0].as_py() > max(used.to_table(["path"], with_row_id=True)["_rowid"].to_pylist())
    assert later["_rowaddr"][0].as_py() >> 32 > max(each.fragment_id for each in used.get_fragments())


def test_a_branch_goes_back_to_its_own_versions_and_its_fork(lancefs, place):
    place.write(blob_table(FILES), data_storage_version="2.2")
    mount = lancefs.mount(place.uri())
    (mount / "branches/exp").mkdir()
    commit_files(mount, {"a": b"branch"}, "exp")
    commit_files(mount, {"a": b"main"})
    assert "is not a version of main" in lancefs.run("restore", mount, "exp", status=3).stderr
    assert "exp:VERSION" in lancefs.run("restore", mount / "branches/exp", "2", status=3).stderr
    lancefs.run("restore", mount / "branches/exp", "1")
    assert read_both(mount, place, "exp") == FILES
    lancefs.run("restore", place.uri(), "exp:2", "--branch", "exp")
    assert read_both(mount, place, "exp") == FILES | {"a": b"branch"}
    assert lancefs.json("restore", mount, "exp", "files") == {"files": 1, "removed": 0, "skipped_columns": []}
    mount.commit()
    assert read_both(mount, place) == FILES | {"a": b"branch"}


def test_a_damaged_version_is_not_restored(lancefs, disk):
    disk.write(blob_table(FILES), data_storage_version="2.2")
    [lost] = Path(disk.uri(), "data").glob("*.lance")
    disk.write(blob_table({"other": b"x"}), mode="overwrite")
    lost.unlink()
    assert lost.name in lancefs.run("restore", disk.uri(), "1", status=1).stderr
    assert disk.open().version == 2


def described(directory):
    paths = [path for path in Path(directory).rglob("*") if path.is_symlink() or not path.is_dir()]
    facts = {path.relative_to(directory): (path.lstat().st_mode, path.lstat().st_mtime_ns) for path in paths}
    return files_under(directory), facts, sorted(path.relative_to(directory) for path in Path(directory).rglob("*"))


def test_a_path_is_staged_as_it_was(lancefs, place):
    lancefs.run("init", place.uri())
    mount = lancefs.mount(place.uri(), "refresh=600")
    files = mount / "staging/files"
    (files / "d/empty").mkdir(parents=True)
    (files / "d/link").symlink_to("b")
    (files / "d/script").touch(0o755)
    commit_files(mount, FILES | {"d/same": b"S"})
    (files / "d/e/c").unlink()
    (files / "d/e").rmdir()
    (files / "d/empty").rmdir()
    (files / "d/script").chmod(0o600)
    commit_files(mount, {"a": b"edited", "d/b": PACKED[::-1], "d/e": b"now a file", "d/x/y": b"Y"}, remove=["d/link"])
    (files / "d/staged").write_bytes(b"staged")
    assert described(files / "d") != described(mount / "versions/2/files/d")

    assert lancefs.json("restore", mount, "2", files / "d") == {"files": 4, "removed": 3, "skipped_columns": []}
    assert described(files / "d") == described(mount / "versions/2/files/d")
    assert place.open().version == 3
    assert mount.commit() == 4
    assert described(mount / "latest/files/d") == described(mount / "versions/2/files/d")
    assert (files / "a").read_bytes() == b"edited"
    assert "has no 'files/absent'" in lancefs.run("restore", mount, "2", "files/absent", status=1).stderr
    assert lancefs.json("restore", mount, "2", "files/d/")["files"] == 0
    assert mount.commit() == 4


def test_a_restored_file_gets_its_values_back_with_no_mount(lancefs, disk):
    table = blob_table(
        {"a": b"A", "b": b"B", "c": b"C"},
        label=["cat", "", None],
        vector=pa.array([[0.1, 2]] * 3, pa.list_(pa.float32(), 2)),
        tags=[["x"], ["y"], ["z"]],
    )
    dataset = disk.write(table, data_storage_version="2.2")
    dataset.delete("path = 'b'")
    dataset.update({"label": "'changed'"})
    lancefs.run("column", "rename", disk.uri(), "label", "kind")
    assert lancefs.json("restore", disk.uri(), "1", "files") == {"files": 3, "removed": 0, "skipped_columns": []}
    lancefs.run("commit", disk.uri())
    restored = disk.open().to_table().sort_by("path")
    assert restored["kind"] == table["label"] and restored["vector"].to_pylist() == table["vector"].to_pylist()
    assert restored["tags"].to_pylist() == [["x"], ["y"], ["z"]]
    assert os.getxattr(lancefs.mount(disk.uri()) / "latest/files/a", "user.kind") == b"cat"


def test_a_text_is_not_said_to_be_missing(lancefs, disk):
    disk.write(pa.table({"id": ["a"], "text": ["old"]}))
    for path in ("text/a.txt", ".columns/text", ".samples/a.txt"):
        assert f"copy '{path}' from version 1" in lancefs.run("restore", disk.uri(), "1", path, status=1).stderr
