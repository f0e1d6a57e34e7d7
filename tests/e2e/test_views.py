"""Views of a snapshot: which rows they have, and under which names."""

import base64
import errno
import json
import os
import random
import subprocess
from collections import Counter

import lance
import numpy as np
import pyarrow as pa
import pytest
from harness import Program, files_under, raises_errno

ROWS = 300
LABELS = ["cat", "dog", None, "a/b", "_none", "", "..", "50%"]
SHOWN_LABELS = ["cat", "dog", "_none", "a%2Fb", "%5Fnone", "_empty", "%2E.", "50%25"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Every tenth row is deleted, one has no file, and two share a name."""
    home = tmp_path_factory.mktemp("views")
    names = [f"d{i % 3}/{i:03}.jpg" for i in range(ROWS)]
    names[8] = names[2]
    table = pa.table(
        {
            "n": range(ROWS),
            "path": names,
            "image": pa.array([None if i == 5 else b"image %d" % i for i in range(ROWS)], pa.binary()),
            "label": [LABELS[i % len(LABELS)] for i in range(ROWS)],
            "score": [None if i % 7 == 0 else (i * 37 % 50) / 50 for i in range(ROWS)],
            "tags": [[["x"], ["x", "y", "x"], [], None][i % 4] for i in range(ROWS)],
            "vector": pa.FixedSizeListArray.from_arrays(np.random.default_rng(1).random(ROWS * 19, np.float32), 19),
        }
    )
    dataset = lance.write_dataset(table, home / "photos.lance", max_rows_per_file=110)
    dataset.delete("n % 10 = 9")
    program = Program(home / "home", "asan")
    try:
        yield dataset, program.mount(dataset.uri)
    finally:
        program.close()


def rows_of(view):
    return [json.loads(line) for line in (view / ".rows.jsonl").read_text().splitlines()]


def numbers_of(view):
    return [row["n"] for row in rows_of(view)]


def numbers_in(directory):
    """By the files' contents, in the order of their names."""
    return [int(data.split()[1]) for _, data in sorted(files_under(directory).items())]


def lance_numbers(dataset, **keywords):
    return dataset.to_table(["n"], **keywords)["n"].to_pylist()


def test_a_filter_shows_its_rows_under_the_names_of_the_whole_table(photos):
    dataset, mount = photos
    whole = files_under(mount / "latest/image")
    for text in ["score < 0.2 AND label = 'cat'", "path LIKE 'd2/%'", "n = 8", "label LIKE '%ca%'", "n < 0"]:
        wanted = lance_numbers(dataset, filter=text)
        encoded = base64.urlsafe_b64encode(text.encode()).decode()
        for path in [f".where/{text.replace('/', '%2F')}", f".where64/{encoded}", f".where64/{encoded.rstrip('=')}"]:
            view = mount / "latest" / path
            assert sorted(os.listdir(view)) == ["image", "schema.json", "version.json"]
            assert files_under(view / "image") == {k: v for k, v in whole.items() if int(v.split()[1]) in wanted}
            assert numbers_of(view) == wanted
            assert json.loads((view / "version.json").read_text())["rows"] == len(wanted)
    view = mount / "latest/.where/n = 8"
    assert list(files_under(view / "image")) == ["d2/002~8.jpg"]
    assert os.listdir(view / ".rowid/image") == ["8"]
    assert os.getxattr(view / "image/d2/002~8.jpg", "user.label") == b"cat"
    assert files_under(view / ".columns/label") == {"d2/002~8.txt": b"cat"}
    for absent in ["image/d2/002.jpg", "image/d0", ".rowid/image/2", ".columns/label/d1/001.txt"]:
        assert (mount / "latest" / absent).exists()
        assert not (view / absent).exists()


@pytest.mark.parametrize("top", ["latest", "staging"])
def test_a_filter_or_a_list_of_rows_may_be_longer_than_a_name(photos, top):
    _, mount = photos
    assert os.listdir(mount / top / ".where" / "n = 1".ljust(1024) / "image/d1") == ["001.jpg"]
    assert os.listdir(mount / top / ".rows" / ",".join("1" * 512) / "image") == ["0_001.jpg"]
    with raises_errno(errno.ENAMETOOLONG):
        os.listdir(mount / top / ".where" / "n = 1".ljust(1025))


def test_an_order_shows_in_names_listings_and_rows(photos):
    dataset, mount = photos
    view = mount / "latest/.rows/17,4,9,5,17,3"
    assert os.listdir(view / "image") == ["0_017.jpg", "1_004.jpg", "3_003.jpg"]
    assert [row["_name"] for row in rows_of(view)] == ["0_017.jpg", "1_004.jpg", "2_005.jpg", "3_003.jpg"]
    assert os.listdir(view / ".rowid/image") == ["17", "4", "3"]
    assert os.listdir(view / ".where/n < 10/image") == ["0_004.jpg", "2_003.jpg"]
    lines = (view / ".samples/metadata.jsonl").read_text().splitlines()
    assert [json.loads(line)["file_name"] for line in lines] == ["0_017.jpg", "1_004.jpg", None, "3_003.jpg"]

    stored = dataset.to_table(["n", "score"]).to_pylist()
    for spelling, sign in [("score", 1), ("-score", -1)]:
        wanted = [row["n"] for row in sorted(stored, key=lambda r: (r["score"] is None, sign * (r["score"] or 0)))]
        view = mount / "latest/.sort" / spelling
        assert numbers_of(view) == wanted
        assert numbers_in(view / "image") == [n for n in wanted if n != 5]
        assert os.listdir(view / "image") == sorted(os.listdir(view / "image"))
        assert numbers_of(view / ".first/7") == wanted[:7]


def test_shards_part_the_rows_evenly(photos):
    _, mount = photos
    for above in [mount / "latest", mount / "latest/.shuffle/3", mount / "latest/.first/5"]:
        parts = [numbers_of(above / f".shard/{i}-of-7") for i in range(7)]
        assert [n for part in parts for n in part] == numbers_of(above)
        assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_by_makes_a_value_the_first_directory(photos):
    _, mount = photos
    whole = files_under(mount / "latest/image")
    numbers = {name: int(data.split()[1]) for name, data in whole.items()}
    by_label = {f"{SHOWN_LABELS[numbers[name] % len(LABELS)]}/{name}": data for name, data in whole.items()}
    assert files_under(mount / "latest/.by/label/image") == by_label
    groups = [["x"], ["x", "y"], ["_none"], ["_none"]]
    by_tag = {f"{tag}/{name}": data for name, data in whole.items() for tag in groups[numbers[name] % 4]}
    assert files_under(mount / "latest/.by/tags/image") == by_tag
    assert sorted(files_under(mount / "latest/.rows/1,0/.by/tags/.by/label/image")) == [
        "cat/x/1_000.jpg",
        "dog/x/0_001.jpg",
        "dog/y/0_001.jpg",
    ]
    assert sorted(os.listdir(mount / "latest/.first/1/.by/label/.samples/cat/d0")) == [
        "000.jpg",
        "000.json",
        "metadata.jsonl",
    ]


def test_near_is_exact_without_an_index(photos):
    dataset, mount = photos
    query = dataset.take([17])["vector"][0].as_py()
    nearest = dataset.to_table(["n", "_distance"], nearest={"column": "vector", "q": query, "k": 100})
    for row in ["18", "d0/018.jpg", "d0%2F018.jpg"]:
        found = rows_of(mount / "latest/.near/vector" / row)
        assert [row["n"] for row in found] == nearest["n"].to_pylist()
        assert [row["_distance"] for row in found] == pytest.approx(nearest["_distance"].to_pylist(), abs=1e-5)
    assert os.listdir(mount / "latest/.near/vector/18/.first/1/image") == ["0_018.jpg"]
    assert len(rows_of(mount / "latest/.near/vector/18/.first/150")) == 150
    narrowed = lance_numbers(
        dataset, filter="label = 'dog'", prefilter=True, nearest={"column": "vector", "q": query, "k": 5}
    )
    assert numbers_of(mount / "latest/.where/label = 'dog'/.near/vector/18/.first/5") == narrowed


@pytest.mark.parametrize(
    ("kind", "metric"), [("IVF_PQ", "l2"), ("IVF_FLAT", "cosine"), ("IVF_HNSW_SQ", "dot"), ("IVF_FLAT", "hamming")]
)
def test_near_uses_the_metric_of_an_index_and_sees_later_changes(disk, lancefs, kind, metric):
    rng = np.random.default_rng(2)

    def table(first, count):
        items = (
            rng.integers(0, 256, count * 16, np.uint8) if metric == "hamming" else rng.random(count * 16, np.float32)
        )
        return pa.table({"n": range(first, first + count), "vector": pa.FixedSizeListArray.from_arrays(items, 16)})

    dataset = disk.write(table(0, 600), max_rows_per_file=400)
    dataset.create_index("vector", kind, metric=metric, num_partitions=3, num_sub_vectors=2, max_iters=2)
    dataset.delete("n % 3 = 1")
    dataset = disk.write(table(600, 200), mode="append")
    query = np.array(dataset.take([0])["vector"][0].as_py())
    wanted = dataset.to_table(
        ["n", "_distance"], nearest={"column": "vector", "q": query, "k": 30, "metric": metric, "use_index": False}
    )
    found = rows_of(lancefs.mount(dataset.uri) / "latest/.near/vector/0/.first/30")
    assert [row["_distance"] for row in found] == pytest.approx(wanted["_distance"].to_pylist(), abs=1e-4)
    assert metric == "hamming" or [row["n"] for row in found] == wanted["n"].to_pylist()
    assert any(row["n"] >= 600 for row in found)


def test_mistakes_are_explained_and_probes_are_not(photos):
    _, mount = photos
    for path, words in [
        (".where/lable = 'cat'", "lable"),
        (".where/n <", "character"),
        (".where/n = 'x'", "'x'"),
        (".where64/!!", "base64url"),
        (".rows/1;2", "no row id"),
        (".sort/vector", "vector"),
        (".by/nothing", "no column nothing"),
        (".near/score", "score"),
        (".shard/4-of-4", "0-of-4"),
        (".first/-1", "number of rows"),
        (".shuffle/abc", "seed"),
    ]:
        with raises_errno(errno.EINVAL):
            os.listdir(mount / "latest" / path)
        assert words in (mount / "status").read_text(), path
    before = (mount / "status").read_text()
    for path in [".where/.git", ".where/HEAD", ".by/.DS_Store", ".shard/.hidden", ".near/vector/.git"]:
        with raises_errno(errno.ENOENT):
            os.stat(mount / "latest" / path)
    assert (mount / "status").read_text() == before
    with raises_errno(errno.ENOENT):
        os.listdir(mount / "latest/.near/vector/9")


def test_views_are_unlisted_and_say_which_columns_they_take(photos):
    _, mount = photos
    assert sorted(os.listdir(mount / "latest")) == ["image", "schema.json", "version.json"]
    assert os.listdir(mount / "latest/.near") == ["vector"]
    assert os.listdir(mount / "latest/.sort") == ["n", "path", "label", "score"]
    assert os.listdir(mount / "latest/.by") == ["n", "path", "label", "score", "tags"]
    help_text = mount.program.run("help", "views").stdout
    for name in [".where", ".where64", ".rows", ".shuffle", ".first", ".shard"]:
        assert os.listdir(mount / "latest" / name) == []
        assert f"{name}/" in help_text
    views = ["", ".first/200", ".first/201", ".by/label"]
    nodes = [path.stat().st_ino for view in views for path in (mount / "latest" / view / "image").rglob("*")]
    assert len(set(nodes)) == len(nodes) > 800


def test_a_small_view_of_a_large_table_has_the_same_names(disk, lancefs):
    rng = random.Random(4)
    pieces = ["a", "b", "a.jpg", "a.png", "a~7", "a~7.jpg", "b.x.jpg"]

    def name(i):
        return "/".join(rng.choices(pieces, k=rng.randint(1, 3))) if i % 25 == 7 else f"plain/{i}.jpg"

    count = 5000
    images = pa.array([b"image %d" % i for i in range(count)], pa.binary())
    table = pa.table(
        {"n": range(count), "path": [name(i) for i in range(count)], "image": images, "text": ["t"] * count}
    )
    mount = lancefs.mount(disk.write(table, max_rows_per_file=2000).uri)
    whole = {row["n"]: row["_name"] for row in rows_of(mount / "latest")}
    texts = {
        int(os.getxattr(path, "user.n")): str(path.relative_to(mount / "latest/.columns/text"))
        for top in (mount / "latest/.columns/text").iterdir()
        if top.name != "plain"
        for path in [top, *top.rglob("*")]
        if path.is_file()
    }
    for remainder in [7, 32, 57]:
        view = mount / f"latest/.where/n % 75 = {remainder}"
        chosen = range(remainder, count, 75)
        assert files_under(view / "image") == {whole[n]: b"image %d" % n for n in chosen}
        assert set(files_under(view / ".columns/text")) == {texts[n] for n in chosen}


@pytest.mark.parametrize("rule", ["path", "id"])
def test_a_small_view_finds_the_rows_that_clash_with_its_own(disk, lancefs, rule):
    spellings = {
        "path": ["d/7.jpg", "/d/7.jpg", "s3://d/7.jpg", "d//7.jpg", "d/7.jpg/x", None, "", "5", "d/7~0.jpg", "d/7.jpg"],
        "id": [7, 7, -3, -3, None, 4, 2**40, 2**40, 9000, 0],
    }[rule]
    others = [f"plain/{n}.jpg" if rule == "path" else n + 8000 for n in range(5000)]
    table = pa.table({rule: spellings + others, "n": range(5010), "image": [b"%d" % n for n in range(5010)]})
    mount = lancefs.mount(disk.write(table).uri, f"name={rule}")
    whole = [row["_name"] for row in rows_of(mount / "latest")]
    for n in [*range(10), 1010]:
        assert files_under(mount / f"latest/.where/n = {n}/image") == {whole[n]: b"%d" % n}


def test_lists_of_files_show_in_views(disk, lancefs):
    frames = pa.array([[b"a0", b"a1"], None, [b"c0", None, b"c2"]], pa.list_(pa.binary()))
    dataset = disk.write(pa.table({"path": ["a", "b", "d/c"], "frames": frames, "tags": [["x"], ["x"], ["x", "y"]]}))
    mount = lancefs.mount(dataset.uri)
    assert files_under(mount / "latest/.rows/2,1/frames") == {"0_c/0": b"c0", "0_c/2": b"c2"}
    assert sorted(files_under(mount / "latest/.where/path > 'a'/.by/tags/frames")) == [
        f"{tag}/d/c/{item}" for tag in "xy" for item in (0, 2)
    ]
    assert lancefs.run("find", dataset.uri).stdout.split() == [
        "frames/a/0",
        "frames/a/1",
        "frames/d/c/0",
        "frames/d/c/2",
    ]


def shuffled_as_documented(count, state):
    def permuted(items):
        nonlocal state
        for size in range(len(items), 1, -1):
            state = (state + 0x9E3779B97F4A7C15) % 2**64
            mixed = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
            chosen = (mixed ^ mixed >> 31) % size
            items[chosen], items[size - 1] = items[size - 1], items[chosen]
        return items

    size = max(count // 128, 1) if count < 4096 else min(max(count // 4096, 32), 128)
    blocks = -(-count // size)
    windows = 1 if size == 1 else max(-(-blocks // 512), 8)
    runs = [permuted(list(range(first, first + windows))) for first in range(0, blocks, windows)]
    dealt = [[n for run in runs for n in range(count)[run[w] * size :][:size]] for w in range(windows)]
    return [n for window in dealt for n in permuted(window)]


def test_the_shuffle_is_pinned_and_mixes_a_sorted_table(disk, lancefs):
    count, classes, batch = 20_000, 10, 256
    dataset = disk.write(pa.table({"n": range(count), "text": ["x" * 90] * count}), max_rows_per_file=7000)
    mount = lancefs.mount(dataset.uri, "memory=16M")
    order = numbers_of(mount / "latest/.shuffle/42")
    assert sorted(order) == list(range(count))
    assert order[:2] == [787, 785]
    assert order == shuffled_as_documented(count, 42)
    for few in [0, 1, 200, 300]:
        assert numbers_of(mount / f"latest/.first/{few}/.shuffle/1") == shuffled_as_documented(few, 1)
    assert numbers_of(mount / "latest/.shuffle/43")[:6] != order[:6]

    def imbalance(numbers):
        """The mean share of a batch that would have to change class for all to be equal."""
        counts = [
            Counter(n * classes // count for n in numbers[at : at + batch]) for at in range(0, count - batch, batch)
        ]
        return np.mean([sum(abs(found[c] / batch - 1 / classes) for c in range(classes)) / 2 for found in counts])

    assert imbalance(order) < 2 * imbalance(random.Random(0).sample(order, count))


def test_a_view_can_be_mounted_alone(photos, tmp_path):
    dataset, mount = photos
    program = mount.program
    point = tmp_path / "view"
    point.mkdir()
    program.run("mount", dataset.uri, point, "--subdir", "latest/.where/n IN (1,2)/image")
    try:
        assert sorted(files_under(point)) == ["d1/001.jpg", "d2/002.jpg"]
    finally:
        program.run("umount", point)
    (tmp_path / "ids.csv").write_bytes(b"\xef\xbb\xbf_rowid\r\n4\r\n\r\n 1 \r\n")
    listed = program.mount(dataset.uri, f"rows={tmp_path / 'ids.csv'}")
    assert os.listdir(listed / "latest/image") == os.listdir(listed / "versions/1/image") == ["0_004.jpg", "1_001.jpg"]


def test_find_chooses_rows_as_views_do(photos, tmp_path):
    dataset, mount = photos

    def find(*arguments, **keywords):
        return mount.program.run("find", dataset.uri, *arguments, **keywords)

    assert find("--first", "3").stdout.split() == ["image/d0/000.jpg", "image/d1/001.jpg", "image/d2/002.jpg"]
    assert find("--rows", "-", "-0", input="8\n5\n1\n").stdout == "image/d2/002~8.jpg\0image/d1/001.jpg\0"
    assert find("--where", "n < 20", "--count").stdout == "18\n"
    assert find("1", "--where", "n < 20", "--count").stdout == "20\n"
    wanted = numbers_of(mount / "latest/.where/n > 10/.near/vector/18/.first/4")
    query = np.array(dataset.take([17])["vector"][0].as_py())
    np.save(tmp_path / "q.npy", query[None])
    (tmp_path / "q.json").write_text(json.dumps(query.tolist()) + "\n")
    for subject in ["18", "d0/018.jpg", tmp_path / "q.npy", tmp_path / "q.json"]:
        lines = find("--near", f"vector={subject}", "--where", "n > 10", "--first", "4", "--json").stdout.splitlines()
        assert [json.loads(line)["n"] for line in lines] == wanted
    assert "lable" in find("--where", "lable = 1", status=3).stderr
    assert "line 2" in find("--rows", "-", input="1\n2.0x\n", status=3).stderr
    assert "not in version" in find("--rows", "-", input="9\n", status=3).stderr
    names = subprocess.run(["find", "image", "-type", "f"], cwd=mount / "latest", capture_output=True, check=True)
    assert sorted(find().stdout.split()) == sorted(names.stdout.decode().split())
