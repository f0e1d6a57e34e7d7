"""What makes reading and writing cheap, judged by counting requests and bytes."""

import ctypes
import errno
import mmap
import os
import random
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pyarrow as pa
import pytest
from harness import blob_table, files_under, raises_errno, wait_until

MB = 1 << 20
KERNEL = tuple(map(int, os.uname().release.split("-")[0].split(".")[:2]))
SMALL = {f"{number:04}": random.Random(number).randbytes(3000 + number) for number in range(600)}


def requests(mount):
    """How many of each kind the kernel has sent to a mount with log=debug."""
    return Counter(line.split()[4] for line in mount.log().splitlines() if line.startswith("lancefs: debug:"))


def storage_bytes(lancefs, mount):
    return lancefs.json("stats", mount)["bytes_read"]


def test_a_piece_of_a_huge_blob_reads_only_that_and_memory_stays_small(machine, disk):
    lancefs, size = machine(), 5 << 30
    lancefs.run("init", disk.uri())
    mount = lancefs.mount(disk.uri())
    with open(mount / "staging/files/huge", "wb") as file:
        file.truncate(size)
        file.seek(size // 2)
        file.write(b"the middle")
    mount.commit()
    assert mount.peak_memory() < 30 * MB
    (sidecar,) = Path(disk.uri()).glob("data/*/*.blob")
    assert sidecar.stat().st_blocks < 1000, "the commit linked the sparse file, and did not copy it"
    for view in ("latest", "staging"):
        before = mount.bytes_read()
        with open(mount / view / "files/huge", "rb", buffering=0) as file:
            assert os.pread(file.fileno(), 4096, size // 2) == b"the middle".ljust(4096, b"\0")
        assert mount.bytes_read() - before < 32_000
    assert disk.open().take_blobs("files", indices=[0])[0].size() == size


def test_memory_does_not_grow_with_what_is_copied_and_read(machine, disk):
    lancefs, chunk = machine(), random.Random(0).randbytes(MB)
    disk.write(pa.table({"path": ["first"], "files": [b"plain binary, which is copied into the data file"]}))
    mount = lancefs.mount(disk.uri())
    with open(mount / "staging/files/large", "wb") as file:
        for _ in range(100):
            file.write(chunk)
    mount.commit()
    with open(mount / "latest/files/large", "rb") as file:
        assert sum(file.read(MB) == chunk for _ in range(101)) == 100
    assert mount.peak_memory() < 30 * MB


def test_a_listing_reads_no_payload_and_asks_nothing_per_file(lancefs, disk):
    disk.write(blob_table(SMALL))
    mount = lancefs.mount(disk.uri(), "log=debug")
    listing = subprocess.run(
        ["ls", "-l", mount / "versions/1/files"], capture_output=True, text=True, check=True
    ).stdout
    assert [int(line.split()[4]) for line in listing.splitlines()[1:]] == [len(data) for data in SMALL.values()]
    first = requests(mount)
    assert first["list"] > 0 and first.total() < 60
    assert storage_bytes(lancefs, mount) < 150_000
    assert len(os.listdir(mount / "versions/1/files")) == len(SMALL)
    assert requests(mount)["list"] <= first["list"] + 1, "the kernel kept the listing"
    with raises_errno(errno.EOPNOTSUPP):
        os.getxattr(mount / "versions/1/files/0000", "security.selinux")


@pytest.mark.parametrize("options", [(), ("ro",)])
def test_files_read_in_order_are_stored_ahead_and_stay_cached(lancefs, disk, options):
    files = SMALL | {f"medium{number}": random.Random(number).randbytes(100_001) for number in range(30)} | {"z": b""}
    disk.write(blob_table(files)).delete("path in ('0100', '0101', '0300')")
    files = {name: data for name, data in files.items() if name not in ("0100", "0101", "0300")}
    mount = lancefs.mount(disk.uri(), "log=debug", *options)
    assert files_under(mount / "versions/2/files") == files
    first = requests(mount)
    assert 0 < first["read"] < len(files) / 4
    assert first["open"] < 50 if options else first["open"] == len(files)
    assert files_under(mount / "versions/2/files") == files
    assert requests(mount)["read"] == first["read"]


def test_a_shuffled_reader_gets_the_rest_stored_but_a_few_reads_cost_no_more(lancefs, disk):
    disk.write(blob_table(SMALL))
    mount = lancefs.mount(disk.uri(), "log=debug", "ro")
    files = mount / "versions/1/files"
    names = sorted(os.listdir(files))
    random.Random(0).shuffle(names)

    def read(some):
        assert all((files / name).read_bytes() == SMALL[name] for name in some)

    before = storage_bytes(lancefs, mount)
    read(names[:30])
    assert storage_bytes(lancefs, mount) - before == sum(len(SMALL[name]) for name in names[:30])
    read(names[30:300])
    wait_until(lambda: storage_bytes(lancefs, mount) - before > sum(map(len, SMALL.values())), "most is stored")
    read(names[300:])
    assert requests(mount)["read"] < 400


def test_guessing_can_be_turned_off(lancefs, disk):
    disk.write(blob_table(SMALL))
    mount = lancefs.mount(disk.uri(), "log=debug", "ro", "prefetch=no")
    assert files_under(mount / "latest/files") == SMALL
    assert requests(mount)["read"] == len(SMALL)


@pytest.mark.parametrize("view", [".shuffle/7", ".sort/-path", ".where/path > '0100'"])
def test_a_reader_of_a_view_is_followed_in_its_order(lancefs, disk, view):
    disk.write(blob_table(SMALL))
    mount = lancefs.mount(disk.uri(), "log=debug", "ro")
    files = mount / "latest" / view / "files"
    names = os.listdir(files)
    assert len(names) > 400 and all((files / name).read_bytes() == SMALL[name[-4:]] for name in names)
    assert requests(mount)["read"] < len(names) / 4


@pytest.mark.parametrize(
    ("subdir", "below"),
    [
        ("", "latest/files/a/b"),
        ("", "latest/.where/path IS NOT NULL/files/a/b"),
        ("latest/files/a", "b"),
        ("latest/files/a/b", ""),
    ],
)
def test_a_reader_with_its_own_list_of_names_has_the_directory_listed_for_it(lancefs, disk, subdir, below):
    disk.write(blob_table({f"a/b/{name}": data for name, data in SMALL.items()}))
    mount = lancefs.mount(disk.uri(), "log=debug", "ro", f"subdir={subdir or '.'}")
    names = list(SMALL)
    assert all((mount / below / name).read_bytes() == SMALL[name] for name in names[::60])
    assert requests(mount)["list"] == 0, "a few files are not worth it"
    assert all((mount / below / name).read_bytes() == SMALL[name] for name in names)
    assert requests(mount)["lookup"] < 50 and requests(mount)["read"] < len(SMALL) / 3
    lancefs.run("umount", mount)


def test_many_readers_with_lists_of_names_get_the_right_bytes(machine, disk):
    files = {f"{int(name) % 6}/{name}": data for name, data in SMALL.items()}
    disk.write(blob_table(files))
    mount = machine("tsan").mount(disk.uri(), "ro")

    def read_all(seed):
        names = random.Random(seed).sample(list(files), len(files)) if seed % 2 else files
        return {name: (mount / "latest/files" / name).read_bytes() for name in names}

    with ThreadPoolExecutor(6) as pool:
        assert all(found == files for found in pool.map(read_all, range(6)))


def threads_of(mount):
    """The scheduling class and the cores of each."""
    threads = [int(name) for name in os.listdir(f"/proc/{mount.process.pid}/task")]
    return {(os.sched_getscheduler(thread), frozenset(os.sched_getaffinity(thread))) for thread in threads}


def forbid_raising_priority(lancefs):
    if os.geteuid() == 0:
        lancefs.wrapper = ["setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"]


def shares_a_core(mount):
    """Looks during the calls: on a busy machine that thread starves, and is released before it has answered."""
    with ThreadPoolExecutor(1) as pool:
        calls, seen = pool.submit(lambda: [os.statvfs(mount) for _ in range(200)]), set()
        while wait([calls], timeout=0.001).not_done:
            seen |= threads_of(mount)
    calls.result()
    return any(policy == os.SCHED_IDLE and len(cores) == 1 for policy, cores in seen | threads_of(mount))


@pytest.mark.parametrize("is_ordinary", [False, True])
def test_a_busy_caller_shares_its_core_and_no_thread_stays_behind(machine, disk, is_ordinary):
    disk.write(blob_table(SMALL))
    lancefs, cores = machine("tsan"), frozenset(os.sched_getaffinity(0))
    assert len(cores) > 1, "this test needs two cores"
    if is_ordinary:
        forbid_raising_priority(lancefs)
    mount = lancefs.mount(disk.uri())
    wait_until(lambda: shares_a_core(mount), "a thread has come to our core")
    assert files_under(mount / "latest/files") == SMALL  # which starts the thread that preloads
    sender = {(os.SCHED_IDLE, cores)} if is_ordinary or os.geteuid() else set()
    wait_until(lambda: threads_of(mount) - sender == {(os.SCHED_OTHER, cores)}, "all threads are as they were")
    apart = lancefs.mount(disk.uri(), "core_sharing=no")
    assert not any(shares_a_core(apart) for _ in range(10))


def test_replies_arrive_though_the_thread_that_sends_them_never_runs(lancefs, disk):
    disk.write(blob_table(SMALL))
    forbid_raising_priority(lancefs)
    mount = lancefs.mount(disk.uri())
    wait_until(lambda: shares_a_core(mount), "there is such a thread")
    threads = map(int, os.listdir(f"/proc/{mount.process.pid}/task"))
    (sender,) = [thread for thread in threads if os.sched_getscheduler(thread) == os.SCHED_IDLE]
    libc, seize, interrupt, detach, any_thread = ctypes.CDLL(None), 0x4206, 0x4207, 17, 0x40000000
    assert libc.ptrace(seize, sender, 0, 0) == libc.ptrace(interrupt, sender, 0, 0) == 0
    os.waitpid(sender, any_thread)
    try:
        reader = subprocess.run(["cat", *SMALL], cwd=mount / "latest/files", capture_output=True, check=True)
    finally:
        libc.ptrace(detach, sender, 0, 0)
    assert reader.stdout == b"".join(SMALL.values())
    assert files_under(mount / "latest/files") == SMALL, "and its late replies do no harm"


def test_many_readers_of_the_same_files_get_the_right_bytes(machine, disk):
    disk.write(blob_table(SMALL))
    mount = machine("tsan").mount(disk.uri(), "ro")
    with ThreadPoolExecutor(8) as pool:
        assert all(found == SMALL for found in pool.map(files_under, [mount / "latest/files"] * 8))


@pytest.mark.parametrize("options", [(), ("ro",)])
def test_a_whole_file_reads_right_however_its_opens_overlap(lancefs, disk, options):
    large = random.Random(0).randbytes(5 * MB)
    disk.write(blob_table({"large": large, "packed": large[: 3 * MB + 1]} | SMALL))
    mount = lancefs.mount(disk.uri(), *options)
    path = mount / "latest/files/large"
    with open(path, "rb") as first, open(path, "rb") as second:
        with mmap.mmap(second.fileno(), 0, prot=mmap.PROT_READ) as mapped:
            assert first.read() == mapped[:] == large
        assert files_under(mount / "latest/files") == {"large": large, "packed": large[: 3 * MB + 1]} | SMALL
    assert len(files_under(mount / "latest/.rowid/files")) == len(SMALL) + 2
    assert path.read_bytes() == large


@pytest.mark.skipif(os.geteuid() != 0 or KERNEL < (6, 9), reason="passthrough needs root and Linux 6.9")
@pytest.mark.parametrize("options", [(), ("ro",)])
def test_a_whole_file_is_passed_through(lancefs, disk, options):
    large = random.Random(0).randbytes(5 * MB)
    disk.write(blob_table({"large": large}))
    mount = lancefs.mount(disk.uri(), "log=debug", *options)
    path = mount / "latest/files/large"
    with open(path, "rb") as first, open(path, "rb") as second:
        assert first.read() == second.read() == large
    assert (requests(mount)["open"], requests(mount)["read"]) == (2, 0)


@pytest.mark.parametrize("size", [MB, 5 * MB])
def test_a_sidecar_that_is_cut_short_is_an_error_on_the_fast_paths_too(lancefs, disk, size):
    disk.write(blob_table({"file": bytes(size)}))
    (sidecar,) = Path(disk.uri()).glob("data/*/*.blob")
    os.truncate(sidecar, size // 2)
    mount = lancefs.mount(disk.uri())
    with raises_errno(errno.EIO):
        (mount / "latest/files/file").read_bytes()
    assert sidecar.name in mount.log()
