"""What the kernel remembers of versions costs the daemon nothing, and what the daemon forgets it can find again."""

import os
from contextlib import ExitStack

import pyarrow as pa
import pytest
from harness import blob_table, files_under, write_files

MB = 1 << 20
# Many more directories than fit in the smallest budget.
CROWD = {f"crowd/{number:05}/file": b"" for number in range(8000)}


def crowd_out(column):
    assert len(os.listdir(column / "crowd")) == len(CROWD)


def opened(stack, path):
    fd = os.open(path, os.O_RDONLY)
    stack.callback(os.close, fd)
    return fd


def facts(status):
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns


def below(fd):
    """All that is under an open directory."""
    return {
        f"{parent}/{name}": facts(os.stat(name, dir_fd=parent_fd))
        for parent, directories, files, parent_fd in os.fwalk(dir_fd=fd)
        for name in directories + files
    }


def test_walking_many_versions_does_not_add_up(machine, disk):
    dataset = disk.write(blob_table(CROWD))
    for number in range(24):
        dataset.update_config({"number": str(number)})
    mount = machine().mount(disk.uri(), "memory=16M")
    crowd_out(mount / "versions/1/files")
    before = mount.peak_memory()
    for version in range(2, 26):
        crowd_out(mount / f"versions/{version}/files")
    assert mount.peak_memory() - before < 8 * MB, "a node for each directory would take 90 MB"


@pytest.mark.parametrize("options", [(), ("subdir=versions/4/files/a",)])
def test_open_directories_outlive_their_nodes(lancefs, disk, options):
    lancefs.run("init", disk.uri())
    writer = lancefs.mount(disk.uri())
    files = {"a/b/gone": b"0", "a/c/d/e": b"1", "a/b/kept": b"2", "a/b/f/g": b"3", "a/only/gone": b"4"}
    write_files(writer / "staging/files", files)
    (writer / "staging/files/a/empty").mkdir(0o700)
    writer.commit()
    writer.unmount()
    dataset = disk.open()
    dataset.delete("path like '%/gone'")
    disk.write(blob_table({f"a/{name}": data for name, data in CROWD.items()}), mode="append")
    top = "." if options else "versions/4/files/a"
    paths = ["b", "b/f", "c", "c/d", "empty"]
    witness, mount = (lancefs.mount(disk.uri(), "ro", *options, *more) for more in [(), ("memory=16M",)])
    with ExitStack() as stack:
        held = [opened(stack, mount / top / path) for path in paths]
        crowd_out(mount / top)
        for path, fd in zip(paths, held, strict=True):
            expected = opened(stack, witness / top / path)
            assert (facts(os.fstat(fd)), below(fd)) == (facts(os.fstat(expected)), below(expected))
        # A listing that gave one of them another id would make the kernel drop its name.
        assert sorted(os.listdir(mount / top)) == ["b", "c", "crowd", "empty"]
        assert [os.readlink(f"/proc/self/fd/{fd}") for fd in held] == [str(mount / top / path) for path in paths]
    assert files_under(mount / top / "b") == {"kept": b"2", "f/g": b"3"}


@pytest.mark.parametrize("name", ["pages/d/book", "pages/d/book~1", ".rowid/pages/1"])
def test_lists_and_their_items_outlive_their_nodes(lancefs, disk, name):
    pages = [[b"first", None, b"third"], [b"one", None, b"three"]] + [[]] * len(CROWD)
    disk.write(pa.table({"path": ["d/book", "d/book", *CROWD], "pages": pa.array(pages, pa.list_(pa.binary()))}))
    expected = pages[name.endswith("1")]
    witness, mount = (lancefs.mount(disk.uri(), *options) for options in [(), ("memory=16M",)])
    with ExitStack() as stack:
        book, item = opened(stack, mount / "versions/1" / name), opened(stack, mount / "versions/1" / name / "2")
        crowd_out(mount / "versions/1/pages")
        assert os.read(item, 100) == expected[2]
        assert below(book) == below(opened(stack, witness / "versions/1" / name))
    assert files_under(mount / "versions/1" / name) == {"0": expected[0], "2": expected[2]}


def test_an_item_whose_number_does_not_fit_its_id(machine, disk):
    rows, items = 1 << 22, 140_000
    values = pa.array([b"%d" % number for number in range(items)])
    disk.write(pa.table({"pages": pa.ListArray.from_arrays([0, items, *[items] * (rows - 1)], values)}))
    book = machine().mount(disk.uri()) / "latest/.rowid/pages/0"
    numbers = [0, (1 << 17) - 1, 1 << 17, items - 1]
    assert [(book / str(number)).read_bytes() for number in numbers] == [b"%d" % number for number in numbers]
