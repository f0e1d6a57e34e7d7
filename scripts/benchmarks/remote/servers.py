"""The servers, and what a workload costs at them."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import fault_proxy
import lance
from s3_server import KEY_ID, REGION, SECRET, S3Server

from ..rig import Rig, require, run

BUCKET = "bench"
LATENCY = 0.02
# Anyone may read the bucket, so that it is a web server too.
POLICY = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{BUCKET}/*"}


class Cost(NamedTuple):
    seconds: float
    requests: float
    size: float

    def times(self, factor: float) -> "Cost":
        return Cost(*(figure * factor for figure in self))

    def __str__(self) -> str:
        duration = f"{self.seconds * 1000:.0f} ms" if self.seconds < 1 else f"{self.seconds:.3g} s"
        return f"{duration} ({self.requests:,.0f})"


class Counter:
    """A server in a process of its own, which prints its address and answers each line with its traffic."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.questions, self.answers = process.stdin, process.stdout
        self.endpoint: str = self.answers.readline().strip()

    def traffic(self) -> tuple[int, int]:
        """The requests and bytes since the previous call, with what is still being fetched ahead."""
        requests = size = 0
        while True:
            time.sleep(3 * LATENCY)
            print(file=self.questions, flush=True)
            more = json.loads(self.answers.readline())
            if not any(more.values()):
                return requests, size
            requests, size = requests + more["requests"], size + more["bytes"]

    def measure(self, work: Callable[[], bool]) -> Cost:
        """`work` says whether it found what it should."""
        self.traffic()
        started = time.perf_counter()
        is_right = work()
        cost = Cost(time.perf_counter() - started, *self.traffic())
        require(is_right, "other names, sizes or bytes were read than were stored")
        return cost


@contextmanager
def counter(*arguments: str) -> Iterator[Counter]:
    command = [sys.executable, *arguments, f"--latency={LATENCY}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Counter(process)


class Site:
    """MinIO behind a proxy. Its bucket is kept from run to run."""

    def __init__(self, rig: Rig, server: S3Server, proxy: Counter) -> None:
        self.rig, self.server, self.measure = rig, server, proxy.measure
        self.endpoint = proxy.endpoint
        self.web = f"{proxy.endpoint}/{BUCKET}"

    def upload(self, name: str, make: Callable[[Path], object]) -> int:
        """Makes a folder of the bucket unless it is there, and gives its size."""

        def make_and_move(directory: Path) -> None:
            make(directory)
            options = [f"--s3-endpoint={self.server.endpoint}", "--transfers=16", "--no-check-dest", "--s3-no-head"]
            run("rclone", "move", *options, "--s3-upload-cutoff=4G", directory, f"s3:{BUCKET}/{name}")

        self.rig.prepared(f"s3/uploads/{name}", make_and_move)
        pages = self.server.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{name}/")
        return sum(entry["Size"] for page in pages for entry in page.get("Contents", []))

    def dataset(self, name: str) -> lance.LanceDataset:
        return lance.dataset(f"s3://{BUCKET}/{name}", storage_options=self.server.storage_options(self.endpoint))

    @contextmanager
    def lancefs(
        self, name: str, *options: str, base: str = f"s3://{BUCKET}", keeps_cache: bool = False
    ) -> Iterator[Path]:
        """The latest version, opened."""
        if not keeps_cache:
            self.rig.forget()
        with self.rig.lancefs(f"{base}/{name}", "ro", "refresh=3600", *options) as mount:
            (mount.path / "latest/files").stat()
            yield mount.path / "latest"

    @contextmanager
    def peer(self, contender: str, folder: str) -> Iterator[Path]:
        self.rig.forget()
        self.server.client.put_object(Bucket=BUCKET, Key=f"{folder}/")  # or s3fs would not see it
        # Without --use-server-modtime rclone asks for each file's time, and lists a hundred times slower.
        rclone = ["--read-only", "--use-server-modtime", "--vfs-cache-mode=full", f"--cache-dir={self.rig.scratch}"]
        command = {
            "s3fs": ["s3fs", "-o", f"ro,use_path_request_style,url={self.endpoint}", BUCKET],
            "rclone": ["rclone", "mount", "--daemon", *rclone, f"s3:{BUCKET}"],
        }[contender]
        with self.rig.peer(*command) as point:
            (point / folder).stat()
            yield point / folder

    def compare(self, contenders: Mapping[str, Callable[[], Sequence[Cost]]]) -> list[dict[str, Cost]]:
        """As the rig does, for each workload that the contenders run."""

        def flattened(contender: Callable[[], Sequence[Cost]]) -> Callable[[], list[float]]:
            return lambda: list(chain.from_iterable(contender()))

        medians = iter(self.rig.compare({name: flattened(contender) for name, contender in contenders.items()}))
        workloads = zip(medians, medians, medians, strict=True)
        return [{name: Cost(*(figures[name] for figures in three)) for name in three[0]} for three in workloads]


def environment(server: S3Server, endpoint: str, home: Path) -> dict[str, str]:
    """With nothing of the user's own that could lead a client elsewhere."""
    rclone = {"TYPE": "s3", "PROVIDER": "Minio", "ENDPOINT": endpoint, "REGION": REGION}
    rclone |= {"ACCESS_KEY_ID": KEY_ID, "SECRET_ACCESS_KEY": SECRET}
    return {
        **{name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LANCEFS_BUILD")},
        **server.environment(endpoint),
        **{f"RCLONE_CONFIG_S3_{name}": value for name, value in rclone.items()},
        "RCLONE_CONFIG": os.devnull,
        "AWSACCESSKEYID": KEY_ID,  # as older releases of s3fs spell them
        "AWSSECRETACCESSKEY": SECRET,
        "HOME": str(home),
    }


@contextmanager
def open_site(rig: Rig) -> Iterator[Site]:
    with S3Server(rig.data / "s3/server") as server, counter(fault_proxy.__file__, str(server.port)) as proxy:
        require(server.is_minio, "the S3 server is not MinIO; install micromamba and remove build/s3-server")
        if not server.client.list_buckets()["Buckets"]:
            server.client.create_bucket(Bucket=BUCKET)
        server.client.put_bucket_policy(
            Bucket=BUCKET, Policy=json.dumps({"Version": "2012-10-17", "Statement": [POLICY]})
        )
        with mock.patch.dict(os.environ, environment(server, proxy.endpoint, rig.scratch), clear=True):
            yield Site(rig, server, proxy)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")
