"""The completions, in the real shells."""

import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from harness import blob_table
from help_text import command_names, flags_of, mount_options

SCRIPTS = Path(__file__).parents[2] / "mount-helpers/completions"
# What is typed, and what one Tab makes of it.
CASES = {
    "lancefs umo": "lancefs umount",
    "lancefs commit --ou": "lancefs commit --ours",
    "lancefs mount dat": "lancefs mount data.lance/",
    "lancefs mount a b -o ro,autocommit_": "lancefs mount a b -o ro,autocommit_max=",
    "lancefs mount a b -o refresh=5,anon": "lancefs mount a b -o refresh=5,anonymous",
    "lancefs tag -d data.lance rel": "lancefs tag -d data.lance release-1",
    "lancefs tag data.lance new ex": "lancefs tag data.lance new experiment",
    "lancefs log data.lance -b ex": "lancefs log data.lance -b experiment",
    "lancefs log data.lance --branch=ex": "lancefs log data.lance --branch=experiment",
    "lancefs tag file://$PWD/data.lance rel": "lancefs tag file://$PWD/data.lance release-1",
    "lancefs merge data.lance ex": "lancefs merge data.lance experiment",
    "lancefs diff data.lance main rel": "lancefs diff data.lance main release-1",
    "lancefs help vi": "lancefs help views",
    "lancefs import not": "lancefs import notes.txt",
    "lancefs column ren": "lancefs column rename",
    "lancefs discard data.lance not": "lancefs discard data.lance notes.txt",
}


@pytest.fixture
def program(machine, disk):
    dataset = disk.write(blob_table({"a": b"1"}))
    dataset.tags.create("release-1", 1)
    dataset.create_branch("experiment")
    Path(disk.root, "notes.txt").touch()
    program = machine()
    program.environment |= {"PATH": f"{program.path.parent}:{os.environ['PATH']}", "TERM": "dumb", "PS1": "ready>"}
    return program


def cases(disk):
    return {typed.replace("$PWD", disk.root): result.replace("$PWD", disk.root) for typed, result in CASES.items()}


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen, re.DOTALL)):
        seen += os.read(terminal, 4096).decode(errors="replace")
    return found


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_tab_completes_the_line(program, disk, shell):
    (program.home / "_lancefs").symlink_to(SCRIPTS / "lancefs.zsh")
    flag, set_up = {
        "bash": ("--norc", f"source {SCRIPTS}/lancefs.bash"),
        "zsh": ("-f", "fpath+=(~); autoload compinit; compinit -uD; bindkey -e; unsetopt autoremoveslash"),
    }[shell]
    terminal, other_end = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], other_end)
    command = ["setsid", "--ctty", shell, flag, "-i"]
    with subprocess.Popen(command, cwd=disk.root, env=program.environment, **streams) as process:
        try:
            read_until(terminal, "ready>")
            os.write(terminal, f'{set_up}; got() {{ echo "<<$*>>"; }}; got\n'.encode())
            read_until(terminal, "<<>>.*ready>")
            for typed, expected in cases(disk).items():
                os.write(terminal, f"{typed}\t\x01got \n".encode())
                assert read_until(terminal, "<<(.*)>>.*ready>")[1] == expected
        finally:
            process.kill()
            os.close(terminal)
            os.close(other_end)


def test_fish_offers_the_same(program, disk):
    script = f"source {SCRIPTS}/lancefs.fish; for line in $argv; complete -C $line | cut -f 1; end"
    command = ["fish", "--no-config", "-c", script, *cases(disk)]
    offered = subprocess.check_output(command, cwd=disk.root, env=program.environment, text=True)
    assert offered.split() == [result.split()[-1] for result in CASES.values()]


def test_the_candidates_are_those_of_the_help(program, disk):
    def offered(*words):
        return [line.split("\t")[0] for line in program.run("--complete", *words).stdout.splitlines()]

    assert offered("") == command_names(program)
    for name in command_names(program):
        assert set(offered(name, "--")) == flags_of(program, name) | {"--help"}
    assert {option.rstrip("=") for option in offered("mount", "-o", "")} == mount_options(program)
    mount = program.mount(disk.uri())
    assert offered("tag", mount, "new", "") == ["main", "release-1", "experiment"]
    assert offered("tag", mount, "") == ["release-1"]
    assert offered("tag", "nowhere", "") == offered("bogus", "") == []
