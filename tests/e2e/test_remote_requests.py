"""What a mount on S3 costs in requests, and its cache."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from harness import blob_table, files_under, wait_until
from remote_mounts import (  # noqa: F401
    MB,
    binary_table,
    bucket_of,
    client_fixture,
    disk_usage,
    empty_bucket,
    proxy_fixture,
    random_files,
    sizes_in,
)

ZSTD = {"lance-encoding:compression": "zstd"}


def payload_requests(proxy):
    return [request for request in proxy.take_requests() if request.method == "GET" and request.path.endswith(".blob")]


@pytest.mark.parametrize("options", [[], ["ro"]])
def test_small_files_are_listed_and_read_in_few_requests(client, proxy, s3_place, options):
    files = random_files(2000, 16384)
    s3_place.write(blob_table(files))
    lancefs = client("release")
    mount = lancefs.mount(s3_place.uri(), "refresh=3600", *options)
    before = len(proxy.take_requests())
    assert sizes_in(mount / "latest/files") == dict.fromkeys(files, 16384)
    listing = len(proxy.take_requests())
    assert listing <= 6
    for name, data in files.items():
        assert (mount / "latest/files" / name).read_bytes() == data
    reading = len(proxy.take_requests())
    assert reading <= 30
    stats = lancefs.json("stats", mount / "latest/files")
    assert stats["requests"] == before + listing + reading
    assert 2000 * 16384 < stats["bytes_read"] < 2000 * 16384 + MB and stats["hit_rate"] > 0.5
    assert f"Requests  {stats['requests']} (0 retried)" in lancefs.run("stats", mount).stdout


def test_a_range_of_a_large_blob_costs_little(client, proxy, s3_place):
    data = random.Random(1).randbytes(40 * MB)
    s3_place.write(blob_table({"video": data}))
    mount = client().mount(s3_place.uri(), "refresh=3600")
    for offset, most in [(20 * MB + 12345, 5), (30 * MB + 54321, 1), (5 * MB, 1)]:
        proxy.take_requests()
        proxy.bytes_sent = 0
        with open(mount / "latest/files/video", "rb", buffering=0) as video:
            assert os.pread(video.fileno(), 65536, offset) == data[offset : offset + 65536]
        assert len(proxy.requests) <= most and proxy.bytes_sent < MB
    proxy.take_requests()
    assert (mount / "latest/files/video").read_bytes() == data
    assert len(proxy.requests) <= 30 and proxy.bytes_sent < 42 * MB


@pytest.mark.parametrize(("kind", "rows_in_fragment"), [("blob", 5), ("binary", 5), ("zstd", 5), ("zstd", 1000)])
def test_a_long_listing_waits_for_no_file_or_fragment_in_turn(client, proxy, s3_place, kind, rows_in_fragment):
    files = random_files(200, 60_000)
    table = blob_table(files) if kind == "blob" else binary_table(files, ZSTD if kind == "zstd" else None)
    s3_place.write(table, max_rows_per_file=rows_in_fragment).delete("path LIKE '%0.bin' OR path LIKE '%5.bin'")
    kept = [name for name in files if int(name[:5]) % 5]
    for view in "latest", "staging":
        mount = client("release").mount(s3_place.uri(), "refresh=3600")
        proxy.latency, proxy.rounds = 0.05, 0
        assert sizes_in(mount / view / "files") == dict.fromkeys(kept, 60_000)
        assert proxy.rounds < 30  # of at least 80 requests, where there are 40 fragments


def test_versions_are_listed_with_their_times_in_one_request(client, proxy, s3_place):
    for _ in range(5):
        s3_place.write(blob_table({"a": b"1"}), mode="overwrite")
    mount = client().mount(s3_place.uri(), "refresh=3600")
    proxy.take_requests()
    assert sorted(sizes_in(mount / "versions")) == list("12345")
    assert len(proxy.requests) == 1


def test_a_database_is_listed_without_waiting_for_each_table(client, proxy, s3, s3_place, disk):
    names = [f"t{number:02}" for number in range(40)]
    disk.write(blob_table({"a": b"x"}))
    for key, data in files_under(disk.uri()).items():
        for name in names if key.endswith(".manifest") else ["t07"]:
            s3.client.put_object(Bucket=bucket_of(s3_place), Key=f"tables/{name}.lance/{key}", Body=data)
    mount = client().mount(s3_place.root, "refresh=3600")
    proxy.latency, proxy.rounds = 0.05, 0
    assert sorted(sizes_in(mount)) == names
    assert proxy.rounds < 20
    assert files_under(mount / "t07/latest/files") == {"a": b"x"}


def test_prefetch_warms_the_cache_for_this_mount_and_the_next(client, proxy, s3_place):
    wanted = {f"a/{name}": data for name, data in random_files(40, 100_000).items()} | {"a/big": os.urandom(9 * MB)}
    s3_place.write(blob_table(wanted | {"b/other": os.urandom(5 * MB)}))
    s3_place.write(binary_table(small := random_files(300, 100)), "small.lance")
    lancefs = client()
    mount = lancefs.mount(s3_place.root)
    report = lancefs.json(
        "prefetch", mount / "data/latest/files/a", mount / "data/staging/files/a/big", mount / "small"
    )
    assert report["files"] == 41 + 1 + 300 and 40 * 100_000 + 9 * MB <= report["bytes"] < 14 * MB
    assert len(payload_requests(proxy)) <= 8
    assert files_under(mount / "data/latest/files").keys() == {*wanted, "b/other"}
    assert len({request.path for request in payload_requests(proxy)}) == 1
    mount.unmount()
    mount = lancefs.mount(s3_place.root)
    assert files_under(mount / "data/latest/files/a") == {name[2:]: data for name, data in wanted.items()}
    assert files_under(mount / "small/latest/files") == small
    assert not payload_requests(proxy)


def test_prefetch_takes_text_and_vectors_too(client, proxy, s3_place):
    data = random_files(200, 8000).values()
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(list(b"".join(data)), pa.uint8()), 8000)
    s3_place.write(pa.table({"id": range(200), "text": [(5 * value).hex() for value in data], "vector": vectors}))
    lancefs = client()
    mount = lancefs.mount(s3_place.uri())
    columns = [mount / "latest/.columns" / name for name in ("text", "vector")]
    assert lancefs.json("prefetch", *columns)["files"] == 400
    mount.unmount()
    mount = lancefs.mount(s3_place.uri())
    proxy.bytes_sent = 0
    assert [len(files_under(mount / "latest/.columns" / name)) for name in ("text", "vector")] == [200, 200]
    assert proxy.bytes_sent < 10_000


def test_prefetch_says_what_it_cannot_do(client, proxy, s3_place, tmp_path):
    s3_place.write(blob_table(random_files(2, MB)))
    lancefs = client()
    mount = lancefs.mount(s3_place.uri(), "cache_size=1M", "subdir=latest/files")
    assert "larger -o cache_size=" in lancefs.run("prefetch", mount, status=1).stderr
    assert not payload_requests(proxy)
    assert "No such file" in lancefs.run("prefetch", mount / "absent", status=1).stderr
    for command in "prefetch", "stats":
        assert "is not in a lancefs mount" in lancefs.run(command, tmp_path, status=1).stderr


def test_mounts_share_one_cache_and_keep_it_within_its_size(client, proxy, s3_place, tmp_path):
    files = random_files(12, MB)
    s3_place.write(blob_table(files))
    for size, limit in [("4M", 4 * MB), ("64M", 64 * MB)]:
        cache = tmp_path / f"cache{size}"
        options = [f"cache_dir={cache}", f"cache_size={size}"]
        mounts = [client().mount(s3_place.uri(), *options) for _ in range(3)]
        with ThreadPoolExecutor() as pool:
            assert all(pool.map(lambda mount: files_under(mount / "latest/files") == files, mounts))
        for mount in mounts:
            mount.unmount()
        assert 0 < disk_usage(cache / "blocks") <= limit * 3 // 4 + 4096 and disk_usage(cache) <= limit
        proxy.take_requests()
        assert files_under(client().mount(s3_place.uri(), *options) / "latest/files") == files
        assert bool(payload_requests(proxy)) == (limit < 12 * MB)


@pytest.mark.parametrize("refresh", ["0", "0.2"])
def test_a_dataset_that_is_deleted_and_made_again_is_never_stale(client, s3, s3_place, refresh):
    def remake(seed):
        empty_bucket(s3, s3_place)
        s3_place.write(blob_table(files := random_files(2, 100_000, seed) | {f"only{seed}": b"x"}))
        return files

    def shows(mount, files):
        for view in "latest", "versions/1", "staging":
            if refresh != "0":
                wait_until(lambda view=view: (mount / view / "files" / max(files)).exists(), "it is noticed", 10)
            assert files_under(mount / view / "files") == files

    lancefs, files = client(), remake(1)
    mount = lancefs.mount(s3_place.uri(), f"refresh={refresh}")
    shows(mount, files)
    shows(mount, remake(2))
    mount.unmount()
    files = remake(3)
    shows(lancefs.mount(s3_place.uri(), f"refresh={refresh}"), files)
