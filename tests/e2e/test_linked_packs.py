"""When a commit links staged bytes into the dataset, and when it must copy them."""

import os
import random
import struct
from datetime import timedelta
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from harness import blob_table, files_under, lance_files, write_files

MB = 1 << 20
PACKED = {f"{number:03}": random.Random(number).randbytes(20_000) for number in range(300)}


def staged_pack(lancefs, disk):
    """A mount with PACKED staged, and the inode of the file that holds them."""
    mount = lancefs.mount(disk.uri())
    write_files(mount / "staging/files", PACKED)
    (pack,) = lancefs.home.rglob("payloads/*")
    return mount, pack.stat().st_ino


def stored_files(disk):
    return [path for path in Path(disk.uri(), "data").rglob("*") if path.is_file()]


def test_a_commit_links_a_full_pack_which_never_changes_afterwards(lancefs, disk):
    lancefs.run("init", disk.uri())
    mount, pack = staged_pack(lancefs, disk)
    with open(mount / "staging/files/open", "wb", buffering=0) as file:
        file.write(b"before")
        mount.commit()
        (sidecar,) = (path for path in stored_files(disk) if path.stat().st_ino == pack)
        assert sum(path.stat().st_size for path in stored_files(disk)) < 1.02 * sidecar.stat().st_size
        committed = sidecar.read_bytes()
        os.pwrite(file.fileno(), b"BEFORE and after", 0)
    (mount / "staging/files/new").write_bytes(b"new")
    mount.commit()
    assert sidecar.read_bytes() == committed
    assert lance_files(disk.open(version=2)) == PACKED | {"open": b"before"}
    expected = PACKED | {"open": b"BEFORE and after", "new": b"new"}
    assert files_under(mount / "latest/files") == lance_files(disk.open()) == expected
    lancefs.run("check", disk.uri())
    disk.open().optimize.compact_files()
    disk.open().cleanup_old_versions(timedelta(0))
    assert not sidecar.exists() and lance_files(disk.open()) == expected


@pytest.mark.parametrize("removed", ["000", "150", "299"])
def test_bytes_that_were_removed_from_a_pack_never_reach_the_dataset(lancefs, disk, removed):
    lancefs.run("init", disk.uri())
    mount, _ = staged_pack(lancefs, disk)
    (mount / "staging/files" / removed).unlink()
    mount.commit()
    assert not any(PACKED[removed] in path.read_bytes() for path in stored_files(disk))
    assert lance_files(disk.open()) == {name: data for name, data in PACKED.items() if name != removed}


def share_by_acl(directory):
    owner, named_user, group, mask, other, nobody = 1, 2, 4, 16, 32, 0xFFFFFFFF
    entries = [(owner, 7, nobody), (named_user, 5, 4321), (group, 0, nobody), (mask, 7, nobody), (other, 0, nobody)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    os.setxattr(directory, "system.posix_acl_default", acl)
    return lambda path: "system.posix_acl_access" in os.listxattr(path)


def share_by_group(directory):
    group = 4321 if os.geteuid() == 0 else max(os.getgroups(), key=lambda each: each != os.getegid())
    os.chown(directory, -1, group)
    os.chmod(directory, 0o2770)
    return lambda path: path.stat().st_gid == group


@pytest.mark.parametrize("share", [share_by_acl, share_by_group])
def test_what_is_committed_inherits_the_permissions_of_a_shared_dataset(lancefs, disk, share):
    is_shared = share(disk.root)
    lancefs.run("init", disk.uri())
    mount, _ = staged_pack(lancefs, disk)
    (mount / "staging/files/large").write_bytes(bytes(5 * MB))
    mount.commit()
    assert [is_shared(path) for path in stored_files(disk)] == [True] * 3
    assert lance_files(disk.open()) == PACKED | {"large": bytes(5 * MB)}


def test_a_column_with_limits_of_its_own_is_not_given_packs(lancefs, disk):
    schema = pa.schema([("path", pa.string()), lance.blob_field("files", inline_size_threshold=100_000)])
    disk.write(blob_table({"first": b"1"}).cast(schema))
    mount, _ = staged_pack(lancefs, disk)
    mount.commit()
    assert {path.suffix for path in stored_files(disk)} == {".lance"}
    assert lance_files(disk.open()) == PACKED | {"first": b"1"}
