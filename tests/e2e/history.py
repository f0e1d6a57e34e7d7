"""What the tests of branches, restores and gc share."""

import os
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import lance
from fault_proxy import FaultProxy
from harness import blob_table, files_under, lance_files, write_files

PACKED = b"packed" * 20_000
DEDICATED = b"dedicated" * 500_000


def checkout(place, branch=None, version=None, name="data.lance"):
    dataset = place.open(name)
    return dataset.checkout_version((branch, version)) if branch or version else dataset


def write_with_extra_bases(place, media):
    """The data files go to the base `shelf`, and `clip` is an external blob in the base `media`."""
    media.mkdir()
    (media / "clip").write_bytes(b"external")
    bases = [lance.DatasetBasePath(place.uri("shelf"), name="shelf"), lance.DatasetBasePath(str(media), name="media")]
    table = blob_table({"packed": PACKED, "clip": (media / "clip").as_uri()})
    place.write(table, data_storage_version="2.2", initial_bases=bases, target_bases=["shelf"])


def directory_of(branch):
    return f"branches/{branch.replace('/', '%2F')}" if branch else "."


def commit_files(mount, files, branch=None, remove=()):
    column = mount / directory_of(branch) / "staging/files"
    write_files(column, files)
    for name in remove:
        (column / name).unlink()
    return mount.commit(below=directory_of(branch))


def read_both(mount, place, branch=None, version=None):
    """A version's files, on which the mount and pylance must agree."""
    dataset = checkout(place, branch, version)
    dataset.validate()
    files = lance_files(dataset)
    assert (
        files_under(mount / directory_of(branch) / (f"versions/{version}" if version else "latest") / "files") == files
    )
    return files


def lance_cleanup(dataset):
    return dataset.cleanup_old_versions(timedelta(0), delete_unverified=True, error_if_tagged_old_versions=False)


def stored_files(root):
    return {str(path.relative_to(root)) for path in Path(root).rglob("*") if path.is_file()}


def make_old(*paths, days=8):
    then = time.time() - days * 86400
    for path in paths:
        for each in [Path(path), *Path(path).rglob("*")]:
            os.utime(each, (then, then))


@contextmanager
def intercepted(machine, s3, hook):
    """A program each of whose requests to S3 waits for `hook(request)`, one at a time."""
    failures = []

    def call(request):
        try:
            hook(request)
        except BaseException as failure:
            failures.append(failure)
        return False

    with FaultProxy(s3.port) as proxy:
        proxy.inject("pass", when=call)
        yield machine("asan", **s3.environment(proxy.endpoint))
    if failures:
        raise failures[0]


def once(method, part, action):
    """A hook that acts before the first such request. Its `waiting` is empty afterwards."""

    def hook(request):
        if hook.waiting and request.method == method and part in request.target:
            hook.waiting.pop()()

    hook.waiting = [action]
    return hook
