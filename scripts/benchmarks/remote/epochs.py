"""First epochs, from an empty cache. Mounts are read file by file, and pylance with its best batched call."""

import os
import random
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import webdataset

from ..rig import Rig
from . import hub
from .servers import BUCKET, Cost, Site, counter, open_site, print_head, print_row
from .values import CLASSES, Values

READERS, BATCH = 4, 64
SAMPLE = 200  # files for rclone, which makes a request for each
SHUFFLE_BUFFER = 250  # samples, for each reader of shards
PHOTOS = Values(2000, 100_000)
COLUMNS = ["lancefs", "pylance", "rclone", "WebDataset"]
Item = TypeVar("Item")


def shuffled(items: Sequence[Item]) -> list[Item]:
    return random.Random(1).sample(items, len(items))


def read_all(read: Callable[[Item], bool], items: Sequence[Item], count: int) -> bool:
    """The readers take turns at the items."""
    with ThreadPoolExecutor(READERS) as pool:
        return sum(pool.map(lambda first: sum(map(read, items[first::READERS])), range(READERS))) == count


def read_shuffled(directory: Path, values: Values) -> bool:
    return read_all(values.is_in, shuffled(sorted(directory.iterdir())), values.count)


def read_by_class(directory: Path, values: Values) -> bool:
    """Each class is listed only when the readers get to it."""
    walk = (([Path(parent, name) for name in names]) for parent, _, names in os.walk(directory) if names)
    return sum(read_all(values.is_in, paths, values.count // CLASSES) for paths in walk) == CLASSES


def read_in_order(directory: Path, values: Values) -> bool:
    return sum(map(values.is_in, sorted(directory.iterdir()))) == values.count


def in_mount(
    site: Site,
    values: Values,
    read: Callable[[Path, Values], bool],
    *options: str,
    view: str = "",
    base: str = f"s3://{BUCKET}",
) -> list[Cost]:
    with site.lancefs(values.table(site)[0], *options, base=base) as latest:
        return [site.measure(lambda: read(latest / view / "files", values))]


def in_pylance(site: Site, values: Values, rows: Sequence[int]) -> list[Cost]:
    dataset: Any = site.dataset(values.table(site)[0])

    def read(batch: Sequence[int]) -> bool:
        if values.kind == "blob v2":
            found = [data for _, data in dataset.read_blobs("files", indices=batch)]
        else:
            found = dataset.take(batch, columns=["files"])["files"].to_pylist()
        return all(values.is_at(row, data) for row, data in zip(batch, found, strict=True))

    batches = [rows[at : at + BATCH] for at in range(0, len(rows), BATCH)]
    return [site.measure(lambda: read_all(read, batches, len(batches)))]


def in_rclone(site: Site, values: Values) -> list[Cost]:
    count = min(SAMPLE, values.count)
    with site.peer("rclone", values.objects(site)) as directory:
        paths = shuffled(sorted(directory.iterdir()))[:count]
        return [site.measure(lambda: read_all(values.is_in, paths, count)).times(values.count / count)]


def in_shards(site: Site, values: Values) -> list[Cost]:
    shards = shuffled(values.shards(site))

    def read(first: int) -> bool:
        samples = webdataset.WebDataset(shards[first::READERS], shardshuffle=False).shuffle(SHUFFLE_BUFFER)
        return sum(values.is_at(int(sample["__key__"]), sample["bin"]) for sample in samples) == values.count // READERS

    return [site.measure(lambda: read_all(read, range(READERS), READERS))]


def on_hub(site: Site, values: Values, read: Callable[[Path, Values], bool]) -> list[Cost]:
    directory = site.rig.prepared(f"s3/hub/{values.name}", lambda root: values.write_table(root / values.name))
    with counter(hub.__file__, str(directory)) as server:
        os.environ["HF_ENDPOINT"] = server.endpoint
        with site.lancefs(values.name, base=f"hf://datasets/{hub.REPOSITORY}") as latest:
            return [server.measure(lambda: read(latest / "files", values))]


def report(site: Site, title: str, values: Values, contenders: Mapping[str, Callable[[], list[Cost]]]) -> None:
    (costs,) = site.compare(contenders)
    share = costs["lancefs"].size / (values.count * values.size)
    print_row(title, *(costs.get(name, "") for name in COLUMNS), f"{share:.2f}×", f"{site.rig.peak_memory:.0f}")


def report_shuffled(site: Site, values: Values) -> None:
    contenders = {
        "lancefs": partial(in_mount, site, values, read_shuffled),
        "pylance": partial(in_pylance, site, values, shuffled(range(values.count))),
    }
    if values.kind == "blob v2":  # the others' files are the same for every kind
        contenders |= {"rclone": partial(in_rclone, site, values), "WebDataset": partial(in_shards, site, values)}
    report(site, f"Shuffled, {values}, {values.kind}", values, contenders)


def report_small_cache(site: Site, values: Values, memory: str) -> None:
    options = f"cache_size={values.count * values.size // 4}", f"memory={memory}"
    for title, view in (
        (f"One reader in order, {values}, a cache of a quarter", ""),
        ("… in `.shuffle/7`", ".shuffle/7"),
    ):
        report(site, title, values, {"lancefs": partial(in_mount, site, values, read_in_order, *options, view=view)})


def run(rig: Rig) -> None:
    print_head("Epoch", *COLUMNS, "Bytes", "Peak MB")
    with open_site(rig) as site:
        report_shuffled(site, PHOTOS)
        report(site, "… over HTTP", PHOTOS, {"lancefs": partial(in_mount, site, PHOTOS, read_shuffled, base=site.web)})
        report(site, "… from the Hub", PHOTOS, {"lancefs": partial(on_hub, site, PHOTOS, read_shuffled)})
        by_class = {
            "lancefs": partial(in_mount, site, PHOTOS, read_by_class, "name={label}/{path}"),
            "pylance": partial(in_pylance, site, PHOTOS, sorted(range(PHOTOS.count), key=lambda row: row % CLASSES)),
        }
        report(site, "… class by class", PHOTOS, by_class)
        for values in Values(2000, 100_000, "binary"), Values(20_000, 2000, "binary"), Values(16, 30_000_000):
            report_shuffled(site, values)
        report_small_cache(site, Values(4096, 32_000, "binary"), "32M")


def run_large(rig: Rig) -> None:
    values = Values(10 * PHOTOS.count, PHOTOS.size)
    print_head("Epoch", *COLUMNS, "Bytes", "Peak MB")
    with open_site(rig) as site:
        report_shuffled(site, values)
        report_small_cache(site, values, "512M")
