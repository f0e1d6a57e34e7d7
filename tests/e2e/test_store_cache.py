"""The block cache: what it costs in requests and bytes, and that it is never wrong."""

import errno
import random
import stat

import pytest
from store_client import (  # noqa: F401
    DATA,
    KB,
    MB,
    bucket_fixture,
    fails,
    open_store_fixture,
    slices,
    store_server_fixture,
)

PACK = random.Random(2).randbytes(33 * MB)
OTHER = DATA[::-1]


@pytest.fixture
def disk(tmp_path):
    return {"cache_dir": tmp_path / "cache", "cache_size": 100 * MB}


def cache_files(disk):
    return list(disk["cache_dir"].glob("blocks/*-*"))


def warm(bucket, key, **options):
    store = bucket.open(**options)
    store("prefetch", key=key, offset=0, length=-1)
    store.close()
    bucket.methods()


def test_opening_a_file_and_reading_its_tail_is_one_request(bucket):
    bucket.put("a.lance", DATA)
    store = bucket.open()
    assert store("stat", key="a.lance", immutable=True)["size"] == len(DATA)
    assert store.read("a.lance", len(DATA) - 64 * KB, 64 * KB) == DATA[-64 * KB :]
    assert bucket.methods() == ["GET"]
    store = bucket.open()
    assert store.read("a.lance", len(DATA) - 4 * KB, 4 * KB) == DATA[-4 * KB :]
    assert store("stat", key="a.lance", immutable=True)["size"] == len(DATA)
    assert bucket.methods() == ["GET"]


def test_the_size_of_a_blob_is_asked_once_and_fetches_no_bytes(bucket):
    bucket.put("a.blob", DATA)
    store = bucket.open()
    assert [store("stat", key="a.blob", immutable=True)["size"] for _ in range(2)] == [len(DATA)] * 2
    assert bucket.methods() == ["HEAD"]


def test_a_random_range_is_one_small_request(bucket):
    bucket.put("a", PACK)
    store = bucket.open()
    for offset in (20 * MB + 5, 3 * MB - 1, 30 * MB, 0):
        assert store.read("a", offset, 64 * KB) == store.read("a", offset, 64 * KB) == PACK[offset:][: 64 * KB]
        assert bucket.methods() == ["GET"]
    stats = store("stats")
    assert stats["bytes_read"] == bucket.proxy.bytes_sent <= 4 * 128 * KB
    assert (stats["cache_hits"], stats["cache_misses"]) == (4, 4)


@pytest.mark.parametrize("threads", [1, 4])
def test_reading_ahead_crosses_the_files_of_a_pack(bucket, threads):
    bucket.put("a", PACK)
    ranges = [(number * (16 * KB + 64), 16 * KB) for number in range(2000)]
    assert bucket.open().read_ranges("a", ranges, threads=threads) == slices(PACK, ranges)
    assert len(bucket.methods()) <= 16
    assert bucket.proxy.bytes_sent <= len(PACK)


def test_a_long_pass_fetches_each_byte_once_and_evicts_nothing_else(bucket):
    bucket.put("a", PACK)
    bucket.put("small", b"x")
    store = bucket.open(memory_budget=24 * MB)
    assert store.read("small", 0, 1) == b"x"
    assert store.read_ranges("a", [(at, 128 * KB) for at in range(0, len(PACK), 128 * KB)], threads=1) == PACK
    assert store.read("small", 0, 1) == b"x"
    assert bucket.proxy.bytes_sent == len(PACK) + 1


def test_near_ranges_are_merged_and_a_block_is_fetched_once(bucket):
    bucket.put("a", DATA)
    ranges = [(2 * MB, 10), (100, 0), (200 * KB, 70 * KB), (0, 10), (5, 10), (2 * MB + 100 * KB, 1)]
    assert bucket.open().read_ranges("a", ranges) == slices(DATA, ranges)
    assert bucket.methods() == ["GET"] * 2
    bucket.proxy.latency = 0.05
    assert bucket.open().read_ranges("a", [(7, 100)] * 16, threads=16) == DATA[7:107] * 16
    assert bucket.methods() == ["GET"]


@pytest.mark.parametrize("offset", [len(DATA) - 5, len(DATA), 4 * MB, 2**63 - 1, -1])
def test_a_range_past_the_end_fails(bucket, offset):
    bucket.put("a", DATA)
    store = bucket.open()
    for _ in ("size unknown", "size known"):
        with fails(errno.EIO, "root/a: the object ends before"):
            store.read("a", offset, 6)
    assert store.read("a", len(DATA) - 5, 5) == DATA[-5:]


def test_random_reads_with_tiny_caches_and_faults_in_two_processes(bucket, disk):
    bucket.put("a", DATA)
    chance = random.Random(3)
    for action in ("short_body", "reset"):
        bucket.proxy.inject(action, when=lambda _: chance.random() < 0.1, times=20)
    stores = [bucket.open(**disk | {"cache_size": MB}, memory_budget=MB) for _ in range(2)]
    generator = random.Random(4)
    for turn in range(24):
        ranges, offset = [], 0
        for _ in range(25):
            offset = generator.randrange(len(DATA)) if generator.random() < 0.2 else offset
            ranges.append((offset, min(generator.choice([1, 4 * KB, 64 * KB, 300 * KB]), len(DATA) - offset)))
            offset += ranges[-1][1]
        assert stores[turn % 2].read_ranges("a", ranges, threads=turn % 3 * 3) == slices(DATA, ranges)


def test_the_disk_cache_serves_the_next_process_after_one_check(bucket, disk):
    bucket.put("a", DATA)
    warm(bucket, "a", **disk)
    store = bucket.open(**disk)
    assert store.read("a", 0, len(DATA)) == DATA
    assert bucket.methods() == ["HEAD"]
    assert store("stats")["cache_misses"] == 0
    assert {stat.S_IMODE(path.stat().st_mode) for path in disk["cache_dir"].glob("**")} == {0o700}


@pytest.mark.parametrize("damage", ["flip", "truncate", "swap"])
def test_damage_on_disk_is_a_miss(bucket, disk, damage):
    bucket.put("a", DATA)
    warm(bucket, "a", **disk)
    path = min(cache_files(disk))
    content = bytearray(path.read_bytes())
    if damage == "flip":
        content[MB // 2] ^= 1
    elif damage == "truncate":
        del content[MB // 2 :]
    else:  # a sound block and its checksum, in the wrong place
        content[0:8], content[4 * KB : 68 * KB] = content[8:16], content[68 * KB : 132 * KB]
    path.write_bytes(content)
    assert bucket.open(**disk).read("a", 0, len(DATA)) == DATA
    assert bucket.methods() == ["HEAD", "GET"]


def test_the_disk_cache_stays_within_its_size(bucket, disk):
    disk["cache_size"] = 10 * MB * 4 // 3  # a quarter is for the indices of names
    bucket.put("a", PACK)
    stores = [bucket.open(**disk, memory_budget=4 * MB) for _ in range(2)]
    for number, store in enumerate(stores):
        store("prefetch", key="a", offset=number * 16 * MB, length=16 * MB)
    for store in stores:
        store.close()
    assert 4 * MB < sum(path.stat().st_blocks * 512 for path in cache_files(disk)) <= 10 * MB


def test_an_unusable_cache_directory_only_costs_misses(bucket, disk):
    bucket.put("a", DATA)
    disk["cache_dir"].write_text("in the way")
    assert bucket.open(**disk).read("a", 0, MB) == DATA[:MB]


def test_a_new_process_does_not_see_an_earlier_dataset(bucket, disk):
    bucket.put("a", DATA)
    warm(bucket, "a", **disk)
    bucket.put("a", OTHER)
    assert bucket.open(**disk).read("a", 0, len(DATA)) == OTHER


@pytest.mark.parametrize("look", ["list", "stat", "get"])
def test_a_running_process_notices_a_dataset_made_again(bucket, disk, look):
    for key, data in {"v/1": b"old", "a": DATA, "same": DATA}.items():
        bucket.put(key, data)
    store = bucket.open(**disk)
    assert (store.get("v/1"), store.read("a", 0, MB), store.read("same", 0, MB)) == (b"old", DATA[:MB], DATA[:MB])
    bucket.put("v/1", b"new")
    bucket.put("a", OTHER)
    store(look, key="v" if look == "list" else "v/1", file=store.file)
    assert store.read("a", 0, MB) == OTHER[:MB]
    bucket.methods()
    assert store.read("same", 0, MB) == DATA[:MB]
    assert bucket.methods() == ["HEAD"]


def test_two_versions_of_an_object_are_never_mixed(bucket):
    bucket.put("a", DATA)
    store = bucket.open()
    assert store.read("a", 0, 10) == DATA[:10]
    bucket.put("a", OTHER)
    for offset in (2 * MB, 2 * MB, 0):
        with fails(errno.EIO, "root/a.* was replaced"):
            store.read("a", offset, 10)
    store("stat", key="a", immutable=True)
    assert store.read("a", 0, len(DATA)) == OTHER


def test_our_own_writes_are_seen(bucket):
    store = bucket.open()
    for write, data in ((store.put, b"one"), (store.upload, b"two"), (store.put, b"six")):
        write("a", data)
        assert store.read("a", 0, 3) == data
    store("remove", key="a")
    with fails(errno.ENOENT):
        store.read("a", 0, 3)
