"""How much of a table is fetched, for each way to store values and for small, usual and large ones."""

import os
import random
from functools import partial
from pathlib import Path

from ..rig import LANCEFS, Rig
from ..rig import run as run_command
from .epochs import in_mount, on_hub, read_shuffled
from .servers import Cost, Site, open_site, print_head, print_row
from .values import KINDS, Values

TABLES = [
    *(Values(2000, 100_000, kind) for kind in KINDS),
    *(Values(20_000, 2000, kind) for kind in ("binary", "blob v2", "text")),
    *(Values(16, 30_000_000, kind) for kind in ("binary", "blob v2", "text")),
]


def has_sizes(directory: Path, values: Values) -> bool:
    return [path.stat().st_size for path in directory.iterdir()] == [values.size] * values.count


def costs_of(site: Site, values: Values, name: str) -> list[Cost]:
    def read_some() -> bool:
        paths = sorted((latest / "files").iterdir())
        return all(map(values.is_in, random.Random(1).sample(paths, max(values.count // 100, 1))))

    with site.lancefs(name) as latest:
        costs = [site.measure(lambda: len(os.listdir(latest / "files")) == values.count)]
        costs.append(site.measure(lambda: has_sizes(latest / "files", values)))
    with site.lancefs(name, keeps_cache=True) as latest:
        costs.append(site.measure(lambda: has_sizes(latest / "files", values)))
    with site.lancefs(name) as latest:
        costs.append(site.measure(read_some))
    with site.lancefs(name) as latest:
        costs.append(site.measure(lambda: read_shuffled(latest / "files", values)))
    with site.lancefs(name) as latest:
        costs.append(
            site.measure(lambda: f"{values.count} files" in run_command(LANCEFS, "prefetch", latest / "files"))
        )
    return costs


def run(rig: Rig) -> None:
    print_head("Table", "Names", "Then sizes", "On the next mount", "A random 1%", "A shuffled epoch", "`prefetch`")
    with open_site(rig) as site:
        for values in TABLES:
            name, size = values.table(site)
            cells = (f"{cost.size / size:.1%} ({cost.requests:,})" for cost in costs_of(site, values, name))
            print_row(f"{values}, {values.kind}", *cells)
        values = Values(2000, 100_000, "binary")
        (costs,) = site.compare(
            {"S3": partial(in_mount, site, values, has_sizes), "Hub": partial(on_hub, site, values, has_sizes)}
        )
    print(f"\nThe sizes of {values} of binary take {costs['S3']} on S3, and {costs['Hub']} on the Hub.")
