"""Mounts of an object store, a web server and the Hub, each of which is on loopback and 20 ms away."""

from ..rig import Rig
from . import epochs, files, kinds

__all__ = ["epochs", "files", "kinds", "run"]


def run(rig: Rig) -> None:
    for part in files.run, kinds.run, epochs.run, epochs.run_large:
        part(rig)
        print()
