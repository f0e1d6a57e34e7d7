"""Runs the chosen parts, each of which prints a table."""

import argparse
import os
import platform
from collections.abc import Callable
from pathlib import Path

import lance

from . import changes, encodings, ingest, loader, reads, remote, scale, soak, tools, training, upkeep, views
from .rig import Rig

PARTS: dict[str, Callable[[Rig], None]] = {
    "tools": tools.run,
    "busy": tools.run_on_busy_cores,
    "tricks": tools.run_without_tricks,
    "local": reads.run,
    "passthrough": reads.run_passthrough,
    "loader": loader.run,
    "ingest": ingest.run,
    "samples": ingest.run_samples,
    "s3": remote.run,
    "s3-files": remote.files.run,
    "s3-kinds": remote.kinds.run,
    "s3-epochs": remote.epochs.run,
    "s3-large": remote.epochs.run_large,
    "scale": scale.run,
    "walks": scale.walks,
    "changes": changes.run,
    "upkeep": upkeep.run,
    "encodings": encodings.run,
    "views": views.run,
    "training": training.run,
    "soak": soak.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--beside", type=Path, metavar="PROGRAM", help="another build of lancefs, to compare on a disk")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    machine = f"{os.cpu_count()} cores, Linux {platform.release()}, pylance {lance.__version__}"
    print(f"{machine}; medians of {arguments.rounds}")
    for part in arguments.parts or ["tools", "local", "loader", "ingest", "s3"]:
        print(f"\n### {part}\n", flush=True)
        PARTS[part](Rig(arguments.data.resolve(), arguments.rounds, arguments.beside))


main()
