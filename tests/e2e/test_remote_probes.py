"""Listing a remote table, or reading a little of it, fetches little."""

import os
import random

import lance
import pyarrow as pa
import pytest
from harness import blob_table, files_under
from remote_mounts import MB, binary_table, client_fixture, cost_of, photos, proxy_fixture, random_files, sizes_in  # noqa: F401

WORDS = [f"w{number}x{number * 7919 % 1000}" for number in range(500)]


def prose(generator, size):
    return " ".join(generator.choices(WORDS, k=size // 4))[:size]


def in_pages(table, rows):
    """As a stream gives it. Lance ends a page after the batch that brings it to 8 MB."""
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(rows))


@pytest.mark.parametrize("view", ["latest", "staging"])
def test_names_and_sizes_of_plain_binary_fetch_no_payload(client, proxy, s3_place, view):
    files, table = photos(300, 100_000)
    total = 300 * 100_000
    s3_place.write(table)
    lancefs = client()
    mount = lancefs.mount(s3_place.uri(), "refresh=3600")
    directory = mount / view / "files"
    requests, fetched = cost_of(proxy, lambda: os.listdir(directory))
    assert requests <= 3 and fetched < total / 50
    assert cost_of(proxy, lambda: (directory / "00150.bin").read_bytes())[0] == 1
    assert cost_of(proxy, lambda: sizes_in(directory))[1] < total / 10
    assert sizes_in(directory) == dict.fromkeys(files, 100_000)
    mount.unmount()
    directory = lancefs.mount(s3_place.uri(), "refresh=3600") / view / "files"
    assert cost_of(proxy, lambda: sizes_in(directory))[0] <= 3
    assert sizes_in(directory) == dict.fromkeys(files, 100_000)


def test_names_of_text_fetch_no_text(client, proxy, s3_place):
    texts = [None if row == 7 else data.hex() for row, data in enumerate(random_files(1000, 4000).values())]
    s3_place.write(pa.table({"id": range(1000), "text": texts}))
    directory = client().mount(s3_place.uri()) / "latest/text"
    assert cost_of(proxy, lambda: os.listdir(directory))[1] < 1000 * 4000 / 10
    assert files_under(directory) == {f"{row}.txt": text.encode() for row, text in enumerate(texts) if text}


def test_a_probe_of_a_large_file_fetches_little_more_than_it_reads(client, proxy, s3_place):
    files = random_files(1, 12 * MB) | {"a": os.urandom(3 * MB), "b": os.urandom(3 * MB), "c": os.urandom(3 * MB)}
    s3_place.write(blob_table(files))
    mount = client().mount(s3_place.uri())
    directory = mount / "latest/files"
    proxy.bytes_sent = 0
    with open(directory / "00000.bin", "rb", buffering=0) as video:
        video.seek(MB)
        assert b"".join(video.read(MB // 16) for _ in range(32)) == files["00000.bin"][MB : 3 * MB]
    assert (directory / "b").read_bytes() == files["b"]
    mount.unmount()
    assert proxy.bytes_sent < (2 * 2 + 3 + 1.5) * MB


def small_values(kind, count):
    """A table, and the bytes of each row's file."""
    files = random_files(count, 2000)
    if kind == "text":
        generator = random.Random(1)
        files = {name: prose(generator, 4000).encode() for name in files}
    values = list(files.values())
    column = {
        "blob": lambda: lance.blob_array(values),
        "struct": lambda: pa.array([{"bytes": data, "path": name} for name, data in files.items()]),
        "text": lambda: pa.array(values, pa.string()),
        "list": lambda: pa.array([[data[:900], data[900:]] for data in values]),
    }.get(kind, lambda: pa.array(values))()
    return pa.table({"path": list(files), "files": column}), values


@pytest.mark.parametrize(
    ("kind", "version"),
    [("binary", "2.0"), ("struct", "2.1"), ("blob", "2.2"), ("text", "2.2"), ("list", "2.2")],
)
def test_small_values_are_fetched_singly_at_random_and_together_in_order(client, proxy, s3_place, kind, version):
    table, values = small_values(kind, 6000)
    (stored,) = s3_place.write(table, data_storage_version=version).get_fragments()[0].data_files()
    directory = client().mount(s3_place.uri(), "ro", "refresh=3600") / "latest/files"
    paths = []

    def read(rows):
        for row in rows:
            parts = sorted(paths[row].iterdir()) if kind == "list" else [paths[row]]
            assert b"".join(part.read_bytes() for part in parts) == values[row]

    _, listed = cost_of(proxy, lambda: paths.extend(sorted(directory.iterdir())))
    requests, fetched = cost_of(proxy, lambda: read(random.Random(1).sample(range(6000), 60)))
    assert requests <= 60 + 4 and listed + fetched < stored.file_size_bytes / 10
    assert cost_of(proxy, lambda: read(range(1000, 1500)))[0] <= 15


def test_a_table_of_many_pages_costs_no_round_trip_for_each(client, proxy, s3_place):
    files = random_files(320, 200_000)
    for version in "2.0", "2.1":
        s3_place.write(in_pages(binary_table(files), 42), f"{version}.lance", data_storage_version=version)
        directory = client().mount(s3_place.uri(f"{version}.lance"), "refresh=3600") / "latest/files"
        directory.stat()
        proxy.latency, proxy.rounds = 0.05, 0
        assert (directory / "00200.bin").read_bytes() == files["00200.bin"]
        assert proxy.rounds <= 4  # of 8 pages
        proxy.latency = 0


def test_a_file_takes_one_request_however_it_is_read(client, proxy, s3_place):
    files = random_files(12, 900_000)
    s3_place.write(blob_table(files))
    directory = client().mount(s3_place.uri(), "refresh=3600") / "latest/files"
    assert sizes_in(directory) == dict.fromkeys(files, 900_000)
    with open(directory / "00005.bin", "rb", buffering=0) as file:
        parts = []
        assert cost_of(proxy, lambda: parts.extend(iter(lambda: file.read(30_000), b"")))[0] == 1
    assert b"".join(parts) == files["00005.bin"]


def test_sizes_of_text_that_must_be_decoded_share_requests(client, proxy, s3_place):
    table, values = small_values("text", 3000)
    s3_place.write(table)
    directory = client().mount(s3_place.uri(), "ro", "refresh=3600") / "latest/files"
    assert cost_of(proxy, lambda: sizes_in(directory))[0] < 25
    assert list(sizes_in(directory).values()) == list(map(len, values))


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_long_text_reads_as_stored_in_every_encoding(client, proxy, s3_place, version):
    generator = random.Random(1)
    sizes = [None, 0, 1, *(generator.randrange(1000, 5000) for _ in range(40))]
    texts = [size and prose(generator, size) + "é" if size else None if size is None else "" for size in sizes]
    columns = {scheme: texts for scheme in ("fsst", "zstd", "none")}
    columns |= {"large": [text and text * 30 for text in texts], "same": [texts[5]] * len(texts)}
    schemes = {name: {"lance-encoding:compression": name} for name in ("zstd", "none")}
    schema = pa.schema([pa.field(name, pa.string(), metadata=schemes.get(name)) for name in columns])
    table = pa.table(columns, schema).append_column(
        "files", pa.array([text and text.encode() for text in texts], pa.binary())
    )
    s3_place.write(table.append_column("id", pa.array(range(len(texts)))), data_storage_version=version)
    mount = client().mount(s3_place.uri(), "refresh=3600", "name={id}")
    for name, values in (columns | {"files": texts}).items():
        shown = files_under(mount / "latest/.columns" / name)
        expected = {row: text.encode() for row, text in enumerate(values) if text is not None}
        assert {int(path.partition(".")[0]): data for path, data in shown.items()} == expected, name


def test_names_may_be_long_text(client, s3_place):
    stems = ["/".join(data.hex() for data in random_files(4, 100, seed).values()) for seed in range(20)]
    s3_place.write(binary_table({f"{stem}.bin": stem.encode() for stem in stems}))
    mount = client().mount(s3_place.uri())
    assert files_under(mount / "latest/.columns/files") == {f"{stem}.bin": stem.encode() for stem in stems}


def test_long_text_can_be_edited_across_a_restart(client, s3_place):
    generator = random.Random(1)
    texts = [prose(generator, 3000) for _ in range(30)]
    s3_place.write(pa.table({"id": range(30), "text": texts}))
    lancefs = client()
    mount = lancefs.mount(s3_place.uri())
    os.truncate(mount / "staging/.columns/text/3.txt", 100)
    with open(mount / "staging/.columns/text/4.txt", "a") as file:
        file.write("more")
    os.utime(mount / "staging/.columns/text/5.txt", (1, 1))
    mount.unmount()
    lancefs.mount(s3_place.uri()).commit()
    texts[3:5] = texts[3][:100], texts[4] + "more"
    assert s3_place.open().to_table().sort_by("id")["text"].to_pylist() == texts
