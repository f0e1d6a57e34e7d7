"""Everyday programs of an ordinary user on a fresh mount, beside ext4, which is the limit, and a minimal daemon."""

import os
import random
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import lance

from .contenders import Lancefs, freshly_mounted, run_in, usual_mounts
from .corpora import Corpus, corpus, numbered_files
from .rig import BUILD, USER, Goal, Rig, Table, fresh_directory, require, timed, touch_free_memory
from .rig import run as run_command
from .scale import MILLION, indexed, name_of, pylance

FILES, SIZE, COPIED = 10_000, 16_384, 5_000
MINIMAL, CACHED = "minimal daemon", "its second pass"
READ_FILES = "import sys, glob, pathlib; print(sum(len(pathlib.Path(name.strip()).read_bytes()) for name in {}))"


@dataclass
class Workload:
    title: str
    mode: str
    command: str
    is_right: Callable[[int], bool]  # given what it prints
    goal: float

    def time(self, directory: Path, is_root: bool = False) -> float:
        touch_free_memory(4 * FILES * SIZE)
        return timed(lambda: require(self.is_right(int(run_in(directory, self.command, is_root))), self.command))


def workloads(rig: Rig) -> list[Workload]:
    names = [f"{name}\n" for name, _ in numbered_files(FILES, 0)]
    (rig.data / "ordered").write_text("".join(names))
    (rig.data / "shuffled").write_text("".join(random.Random(0).sample(names, FILES)))
    listing = f"""{sys.executable} -S -c '{READ_FILES.format('sorted(glob.glob("*/*"))')}'"""
    by_name = f"{sys.executable} -S -c '{READ_FILES.format('sys.stdin')}' < {rig.data}"
    total = FILES * SIZE
    return [
        Workload("`find -printf %s`", "ro", f"find . -type f -printf '%s\\n' | grep -cx {SIZE}", FILES.__eq__, 2),
        Workload("`find`, `sort`, `xargs cat`", "ro", "find . -type f | sort | xargs cat | wc -c", total.__eq__, 1.3),
        Workload("`tar cf -`", "ro", "tar cf - . | wc -c", total.__lt__, 1.3),
        Workload("`tar cf -`", "rw", "tar cf - . | wc -c", total.__lt__, 1.8),
        Workload("Python's `read_bytes` in order", "ro", listing, total.__eq__, 1.5),
        Workload("… from a list of names", "ro", f"{by_name}/ordered", total.__eq__, 1.5),
        Workload("… from a shuffled list", "ro", f"{by_name}/shuffled", total.__eq__, 1.5),
    ]


def minimal_daemon(mode: str) -> list[str | Path]:
    return [BUILD / "tests/minimal_daemon", str(FILES), str(SIZE), mode]


def reading(table: Table, data: Corpus, mounts: Mapping[str, Lancefs], peers: Sequence[str]) -> None:
    def on_ext4(workload: Workload) -> list[float]:
        data.set_cached("ext4", True)
        return [workload.time(data.root / "files")]

    def on_minimal(passes: int, workload: Workload) -> list[float]:
        with data.rig.peer(*minimal_daemon(workload.mode), is_root=False) as directory:
            return [workload.time(directory) for _ in range(passes)][-1:]

    def on_lancefs(contender: Lancefs, workload: Workload) -> list[float]:
        with freshly_mounted(data, contender, workload.mode) as directory:
            return [workload.time(directory, contender.is_root)]

    everyone: dict[str, Callable[[Workload], list[float]]]
    everyone = {"ext4": on_ext4, MINIMAL: partial(on_minimal, 1), CACHED: partial(on_minimal, 2)}
    everyone = {name: everyone[name] for name in peers}
    everyone |= {name: partial(on_lancefs, contender) for name, contender in mounts.items()}
    for workload in workloads(data.rig):
        (medians,) = data.rig.compare({name: partial(each, workload) for name, each in everyone.items()})
        title = f"{workload.title}, `{workload.mode}`, ms"
        table.row(title, medians, Goal("lancefs", workload.goal, "ext4"), scale=1e3)


def writable(mounts: Mapping[str, Lancefs]) -> dict[str, Lancefs]:
    return {name: each for name, each in mounts.items() if not each.is_plain and each.below == Lancefs.below}


def writing(table: Table, data: Corpus, mounts: Mapping[str, Lancefs], peers: Sequence[str]) -> None:
    rig = data.rig
    copy = f"mkdir copy && cp -r {data.root}/files/000[0-{COPIED // 1000 - 1}] copy"

    def new_target() -> Path:
        rig.forget()
        target = fresh_directory(rig.scratch / "target")
        os.chown(target, USER, USER)
        os.sync()
        data.set_cached("ext4", True)
        touch_free_memory(4 * COPIED * SIZE)
        return target

    def to_ext4() -> list[float]:
        target = new_target()
        return [timed(lambda: run_in(target, f"{copy} && sync -f ."))]

    def to_peer(command: Callable[[Path], list[str | Path]]) -> list[float]:
        with rig.peer(*command(new_target()), is_root=False) as directory:
            return [timed(lambda: run_in(directory, copy))]

    def to_lancefs(contender: Lancefs) -> list[float]:
        target, is_root = new_target(), contender.is_root
        run_command(contender.program, "init", target, is_root=is_root)
        with rig.lancefs(target, *contender.options, is_root=is_root, program=contender.program) as mount:
            command = f"{copy} && echo Ingest > ../../commit"
            seconds = timed(lambda: run_in(mount.path / "staging/files", command, is_root))
        require(lance.dataset(target).count_rows() == COPIED, "every file is a row")
        return [seconds]

    everyone: dict[str, Callable[[], list[float]]] = {
        "ext4": to_ext4,
        "bindfs": partial(to_peer, lambda target: ["bindfs", "--no-allow-other", target]),
    }
    if MINIMAL in peers:
        everyone[MINIMAL] = partial(to_peer, lambda _: minimal_daemon("rw"))
    (medians,) = rig.compare(everyone | {name: partial(to_lancefs, each) for name, each in writable(mounts).items()})
    table.row("`cp -r` of 5,000, and commit, ms", medians, Goal("lancefs", 1 / 3, "bindfs"), scale=1e3)


def one_name(rig: Rig, table: Table, mounts: Mapping[str, Lancefs]) -> None:
    source, name = indexed(rig, MILLION), name_of(MILLION * 7 // 9)

    def look_up(contender: Lancefs) -> list[float]:
        rig.forget()
        with rig.lancefs(source, is_root=contender.is_root, program=contender.program) as mount:
            read = partial(run_command, "cat", mount.path / "latest/files" / name, is_root=contender.is_root)
            return [mount.seconds_to_mount + timed(lambda: require(read() == name, name))]

    ours = {title: partial(look_up, each) for title, each in writable(mounts).items()}
    medians = rig.compare({**ours, "pylance": partial(pylance, source, name)})[0]
    table.row("Mount, and `cat` one name among a million, ms", medians, Goal("lancefs", 3, "pylance"), scale=1e3)


def read_and_write(rig: Rig, mounts: Mapping[str, Lancefs], peers: Sequence[str]) -> Table:
    data = corpus(rig, "everyday", numbered_files(FILES, SIZE))
    table = Table(rig, [*peers, "bindfs", "pylance", *mounts])
    reading(table, data, mounts, peers)
    writing(table, data, mounts, peers)
    return table


def run(rig: Rig) -> None:
    table = read_and_write(rig, usual_mounts(rig), ["ext4", MINIMAL, CACHED])
    one_name(rig, table, usual_mounts(rig))


def run_on_busy_cores(rig: Rig) -> None:
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            loop = stack.enter_context(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
            stack.callback(loop.kill)
        mounts = {name: each for name, each in usual_mounts(rig).items() if name in ("lancefs", "beside")}
        read_and_write(rig, mounts, ["ext4"])


def run_without_tricks(rig: Rig) -> None:
    mounts = {option: Lancefs(options=(option,)) for option in ("core_sharing=no", "prefetch=no")}
    if rig.beside:
        mounts["beside"] = Lancefs(program=rig.beside)
    read_and_write(rig, {"lancefs": Lancefs(), **mounts}, ["ext4"])
