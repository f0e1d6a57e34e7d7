"""Mounting, timing and reporting."""

import mmap
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(os.environ["LANCEFS_BUILD"])
LANCEFS = BUILD / "lancefs"
USER = 65534
# An ordinary user, but for the right to read the checkout, wherever that is.
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
AS_USER += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]


def run(*command: str | Path, is_root: bool = True) -> str:
    return subprocess.run(
        command if is_root else [*AS_USER, *command], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def require(holds: bool, what: str) -> None:
    if not holds:
        raise SystemExit(f"wrong result: {what}")


def process_memory(pid: int | str, field: str) -> float:
    """In megabytes."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def touch_free_memory(size: int) -> None:
    """A virtual machine may return idle memory to its host, and whoever uses it next is then several times slower."""
    mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def bring_into_page_cache(path: Path) -> None:
    subprocess.run(["find", path, "-type", "f", "-exec", "cat", "{}", "+"], check=True, stdout=subprocess.DEVNULL)


def fresh_directory(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


@dataclass
class Mount:
    path: Path
    pid: int
    seconds_to_mount: float


def daemon_of(mount_point: Path) -> int:
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.fsencode(mount_point) in (process / "cmdline").read_bytes().split(b"\0"):
                return int(process.name)
        except OSError:
            continue
    raise SystemExit(f"no daemon serves {mount_point}")


@dataclass
class Goal:
    """That `ours` takes at most `factor` times as long as `peer`."""

    ours: str
    factor: float
    peer: str

    def verdict(self, medians: Mapping[str, float]) -> str:
        ratio = medians[self.ours] / medians[self.peer]
        outcome = "met" if ratio <= self.factor else "**missed**"
        return f"{self.ours} ≤ {self.factor:.3g}× {self.peer}: {ratio:.2f}× {outcome}"


class Rig:
    def __init__(self, data: Path, rounds: int, beside: Path | None) -> None:
        self.data, self.rounds, self.beside = data, rounds, beside
        self.scratch = data / "scratch"
        self.mount_point = data / "mnt"
        self.mount_point.mkdir(parents=True, exist_ok=True)
        self.peak_memory = self.seconds_to_unmount = 0.0
        self.forget()

    def forget(self) -> None:
        """Empties lancefs's state and disk cache."""
        fresh_directory(self.scratch)

    @property
    def options(self) -> str:
        return f"state_dir={self.scratch}/state,cache_dir={self.scratch}/cache"

    def with_beside(self, names: Sequence[str]) -> list[str]:
        """Adds the other build's contender for each of ours."""
        ours = [name for name in names if self.beside and name.startswith("lancefs")]
        return [*names, *(name.replace("lancefs", "beside") for name in ours)]

    def program_of(self, contender: str) -> Path:
        return self.beside if self.beside and contender.startswith("beside") else LANCEFS

    def prepared(self, name: str, make: Callable[[Path], object]) -> Path:
        """Data that is made once and kept."""
        path, done = self.data / name, self.data / f"{name}.done"
        if not done.exists():
            make(fresh_directory(path))
            os.sync()
            done.touch()
        return path

    @contextmanager
    def place_to_mount(self, is_root: bool) -> Iterator[Path]:
        if is_root:
            yield self.mount_point
            return
        with tempfile.TemporaryDirectory() as directory:
            for owned in directory, self.scratch:
                os.chown(owned, USER, USER)
            yield Path(directory)

    @contextmanager
    def peer(self, *command: str | Path, is_root: bool = True) -> Iterator[Path]:
        with self.place_to_mount(is_root) as point:
            run(*command, point, is_root=is_root)
            try:
                yield point
            finally:
                run("fusermount3", "-uz", point)

    @contextmanager
    def lancefs(
        self, source: Path | str, *options: str, is_root: bool = True, program: Path = LANCEFS
    ) -> Iterator[Mount]:
        all_options = ",".join([self.options, *options])
        if not is_root:  # or the mount would be read-only
            run("chown", "-R", f"{USER}:{USER}", source)
        with self.place_to_mount(is_root) as point:
            seconds = timed(lambda: run(program, "mount", source, point, "-o", all_options, is_root=is_root))
            try:
                mount = Mount(point, daemon_of(point), seconds)
                run("prlimit", f"--pid={mount.pid}", "--nofile=1024", is_root=is_root)
                yield mount
                self.peak_memory = max(self.peak_memory, process_memory(mount.pid, "VmHWM"))
            finally:
                self.seconds_to_unmount = timed(lambda: run(program, "umount", point, is_root=is_root))

    def compare(self, contenders: Mapping[str, Callable[[], Sequence[float]]]) -> list[dict[str, float]]:
        """Runs them in turn, round after round. Each gives one figure or several; returns their medians."""
        self.peak_memory = 0.0
        samples: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for _ in range(self.rounds):
            for name, contender in contenders.items():
                for position, figure in enumerate(contender()):
                    samples[position][name].append(figure)
        return [{name: statistics.median(figures) for name, figures in samples[at].items()} for at in sorted(samples)]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


class Table:
    def __init__(self, rig: Rig, columns: Sequence[str]) -> None:
        self.rig, self.columns = rig, columns
        print("| Workload |", " | ".join(columns), "| Peak MB | Goal: ratio reached |")
        print("|---" * (len(columns) + 3) + "|", flush=True)

    def row(self, title: str, medians: Mapping[str, float], *goals: Goal, scale: float = 1) -> None:
        cells = [number(medians[name] * scale) if name in medians else "" for name in self.columns]
        verdicts = "; ".join(goal.verdict(medians) for goal in goals)
        peak = f"{self.rig.peak_memory:.0f}" if self.rig.peak_memory else ""
        print(f"| {title} |", " | ".join(cells), f"| {peak} | {verdicts} |", flush=True)
