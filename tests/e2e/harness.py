"""Runs the program and its mounts, and reads datasets back through pylance."""

import errno
import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from loopback import LOOPBACK_ONLY

BUILDS = {"release": "LANCEFS_BUILD", "asan": "LANCEFS_ASAN_BUILD", "tsan": "LANCEFS_TSAN_BUILD"}


def is_mounted(path):
    escaped = str(path).replace("\\", "\\134").replace(" ", "\\040")
    return any(line.split(" ")[1] == escaped for line in Path("/proc/self/mounts").read_text().splitlines())


def wait_until(condition, what, seconds=60):
    """For what another process does in its own time. The limit only keeps a failure from hanging."""
    give_up_at = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up_at, f"gave up waiting until {what}"
        time.sleep(0.005)


@contextmanager
def raises_errno(*codes):
    with pytest.raises(OSError) as caught:
        yield caught
    assert caught.value.errno in codes, f"{errno.errorcode[caught.value.errno]}: {caught.value}"


class Mount:
    """A daemon in the foreground. `mount / "latest"` is a path in it."""

    def __init__(self, program, source, path, options):
        self.program, self.path = program, path
        self.log_file = path.with_suffix(".log")
        path.mkdir(exist_ok=True)
        flags = [word for option in options for word in ("-o", option)]
        with self.log_file.open("w") as log:
            command = [*program.wrapper, program.path, "mount", "-f", source, path, *flags]
            self.process = subprocess.Popen(command, env=program.environment, stdout=log, stderr=log)
        wait_until(lambda: is_mounted(path) or self.process.poll() is not None, "it is mounted")
        assert self.process.poll() is None, self.log()

    def __truediv__(self, below):
        return self.path / below

    def __fspath__(self):
        return str(self.path)

    def log(self):
        return self.log_file.read_text(errors="replace")

    def status(self, below="."):
        return self.program.json("status", self / below)

    def commit(self, message="A test", below="."):
        """Commits as a shell would, and returns the head's number."""
        with open(self / below / "commit", "wb", buffering=0) as commit:
            commit.write(message.encode() + b"\n")
        return int(os.readlink(self / below / "latest").removeprefix("versions/"))

    def bytes_read(self):
        """What the daemon has read so far, requests from the kernel included."""
        return int(Path(f"/proc/{self.process.pid}/io").read_text().split()[1])

    def peak_memory(self):
        return 1024 * int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])

    def kill(self):
        self.process.kill()
        self.process.wait()
        subprocess.run(["fusermount3", "-uz", self.path], check=True)

    def unmount(self):
        """Fails if the daemon crashed, or a sanitizer complained."""
        if self.process.returncode is not None:
            return
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(60) == 0, self.log()
        finally:
            self.process.kill()
            if is_mounted(self.path):
                subprocess.run(["fusermount3", "-uz", self.path], check=False)


class Program:
    """lancefs, with a state and a cache of its own, as on one machine."""

    def __init__(self, home, build="release", environment=()):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.path = Path(os.environ[BUILDS[build]], "lancefs")
        self.wrapper = []  # a command that executes each daemon
        inherited = {key: value for key, value in os.environ.items() if key == "PATH" or key.endswith("SAN_OPTIONS")}
        self.environment = {
            **inherited,
            "HOME": str(self.home),
            **LOOPBACK_ONLY,
            **dict(environment),
        }
        self.mounts = []

    def run(self, *arguments, status=0, **keywords):
        done = subprocess.run(
            [self.path, *map(os.fspath, arguments)],
            env=self.environment,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            **keywords,
        )
        assert done.returncode == status, f"exit {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def mount(self, source, *options):
        self.mounts.append(Mount(self, source, self.home / f"mnt{len(self.mounts)}", options))
        return self.mounts[-1]

    def close(self):
        if self.mounts:
            mount = self.mounts.pop()
            try:
                mount.unmount()
            finally:
                self.close()


class Place:
    """Where a test keeps its datasets: a directory, or a bucket."""

    def __init__(self, root, storage_options=None, environment=()):
        self.root, self.storage_options, self.environment = str(root), storage_options, dict(environment)

    def uri(self, name="data.lance"):
        return f"{self.root}/{name}"

    def write(self, table, name="data.lance", **keywords):
        return lance.write_dataset(table, self.uri(name), storage_options=self.storage_options, **keywords)

    def open(self, name="data.lance", **keywords):
        return lance.dataset(self.uri(name), storage_options=self.storage_options, **keywords)


def blob_table(files, column="files", **others):
    """A table with a path and a blob v2 column, from {path: bytes or None}."""
    return pa.table(
        {"path": pa.array(list(files), pa.string()), column: lance.blob_array(list(files.values())), **others}
    )


def lance_files(dataset, column="files", name="path"):
    """{name: bytes} for the non-null values of a blob or binary column, as pylance reads them."""
    table = dataset.to_table(columns=[name, column], with_row_address=True)
    rows = [row for row in table.to_pylist() if row[column] is not None]
    assert len({row[name] for row in rows}) == len(rows), "a name is there twice"
    if not rows or isinstance(rows[0][column], bytes):
        return {row[name]: row[column] for row in rows}
    blobs = dataset.take_blobs(column, addresses=[row["_rowaddr"] for row in rows])
    return {row[name]: blob.read() for row, blob in zip(rows, blobs, strict=True)}


def files_under(directory):
    """{relative path: bytes}, with a symlink's target for its bytes. A directory that cannot be listed fails."""
    found = {}
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                found |= {f"{entry.name}/{below}": data for below, data in files_under(entry.path).items()}
            else:
                found[entry.name] = os.fsencode(os.readlink(entry)) if entry.is_symlink() else Path(entry).read_bytes()
    return found


def write_files(directory, files):
    for name, data in files.items():
        path = Path(directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
