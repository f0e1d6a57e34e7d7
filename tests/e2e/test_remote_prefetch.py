"""What a mount fetches ahead of its readers."""

import json
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import blob_table, files_under, wait_until
from remote_mounts import MB, client_fixture, cost_of, disk_usage, photos, proxy_fixture, random_files  # noqa: F401


def test_a_shuffled_epoch_fills_the_cache_unless_told_not_to(client, proxy, s3_place):
    files, table = photos(400, 70_000)
    total = 400 * 70_000
    s3_place.write(table)
    names = random.Random(1).sample(list(files), len(files))

    def read(mount, names):
        assert all((mount / "latest/files" / name).read_bytes() == files[name] for name in names)

    lancefs = client()
    mount = lancefs.mount(s3_place.uri(), "refresh=3600")
    assert cost_of(proxy, lambda: read(mount, names[:8]))[1] < total / 10
    read(mount, names[8:60])
    wait_until(lambda: lancefs.json("stats", mount)["bytes_read"] > total, "the cache is filled")
    assert cost_of(proxy, lambda: read(mount, names[60:]))[0] == 0
    stats = lancefs.json("stats", mount)
    assert stats["requests"] < 120 and stats["bytes_read"] < total * 1.2
    assert total / 2 < stats["bytes_ahead_used"] <= stats["bytes_ahead"]
    with subprocess.Popen([lancefs.path, "stats", mount, "--watch", "--json"], stdout=subprocess.PIPE) as watcher:
        assert json.loads(watcher.stdout.readline()) == stats
        watcher.terminate()

    frugal = client()
    mount = frugal.mount(s3_place.uri(), "prefetch=no")
    read(mount, names[:50] + list(files)[:10])
    assert frugal.json("stats", mount)["bytes_ahead"] == 0


def test_mounts_that_run_the_same_epoch_share_its_fill(client, proxy, s3_place, tmp_path):
    files = random_files(1000, 30_000)
    s3_place.write(blob_table(files))
    names = random.Random(1).sample(list(files), 70)
    mounts = [client().mount(s3_place.uri(), f"cache_dir={tmp_path}/cache", "refresh=3600") for _ in range(2)]
    proxy.latency, proxy.bytes_sent = 0.01, 0
    for name in names:
        assert all((mount / "latest/files" / name).read_bytes() == files[name] for mount in mounts)
    wait_until(lambda: disk_usage(tmp_path / "cache") > 1000 * 30_000, "the cache is filled")
    for mount in mounts:
        mount.unmount()
    assert proxy.bytes_sent < 1000 * 30_000 * 1.4


def test_mounts_that_read_in_step_share_each_block(client, proxy, s3_place, tmp_path):
    files = random_files(100, 100_000) | {"large": os.urandom(10 * MB)}
    s3_place.write(blob_table(files))
    proxy.latency = 0.02

    def bytes_for_two(cache):
        mounts = [client("release").mount(s3_place.uri(), f"cache_dir={cache}", "refresh=3600") for _ in range(2)]
        proxy.bytes_sent = 0
        with ThreadPoolExecutor() as pool:
            assert all(pool.map(lambda mount: files_under(mount / "latest/files") == files, mounts))
        for mount in mounts:
            mount.unmount()
        return proxy.bytes_sent

    # A mount waits only briefly for the other's block, which on a busy machine may come too late.
    total = sum(map(len, files.values()))
    assert any(bytes_for_two(tmp_path / f"cache{attempt}") < 1.4 * total for attempt in range(6))


def test_a_read_does_not_wait_for_a_fill(client, proxy, s3_place):
    def is_long(request):
        first, _, last = request.headers.get("Range", "bytes=0-0").removeprefix("bytes=").partition("-")
        return first and int(last) - int(first) > MB

    files = random_files(1000, 25_000)
    s3_place.write(blob_table(files))
    directory = client(LANCEFS_HTTP_STALL="1000").mount(s3_place.uri(), "refresh=3600") / "latest/files"
    os.listdir(directory)
    stall = proxy.inject("stall", when=is_long, times=1000)
    for name in random.Random(1).sample(list(files)[500:], 40):
        assert (directory / name).read_bytes() == files[name]
    wait_until(lambda: stall.hits, "the fill has begun")
    assert (directory / "00100.bin").read_bytes() == files["00100.bin"]


def test_a_reader_is_followed_in_the_order_of_the_listing(client, proxy, s3_place):
    files, table = photos(400, 70_000)
    s3_place.write(table)
    lancefs = client()
    mount = lancefs.mount(s3_place.uri(), "refresh=3600", "name={label}/{path}")
    directory = mount / "latest/files/c3"
    names = os.listdir(directory)
    assert all((directory / name).read_bytes() == files[name] for name in names[:10])
    wait_until(lambda: lancefs.json("stats", mount)["bytes_ahead"] > 20 * 70_000, "the next files are fetched")
    assert all((directory / name).read_bytes() == files[name] for name in names[10:])
    stats = lancefs.json("stats", mount)
    assert stats["bytes_ahead_used"] == stats["bytes_ahead"] and stats["bytes_read"] < 400 * 70_000 / 4


def test_a_walk_class_by_class_is_filled_from_its_second_class(client, proxy, s3_place):
    files, table = photos(600, 100_000)
    s3_place.write(table)
    mount = client("release").mount(s3_place.uri(), "ro", "refresh=3600", "name={label}/{path}")
    proxy.latency, shown = 0.01, {}
    requests, fetched = cost_of(proxy, lambda: shown.update(files_under(mount / "latest/files")))
    assert {path[3:]: data for path, data in shown.items()} == files
    assert requests < 600 / 2 and fetched < 1.25 * 600 * 100_000


def test_a_shuffle_of_a_table_four_times_the_cache_is_fetched_in_blocks(client, proxy, s3_place):
    count, size = 4096, 32_000
    files, table = photos(count, size)
    s3_place.write(table)
    mount = client("release").mount(
        s3_place.uri(), "ro", "refresh=3600", f"cache_size={count * size // 4}", "memory=32M"
    )
    directory = mount / "latest/.shuffle/7/files"

    def epoch():
        for name in sorted(os.listdir(directory)):
            assert (directory / name).read_bytes() == files[name.partition("_")[2]]

    proxy.latency = 0.01
    requests, fetched = cost_of(proxy, epoch)
    assert requests < count / 7 and fetched < 1.3 * count * size, (requests, fetched / count / size)
