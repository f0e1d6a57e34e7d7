"""Writing. lancefs's times include making the data durable, and those of ext4 and bindfs do not, unless they say so."""

import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import lance

from .corpora import Corpus, corpus, numbered_files
from .reads import SMALL, gigabyte
from .rig import LANCEFS, Goal, Rig, Table, fresh_directory, require, timed
from .rig import run as run_command


def verify(copy: Path, data: Corpus) -> None:
    run_command("diff", "-rq", data.root / "files", copy)


def settled(data: Corpus, action: Callable[[Corpus, Path], float]) -> list[float]:
    data.rig.forget()
    target = fresh_directory(data.rig.scratch / "target")
    os.sync()
    data.set_cached("ext4", True)
    return [action(data, target)]


def copy(data: Corpus, target: Path) -> float:
    return timed(lambda: run_command("cp", "-r", f"{data.root}/files/.", target))


def copy_and_sync(data: Corpus, target: Path) -> float:
    return copy(data, target) + timed(lambda: run_command("sync", "-f", target))


def through_bindfs(data: Corpus, target: Path) -> float:
    with data.rig.peer("bindfs", target) as mounted:
        return copy(data, mounted)


def through_staging(data: Corpus, target: Path, program: Path = LANCEFS) -> float:
    run_command(LANCEFS, "init", target)
    with data.rig.lancefs(target, program=program) as mount:
        seconds = copy(data, mount.path / "staging/files") + timed(lambda: (mount.path / "commit").write_text("Ingest"))
        verify(mount.path / "latest/files", data)
    return seconds


def by_import(data: Corpus, target: Path, program: Path = LANCEFS) -> float:
    run_command(LANCEFS, "init", target)
    seconds = timed(lambda: run_command(program, "import", data.root / "files", target, "-o", data.rig.options))
    with data.rig.lancefs(target, "ro") as mount:
        verify(mount.path / "latest/files", data)
    require(lance.dataset(target).version == 2, "import made one version")
    return seconds


def by_export(data: Corpus, target: Path, program: Path = LANCEFS) -> float:
    data.set_cached("lancefs", True)
    seconds = timed(
        lambda: run_command(program, "export", data.root / "data.lance", "main", target, "-o", data.rig.options)
    )
    verify(target / "files", data)
    return seconds


PYTHON_LOOP = """
import sys, time
from pathlib import Path
import lance, pyarrow as pa

started = time.perf_counter()
paths, images, captions = [], [], []
for image in sorted(Path(sys.argv[1]).glob("*.jpg")):
    paths.append(image.name)
    images.append(image.read_bytes())
    captions.append(image.with_suffix(".txt").read_text())
table = pa.table({"path": paths, "jpg": lance.blob_array(images), "txt": captions})
lance.write_dataset(table, sys.argv[2], data_storage_version="2.2", enable_stable_row_ids=True)
print(time.perf_counter() - started)
"""


def captioned_images(rig: Rig) -> Path:
    source = fresh_directory(rig.data / "captioned")
    for number in range(SMALL):
        (source / f"{number:05}.jpg").write_bytes(os.urandom(16_384))
        (source / f"{number:05}.txt").write_text(f"A photograph of thing number {number}, seen from the side")
    return source


def samples_by(rig: Rig, source: Path, with_pylance: bool) -> list[float]:
    rig.forget()
    target = fresh_directory(rig.scratch / "target")
    os.sync()
    if with_pylance:
        seconds = float(subprocess.check_output([sys.executable, "-c", PYTHON_LOOP, source, target]))
    else:
        seconds = timed(lambda: run_command(LANCEFS, "import", source, target, "--samples", "-o", rig.options))
    require(lance.dataset(target).count_rows("txt LIKE 'A photograph%'") == SMALL, "every image has its caption")
    return [seconds]


def run_samples(rig: Rig) -> None:
    source = captioned_images(rig)
    actions = {"pylance": partial(samples_by, rig, source, True), "import": partial(samples_by, rig, source, False)}
    table = Table(rig, list(actions))
    (medians,) = rig.compare(dict(actions))
    table.row("20,000 images with captions, s", medians, Goal("import", 1, "pylance"))


def run(rig: Rig) -> None:
    actions: dict[str, Callable[[Corpus, Path], float]] = {
        "cp on ext4": copy,
        "and sync": copy_and_sync,
        "bindfs": through_bindfs,
        "cp and commit": through_staging,
        "import": by_import,
        "export": by_export,
    }
    if rig.beside:
        ours = {"cp and commit": through_staging, "import": by_import, "export": by_export}
        actions |= {f"{name}, beside": partial(action, program=rig.beside) for name, action in ours.items()}
    table = Table(rig, list(actions))
    data = corpus(rig, "small", numbered_files(SMALL, 16_384))
    (medians,) = rig.compare({name: partial(settled, data, action) for name, action in actions.items()})
    table.row("20,000 × 16 KB, s", medians, Goal("cp and commit", 1 / 3, "bindfs"), Goal("import", 1, "cp on ext4"))
    data = corpus(rig, "whole", gigabyte())
    (medians,) = rig.compare({name: partial(settled, data, action) for name, action in actions.items()})
    table.row("One file of 1 GB, s", medians)
