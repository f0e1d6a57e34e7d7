"""An ordinary user's data loader, whose workers keep all cores busy."""

import io
import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from PIL import Image

from .contenders import Lancefs, freshly_mounted, run_in, usual_mounts
from .corpora import corpus
from .rig import Goal, Rig, Table, require, touch_free_memory

IMAGES, SIDE, NOISE_SIDE = 4_000, 320, 104  # which makes JPEGs of 45 KB


def jpegs() -> Iterator[tuple[str, bytes]]:
    for number in range(IMAGES):
        encoded = io.BytesIO()
        noise = Image.frombytes("RGB", (NOISE_SIDE, NOISE_SIDE), random.Random(number).randbytes(3 * NOISE_SIDE**2))
        noise.resize((SIDE, SIDE)).save(encoded, "JPEG", quality=85)
        yield f"{number // 1000:04}/{number:07}.jpg", encoded.getvalue()


def run(rig: Rig) -> None:
    data = corpus(rig, "photos", jpegs())
    checksums = set()

    def epoch(directory: Path, source: Path | str = "", is_root: bool = False) -> list[float]:
        touch_free_memory(1 << 30)
        job = f"{sys.executable} -B {Path(__file__).with_name('loader_job.py')} {source}"
        seconds, checksum = run_in(directory, job, is_root).split()
        checksums.add(checksum)
        return [float(seconds)]

    def on_ext4() -> list[float]:
        data.set_cached("ext4", True)
        return epoch(data.root / "files")

    def on_lancefs(contender: Lancefs, mode: str = "ro") -> list[float]:
        with freshly_mounted(data, contender, mode) as directory:
            return epoch(directory, is_root=contender.is_root)

    mounts = usual_mounts(rig) | {"prefetch=no": Lancefs(is_plain=True, options=("prefetch=no",))}
    everyone: dict[str, Callable[[], list[float]]] = {
        "ext4": on_ext4,
        **{name: partial(on_lancefs, contender) for name, contender in mounts.items()},
        "writable": partial(on_lancefs, Lancefs(), "rw"),
        "pylance": partial(epoch, data.root, data.root / "data.lance"),
    }
    table = Table(rig, list(everyone))
    (medians,) = rig.compare(everyone)
    require(len(checksums) == 1, "the decoded images differ")
    table.row(f"A shuffled epoch of {IMAGES:,} JPEGs, 4 workers, s", medians, Goal("plain binary", 1.1, "ext4"))
