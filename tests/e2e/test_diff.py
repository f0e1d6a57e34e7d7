"""lancefs diff: what it lists, and how little it reads."""

import random
import struct
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from branch_tables import Table, row

NO_FILES = {"added": [], "removed": [], "changed": [], "renamed": []}


def bytes_read(action):
    """The kernel adds what a child has read to the count of the process that waits for it."""

    def count():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = count()
    return action(), count() - before


@pytest.mark.parametrize("stable", [False, True])
def test_a_diff_lists_the_same_before_and_after_compaction(lancefs, place, stable):
    table = Table(place, [row(name) for name in "abcde"], stable, max_rows_per_file=2)
    table[None].tags.create("before", 1)
    table.fork()
    table.delete("work", "a")
    table.append("work", row("a", b"AAA"), row("new"), row("no file") | {"files": None})
    table.update("work", "b", path="'moved'")
    table.delete("work", "c")
    table.update("work", "d", label="NULL", tags="['x', 'y']")
    table.add_column("work", "thumb", pa.binary(), lambda path: b"small" if path == "e" else None)
    table["work"].drop_columns(["vector"])
    table["work"].alter_columns({"path": "box", "name": "frame"})
    table["work"].create_scalar_index("label", "BTREE")
    for _ in range(2):
        assert lancefs.run("diff", table.uri, "before", "work").stdout.splitlines() == [
            "added    column  thumb (binary)",
            "removed  column  vector (fixed_size_list:float:2)",
            "changed  column  box (struct<x: int64, note: string>) -> frame (struct<x: int64, note: string>)",
            "added    index   label_idx on label",
            "added    file    thumb/e",
            "added    file    files/new",
            "removed  file    files/c",
            "renamed  file    files/b -> files/moved",
            "changed  file    files/a",
            "added    row     no file",
            "changed  value   d: label plain -> null",
            'changed  value   d: tags ["d"] -> ["x","y"]',
            "1 column added, 1 column removed, 1 column changed, 1 index added, 2 files added, 1 file removed, "
            "1 file renamed, 1 file changed, 1 row added, 2 values changed",
        ]
        table.compact("work")
    assert lancefs.run("diff", table.uri, "1", "work:1").stdout == "No differences\n"


def test_the_json_has_the_keys_of_lancedb_and_ids_from_after_the_fork_pair_nothing(lancefs, disk):
    table = Table(disk, [row("a"), row("b")])
    table.fork()
    table.append(None, row("theirs"))
    table.append("work", row("ours"))
    table.update("work", "a", label="'cat'")
    table.add_column(None, "left", pa.int64(), len)
    table.add_column("work", "right", pa.int64(), len, nullable=False)
    table[None].create_scalar_index("label", "BITMAP")
    assert lancefs.json("diff", table.uri, "main", "work") == {
        "fromBranch": "work",
        "parentVersion": 1,
        "mainVersion": 4,
        "branchVersion": 4,
        "baseMoved": True,
        "rowCountMain": 3,
        "rowCountBranch": 3,
        "rowSummary": {
            "unchanged": 1,
            "newOnBase": 1,
            "newOnBranch": 1,
            "staleRecompute": 0,
            "inputsChanged": 1,
            "deltaAvailable": True,
        },
        "addedColumns": [{"name": "right", "dataType": "int64", "nullable": False}],
        "removedColumns": [{"name": "left", "dataType": "int64", "nullable": True}],
        "changedColumns": [],
        "addedIndexes": [],
        "removedIndexes": [{"indexName": "label_idx", "columns": ["label"], "indexType": "Bitmap", "status": "ready"}],
        "errors": [],
        "files": NO_FILES | {"added": ["files/ours"], "removed": ["files/theirs"]},
        "changedValues": [{"name": "a", "column": "label", "from": "plain", "to": "cat"}],
        "addedRows": [],
        "removedRows": [],
    }


def test_lists_of_files_and_structs_are_compared_after_an_overwrite(lancefs, disk):
    def table_with(frames, image):
        return pa.table(
            {
                "id": [1, 2, 3],
                "frames": pa.array(frames, pa.list_(pa.binary())),
                "image": pa.array(image, pa.struct([("bytes", pa.binary()), ("path", pa.string())])),
            }
        )

    same = {"bytes": b"same", "path": "same.jpg"}
    table = Table(
        disk, table_with([[b"a", b"b"], [b"c", b"d"], None], [same, {"bytes": b"old", "path": "x.jpg"}, None])
    )
    after = table_with([[b"a", b"b"], [b"c", b"e"], []], [same, {"bytes": b"new", "path": "x.jpg"}, None])
    disk.write(after.select([0, 2, 1]).take([2, 0, 1]), mode="overwrite", data_storage_version="2.2")
    diff = lancefs.json("diff", table.uri, "1", "2")
    assert diff["files"] == NO_FILES | {"added": ["frames/3"], "changed": ["frames/2", "image/x.jpg"]}
    assert diff["changedColumns"] == diff["changedValues"] == []


def test_the_cost_follows_the_change(machine, disk):
    lancefs, count = machine(), 200_000
    rows = pa.table({"path": [f"{number:040x}" for number in range(count)], "files": [b"x" * 100] * count})
    table = Table(disk, rows, max_rows_per_file=count // 2)
    _, idle = bytes_read(lambda: lancefs.json("diff", table.uri, "1", "1"))
    table.update(None, f"{7:040x}", files="X'00'")
    table.delete(None, f"{150_000:040x}")
    diff, spent = bytes_read(lambda: lancefs.json("diff", table.uri, "1", "main"))
    assert diff["files"] == NO_FILES | {"changed": [f"files/{7:040x}"], "removed": [f"files/{150_000:040x}"]}
    assert spent - idle < 200_000


def test_shared_payloads_are_not_read_after_a_rename_a_merge_or_a_compaction(machine, disk):
    lancefs, size = machine(), 500_000
    payloads = random.Random(2)
    table = Table(disk, [row(name, payloads.randbytes(size)) for name in "abcd"], max_rows_per_file=2)
    _, idle = bytes_read(lambda: lancefs.json("diff", table.uri, "1", "1"))

    def files_and_payloads(first, second):
        diff, spent = bytes_read(lambda: lancefs.json("diff", table.uri, first, second))
        return diff["files"], (spent - idle) // (size // 2) / 2

    lancefs.run("branch", table.uri, "work")
    mount = lancefs.mount(table.uri)
    (mount / "branches/work/staging/files/a").rename(mount / "branches/work/staging/files/moved")
    (mount / "branches/work/staging/files/new").write_bytes(payloads.randbytes(size))
    mount.commit(below="branches/work")
    changes = NO_FILES | {"renamed": [{"from": "files/a", "to": "files/moved"}], "added": ["files/new"]}
    assert files_and_payloads("main", "work") == (changes, 0)
    lancefs.run("merge", table.uri, "work")
    assert files_and_payloads("main", "work") == (NO_FILES, 0)
    table.compact(None)
    assert files_and_payloads("2", "main") == (NO_FILES, 0)

    # With the history in between gone, only the bytes can tell.
    table[None].tags.create("merged", 2)
    table.append(None, row("last"))
    table[None].cleanup_old_versions(retain_versions=1, error_if_tagged_old_versions=False)
    assert files_and_payloads("merged", "main") == (NO_FILES | {"added": ["files/last"]}, 10)


def test_a_file_replaced_in_place_by_one_of_its_size_is_seen(lancefs, disk):
    table = Table(disk, pa.table({"path": ["a", "b"], "files": [b"old", b"old"]}))
    dataset = table[None]
    fragment, fields = dataset.get_fragment(0).update_columns(
        pa.table({"path": ["b"], "files": [b"new"]}), left_on="path", right_on="path"
    )
    operation = lance.LanceOperation.Update(updated_fragments=[fragment], fields_modified=fields)
    lance.LanceDataset.commit(table.uri, operation, read_version=1)
    assert lancefs.json("diff", table.uri, "1", "2")["files"] == NO_FILES | {"changed": ["files/b"]}


def test_what_cannot_be_read_is_an_error_and_not_an_empty_diff(lancefs, disk):
    table = Table(disk, [row("a")])
    before = set(Path(table.uri, "data").iterdir())
    table.append(None, row("b"))
    for file in set(Path(table.uri, "data").iterdir()) - before:
        file.unlink()
    assert "No such file" in lancefs.run("diff", table.uri, "1", "2", status=1).stderr
    assert "no version, tag or branch 'nothing'" in lancefs.run("diff", table.uri, "1", "nothing", status=1).stderr


@pytest.mark.parametrize("stable", [False, True])
def test_history_spares_compacted_files_only_while_it_proves_them_unchanged(machine, disk, stable):
    lancefs, size = machine(), 500_000
    table = Table(disk, [row(name, name.encode() * size) for name in "abcd"], stable, max_rows_per_file=2)
    _, idle = bytes_read(lambda: lancefs.json("diff", table.uri, "1", "1"))
    table.delete(None, "a")
    table.add_column(None, "length", pa.int64(), len)
    table.compact(None)
    diff, spent = bytes_read(lambda: lancefs.json("diff", table.uri, "1", "main"))
    assert diff["files"] == NO_FILES | {"removed": ["files/a"]}
    assert spent - idle < size // 4
    table.append(None, row("a", b"z" * size))
    table.compact(None)
    assert lancefs.json("diff", table.uri, "1", "main")["files"] == NO_FILES | {"changed": ["files/a"]}


def value_lines(lancefs, disk, before, after):
    """What diff prints, and its JSON, for one column of rows a, b and so on."""
    names = list("abcdefghijklmnop"[: len(before)])
    for values in before, after:
        disk.write(pa.table({"path": names, "value": values}), mode="overwrite", data_storage_version="2.2")
    refs = [str(disk.open().version - 1), "main"]
    lines = lancefs.run("diff", disk.uri(), *refs).stdout.split("\n")[:-2]
    values = lancefs.json("diff", disk.uri(), *refs)["changedValues"]
    return [line.removeprefix("changed  value   ") for line in lines], values


def test_a_long_text_shows_the_lines_that_differ_and_its_json_all_of_it(lancefs, disk):
    words, poem = "The same words. " * 40, [f"line {number}" for number in range(1, 1001)]
    edited = [*poem[:4], "new", *poem[4:899], "line 900 ", *poem[901:]]
    before = [f"{words}before{words}", "\n".join(poem), "end\n", None]
    after = [f"{words}afterwards{words}", "\n".join(edited), "end", "one\ntwo\n"]
    lines, values = value_lines(lancefs, disk, before, after)
    assert lines == [
        "a: value",
        f'       1 - ..."{words[-40:]}before{words[:40]}"...',
        f'       1 + ..."{words[-40:]}afterwards{words[:40]}"...',
        "b: value",
        "       5 + new",
        "     900 - line 900",
        "     901 - line 901",
        '     901 + "line 900 "',
        "c: value",
        '       2 - ""',
        "d: value, which was null",
        "       1 + one",
        "       2 + two",
    ]
    assert [(value["from"], value["to"]) for value in values] == list(zip(before, after, strict=True))


def test_texts_that_would_look_alike_or_act_on_a_terminal_are_quoted(lancefs, disk):
    pairs = {
        (None, "null"): 'null -> "null"',
        (None, ""): 'null -> ""',
        ("cat", "cat "): '"cat" -> "cat "',
        ("a\0b", "a\0c"): r'"a\x00b" -> "a\x00c"',
        ("\t", r"\x09"): r'"\x09" -> "\\x09"',
        ("ok", "\x1b[2K\x9b\u202eok"): r'"ok" -> "\x1b[2K\u{9b}\u{202e}ok"',
        ("caf\xe9", "cafe\u0301"): '"caf\xe9" -> "cafe\\u{301}"',
        ("a b", "a\xa0b"): r'"a b" -> "a\u{a0}b"',
        ("a -> b", "c"): '"a -> b" -> "c"',
    }
    lines, values = value_lines(lancefs, disk, *map(list, zip(*pairs, strict=True)))
    assert [line.partition(": value ")[2] for line in lines] == list(pairs.values())
    assert [(value["from"], value["to"]) for value in values] == list(pairs)


def test_nans_zeros_and_nested_values_differ_visibly(lancefs, disk):
    def floats(*bits):
        return pa.Array.from_buffers(pa.float32(), len(bits), [None, pa.py_buffer(struct.pack(f"{len(bits)}I", *bits))])

    nan = 0x7FC00000
    lines, values = value_lines(lancefs, disk, floats(nan, nan, 0), floats(nan, nan + 1, 1 << 31))
    assert lines == ["b: value reads the same, but is stored as 0000c07f -> 0100c07f", "c: value 0.0 -> -0.0"]
    assert (values[0]["fromBytes"], values[0]["toBytes"]) == ("0000c07f", "0100c07f")

    kind = pa.struct({"notes": pa.map_(pa.string(), pa.binary()), "tags": pa.list_(pa.string())})
    before = pa.array([{"notes": [("k", b"a")]}, {"tags": []}, None], kind)
    after = pa.array([{"notes": [("k", b"b")]}, {"tags": [None]}, {}], kind)
    assert value_lines(lancefs, disk, before, after)[0] == [
        'a: value.notes {"k":"YQ=="} -> {"k":"Yg=="}',
        "b: value.tags [] -> [null]",
        'c: value null -> {"notes":null,"tags":null}',
    ]


def test_settings_the_order_of_columns_modes_and_the_hidden_part_of_a_path_are_listed(lancefs, disk):
    def table_with(paths, mode):
        return pa.table({"path": paths, "files": [b"1", b"2"], "files_mode": pa.array([mode, 0o644], pa.uint32())})

    disk.write(table_with(["s3://one/a", "/b"], 0o644))
    table = table_with(["gs://one/moved", "/c"], 0o755).select([1, 0, 2]).replace_schema_metadata({"about": "cats"})
    dataset = disk.write(table, mode="overwrite")
    dataset.update_config({"colour": "red"})
    dataset.update_metadata({"licence": "none"})
    dataset.update_field_metadata({"files": {"unit": "bytes"}})
    assert lancefs.run("diff", disk.uri(), "1", "main").stdout.splitlines()[:-1] == [
        "changed  setting config: colour null -> red",
        "changed  setting table: licence null -> none",
        "changed  setting schema: about null -> cats",
        "changed  setting schema: column order path, files, files_mode -> files, path, files_mode",
        "changed  setting column files: unit null -> bytes",
        "renamed  file    files/one/a -> files/one/moved",
        "renamed  file    files/b -> files/c",
        "changed  value   one/moved: path s3://one/a -> gs://one/moved",
        "changed  value   one/moved: files_mode 420 -> 493",
    ]


def test_a_path_narrows_a_diff_to_a_file_a_directory_or_a_row(lancefs, disk):
    table = Table(
        disk, [row(name) for name in ("cats/a", "cats/b", "catsup", "same")] + [row("bare") | {"files": None}]
    )
    table[None].update({"label": "'new'"}, where="path != 'same'")
    table.update(None, "cats/b", path="'dogs/b'")
    table.add_column(None, "thumb", pa.binary(), lambda path: b"small" if path == "cats/a" else None)

    def narrowed(path):
        lines = lancefs.run("diff", table.uri, "1", "main", "--path", path).stdout.splitlines()
        return [line[17:].removesuffix(": label plain -> new") for line in lines[:-1]]

    assert narrowed("files/cats/a") == ["cats/a"]
    assert narrowed("./files/cats/") == ["files/cats/b -> files/dogs/b", "cats/a", "dogs/b"]
    assert narrowed("files/dogs/b") == narrowed("files/cats/b") == ["files/cats/b -> files/dogs/b", "dogs/b"]
    assert narrowed("thumb/cats/a") == narrowed("cats/a") == ["thumb/cats/a", "cats/a"]
    assert narrowed("bare") == narrowed("files/bare") == ["bare"]
    assert narrowed("files/same") == []
    assert (
        "neither side has 'files/cat'" in lancefs.run("diff", table.uri, "1", "2", "--path=files/cat", status=1).stderr
    )
