"""The docs: their examples run and print what they show, and the reference lists what the program has."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import blob_table, is_mounted, write_files
from help_text import command_names, flags_of, mount_options

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text()


def examples(text):
    """(command, output) for each `$` line of a console block, and for each Python block."""
    for language, body in re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            yield f"{sys.executable} - <<'END'\n{body}END", "..."
        elif language == "console":
            for part in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
                yield part.partition("\n")[::2]


def matches(shown, printed):
    """`...` stands for anything, and white space is all alike."""
    pattern = ".*".join(re.escape(" ".join(piece.split())) for piece in shown.split("..."))
    return re.fullmatch(pattern, " ".join(printed.split()))


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_the_examples_print_what_they_show(machine, s3_place, page):
    program = machine()
    write_files(program.home / "Pictures", {"cat.jpg": b"a cat", "dog.jpg": b"a dog"})
    text = (ROOT / page).read_text().replace("/home/you", str(program.home)).replace("s3://bucket", s3_place.root)
    steps = list(examples(text))
    assert len(steps) > 5
    script = "".join(f'{command}\necho "<status $?>"\n' for command, _ in steps)
    environment = program.environment | {"PATH": f"{program.path.parent}:{os.environ['PATH']}", "LC_ALL": "C"}
    environment |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(program.home / "hugging-face")}
    try:
        output = subprocess.check_output(
            ["bash", "-c", script], cwd=program.home, env=environment, stderr=subprocess.STDOUT, text=True
        )
    finally:
        left = [program.home / name for name in os.listdir(program.home) if is_mounted(program.home / name)]
        for mount in left:
            program.run("umount", "--lazy", mount)
    results = re.findall(r"(.*?)<status (\d+)>\n", output, re.DOTALL)
    wrong = [
        f"$ {command}\n{printed}(exit {status})"
        for (command, shown), (printed, status) in zip(steps, results, strict=True)
        if status != "0" or not matches(shown, printed)
    ]
    assert not wrong, "\n".join(wrong)
    assert not left


def table_under(heading):
    """{the first word of a row: the row}"""
    section = REFERENCE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return {row[1]: row[0] for row in re.finditer(r"^\| `(\w+).*", section, re.MULTILINE)}


def test_the_reference_has_the_commands_flags_and_options_of_the_help(machine):
    program = machine()
    rows = table_under("Commands")
    assert list(rows) == command_names(program)
    for name, row in rows.items():
        assert set(re.findall(r"--[a-z-]+", row)) == flags_of(program, name), name
    assert set(table_under("JSON")) == {name for name in rows if "--json" in flags_of(program, name)}
    assert set(table_under("Mount options")) == mount_options(program)


def test_the_manual_page_has_them_too(machine, tmp_path):
    program = machine()
    source, page = ROOT / "mount-helpers/man", tmp_path / "lancefs.1"
    subprocess.run(["sh", source / "make-manual", program.path, source / "lancefs.1.in", page], check=True)
    text = re.sub(".\b", "", subprocess.check_output(["mandoc", "-T", "ascii", page], text=True))
    sections = dict(re.findall(r"^   lancefs (\w+)(.*?)(?=^ {0,3}\S)", text, re.MULTILINE | re.DOTALL))
    assert list(sections) == [*command_names(program), "help"]
    for name in command_names(program):
        assert flags_of(program, name) <= set(re.findall(r"--[a-z-]+", sections[name])), name
    assert mount_options(program) <= set(re.findall(r"^ +(\w+)", sections["mount"], re.MULTILINE))
    views = set(re.findall(r"^\| `(\.\w+)/", (ROOT / "docs/views.md").read_text(), re.MULTILINE))
    assert views and views == set(re.findall(r"^ +(\.\w+)/", sections["help"], re.MULTILINE))


def keys_in(value):
    if isinstance(value, dict):
        return set(value).union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


def test_the_reference_has_the_keys_of_each_report(machine, s3_place):
    program = machine()
    s3_place.write(blob_table({"a": b"1", "b": b"2"}, label=["x", "y"]))
    mount = program.mount(s3_place.uri())
    write_files(program.home, {"new/c": b"3", "labels.csv": b"name,label\na,z\n"})
    rows, reported = table_under("JSON"), set()
    rows["merge"] += rows["diff"]

    def check(command, *arguments):
        reported.add(command)
        keys = keys_in(program.json(command, *arguments)) - {"label", "path"}
        linked = "".join((ROOT / "docs" / page).read_text() for page in re.findall(r"\((\w+\.md)", rows[command]))
        assert keys and keys - set(re.findall(r"\w+", rows[command] + linked)) == set(), command

    check("tag", mount, "v1")
    check("branch", mount, "fix")
    check("set", mount / "branches/fix", program.home / "labels.csv")
    (mount / "branches/fix/staging/files/b").rename(mount / "branches/fix/staging/files/d")
    check("remove", mount / "branches/fix", "--first", "0")
    check("find", mount, "--first", "1")
    check("status", mount / "branches/fix")
    check("commit", mount / "branches/fix")
    check("import", program.home / "new", mount)
    check("diff", mount, "v1", "fix")
    check("merge", mount, "fix")
    check("restore", mount, "v1")
    check("restore", mount, "fix", "files/d")
    check("column", "add", mount, "thumbnail")
    check("export", mount, "v1", program.home / "copy")
    check("copy", mount, program.home / "copy.lance")
    check("config", mount)
    check("config", mount, "files", "label")
    check("compact", mount)
    check("gc", mount, "--older-than", "0")
    for command in ("log", "tag", "branch", "check", "prefetch", "stats"):
        check(command, mount)
    assert reported == set(rows)


def test_every_environment_variable_is_documented():
    sources = "".join(path.read_text() for top in ("engine", "fs") for path in (ROOT / top).rglob("*.c"))
    used = set(re.findall(r'getenv\("(\w+)"|"((?:LANCEFS|AWS|GS|HF|LANCEDB|XDG|CURL|SSL)_[A-Z0-9_]+)"', sources))
    documented = set(re.findall(r"\w+", REFERENCE + (ROOT / "docs/object-stores.md").read_text()))
    assert len(used) > 20 and {"".join(name) for name in used} - documented == set()


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{page.name}: {file}#{anchor}"
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", ["architecture.md", "CONTRIBUTING.md"])
def test_the_pages_on_the_code_name_files_and_functions_that_exist(page):
    text = (ROOT / "docs" / page).read_text()
    paths = re.findall(r"`((?:engine|fs|tests|scripts|mount-helpers)/[\w/.-]*)`", text)
    headers = "".join(path.read_text() for top in ("engine", "fs") for path in (ROOT / top).rglob("*.h"))
    assert paths and [path for path in paths if not (ROOT / path).exists()] == []
    assert set(re.findall(r"`((?:lfs|LFS)_\w+)`", text)) - set(re.findall(r"\w+", headers)) == set()
