"""One row of the benchmark."""

from dataclasses import dataclass, replace

from benchmarks.attack_networks import installed
from benchmarks.files import Files
from benchmarks.measuring import Setup


@dataclass(frozen=True)
class Peer:
    name: str
    setup: Setup


@dataclass(frozen=True)
class Case:
    name: str
    images: int
    setup: Setup
    peer: Peer | None = None


def peer(module: str, setup: Setup) -> Peer | None:
    """Another library at the same work, if it is installed."""
    return Peer(module, setup) if installed(module) else None


def at_most(files: Files, count: int) -> Files:
    return replace(files, count=min(files.count, count))
