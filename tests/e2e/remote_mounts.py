"""Fixtures for mounts that reach S3 through the fault proxy. pylance goes straight to the server."""

import os
import random

import pyarrow as pa
import pytest
from fault_proxy import FaultProxy

MB = 1 << 20
QUICK_RETRIES = {"LANCEFS_HTTP_BACKOFF": "0.001"}


@pytest.fixture(name="proxy")
def proxy_fixture(s3):
    with FaultProxy(s3.port) as proxy:
        yield proxy


@pytest.fixture(name="client")
def client_fixture(proxy, s3_place, machine):
    """Makes programs whose requests pass the proxy."""
    return lambda build="asan", **environment: machine(
        build, **{"AWS_ENDPOINT_URL": proxy.endpoint, **QUICK_RETRIES, **environment}
    )


def random_files(count, size, seed=1):
    generator = random.Random(seed)
    return {f"{number:05}.bin": generator.randbytes(size) for number in range(count)}


def sizes_in(directory):
    with os.scandir(directory) as entries:
        return {entry.name: entry.stat().st_size for entry in entries}


def binary_table(files, metadata=None):
    schema = pa.schema([("path", pa.string()), pa.field("files", pa.large_binary(), metadata=metadata)])
    return pa.table([list(files), list(files.values())], schema=schema)


def photos(count, size):
    """Ten classes, taking turns. pylance compresses each such value by itself, so only a request tells its size."""
    files = random_files(count, size)
    return files, binary_table(files).append_column("label", pa.array([f"c{row % 10}" for row in range(count)]))


def cost_of(proxy, work):
    """Requests and bytes."""
    proxy.take_requests()
    proxy.bytes_sent = 0
    work()
    return len(proxy.requests), proxy.bytes_sent


def disk_usage(directory):
    return sum(path.stat().st_blocks * 512 for path in directory.rglob("*") if path.is_file())


def bucket_of(place):
    return place.root.split("/")[2]


def keys_in(s3, place):
    pages = s3.client.get_paginator("list_objects_v2").paginate(Bucket=bucket_of(place))
    return [entry["Key"] for page in pages for entry in page.get("Contents", [])]


def empty_bucket(s3, place):
    for key in keys_in(s3, place):
        s3.client.delete_object(Bucket=bucket_of(place), Key=key)
