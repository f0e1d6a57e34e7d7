"""The ways to show a corpus to an ordinary user's programs."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import lance
import pyarrow as pa

from .corpora import Corpus
from .rig import LANCEFS, Rig, bring_into_page_cache, run


@dataclass
class Lancefs:
    is_plain: bool = False
    below: str = "latest/files"
    options: tuple[str, ...] = ()
    is_root: bool = False
    program: Path = LANCEFS


def usual_mounts(rig: Rig) -> dict[str, Lancefs]:
    found = {
        "lancefs": Lancefs(),
        "plain binary": Lancefs(is_plain=True),
        "in a view": Lancefs(below="latest/.where/path IS NOT NULL/files"),
        "as root": Lancefs(is_root=True),
    }
    if rig.beside:
        found["beside"] = Lancefs(program=rig.beside)
        found["beside, as root"] = Lancefs(is_root=True, program=rig.beside)
    return found


def as_plain_binary(data: Corpus) -> Path:
    def write(path: Path) -> None:
        names = data.dataset().to_table(["path"])["path"]
        files = [(data.root / "files" / name).read_bytes() for name in names.to_pylist()]
        lance.write_dataset(pa.table({"path": names, "files": pa.array(files, pa.large_binary())}), path)

    return data.rig.prepared(f"{data.root.name}-plain.lance", write)


@contextmanager
def freshly_mounted(data: Corpus, contender: Lancefs, mode: str) -> Iterator[Path]:
    """With what it reads from in the page cache."""
    source = as_plain_binary(data) if contender.is_plain else data.root / "data.lance"
    bring_into_page_cache(source)
    data.rig.forget()
    options = mode, *contender.options
    with data.rig.lancefs(source, *options, is_root=contender.is_root, program=contender.program) as mount:
        yield mount.path / contender.below


def run_in(directory: Path, command: str, is_root: bool = False) -> str:
    return run("bash", "-o", "pipefail", "-c", f"cd {shlex.quote(str(directory))} && {command}", is_root=is_root)
