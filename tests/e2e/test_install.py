"""The main job from the Debian package, and from a fresh clone, each away from the checkout."""

import os
import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import lance
import pytest
from harness import is_mounted, lance_files
from sandbox import Sandbox

ROOT = Path(__file__).parents[2]
MAIN_JOB = """
mkdir mnt Pictures && seq 1000000 > Pictures/big && echo small > Pictures/small
lancefs init photos.lance && {mount} photos.lance mnt
trap 'lancefs umount mnt' EXIT
cp -r Pictures mnt/staging/files/ && echo "First import" > mnt/commit
mkdir mnt/tags/v1 && diff -r Pictures mnt/tags/v1/files/Pictures
"""


def check_main_job(path):
    dataset = lance.dataset(path, version="v1")
    dataset.validate()
    big = "".join(f"{number + 1}\n" for number in range(1_000_000)).encode()
    assert lance_files(dataset) == {"Pictures/big": big, "Pictures/small": b"small\n"}


def run(*command, **keywords):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **keywords)
    assert done.returncode == 0, done.stdout
    return done.stdout


def clone(place):
    """A release's archive has no repository, so one is made of it."""
    origin = ROOT
    if not (ROOT / ".git").exists():
        origin = place.with_name("origin")
        git = ("git", f"--git-dir={origin}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test")
        for step in (["init"], ["add", "--all"], ["commit", "--message=All"]):
            run(*git, *step, cwd=ROOT)
    settings = place.with_name("gitconfig")
    settings.write_text("[safe]\ndirectory = *\n")  # the checkout may be another user's
    run("git", "clone", "--quiet", origin, place, env=os.environ | {"GIT_CONFIG_GLOBAL": str(settings)})


def demo(checkout, *arguments, environment):
    """Returns what it printed, having followed its advice on unmounting."""
    output = run(checkout / "scripts/demo", *arguments, cwd="/", env=environment)
    mount = Path(re.search(r"Look around: +cd (.*)", output)[1])
    try:
        assert (mount / "tags/v1/files/Pictures").is_dir()
    finally:
        run("bash", "-c", re.search(r"Unmount: +(.*)", output)[1], env=environment)
    assert not is_mounted(mount)
    return output


@pytest.mark.timeout(900)
def test_a_clone_runs_the_demo_installs_and_does_the_main_job(tmp_path):
    checkout, prefix, elsewhere = tmp_path / "clone", tmp_path / "prefix", tmp_path / "elsewhere"
    elsewhere.mkdir()
    clone(checkout)
    # Without optimisation it builds in a third of the time.
    environment = {"PATH": os.environ["PATH"], "HOME": elsewhere, "TMPDIR": tmp_path, "CMAKE_BUILD_TYPE": "None"}
    assert "The bytes are the same.\n" in demo(checkout, environment=environment)
    assert run("git", "status", "--porcelain", cwd=checkout) == ""
    run("cmake", "--install", checkout / "build/demo", "--prefix", prefix)
    installed = environment | {"PATH": f"{prefix}/bin:{prefix}/sbin:{os.environ['PATH']}"}
    hidden = checkout.rename(tmp_path / "hidden")
    run("bash", "-euc", MAIN_JOB.format(mount="lancefs mount"), cwd=elsewhere, env=installed)
    check_main_job(elsewhere / "photos.lance")
    assert run(prefix / "sbin/mount.lancefs", "--version") == run(prefix / "bin/lancefs", "--version")
    user = {"HOME": elsewhere, "XDG_DATA_HOME": prefix / "share"}
    searched = run("systemd-analyze", "--user", "unit-paths", env=user).split()
    assert any(f"{prefix}/bin/" in unit.read_text() for place in searched for unit in Path(place).glob("lancefs@*"))
    hidden.rename(checkout)
    assert '"First import"' in demo(checkout, elsewhere / "photos.lance", "-o", "ro", environment=environment)
    shutil.rmtree(checkout)


def test_the_debian_package_installs_does_the_main_job_and_goes_without_trace(tmp_path):
    run("cpack", "--config", Path(os.environ["LANCEFS_BUILD"], "CPackConfig.cmake"), "-B", tmp_path)
    [package] = tmp_path.glob("lancefs_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    for needed in ("fuse3", "libcurl4", "libssl", "libarchive13", "libfuse3", "libprotobuf-c", "libzstd", "libc6"):
        assert re.search(rf"(^|, ){needed}", depends), needed
    with closing(Sandbox()) as box:
        box.run(f"dpkg --no-triggers --path-include='*' --install {package}")
        files = box.run("dpkg --listfiles lancefs | grep lancefs").split()
        assert {
            "/usr/bin/lancefs",
            "/usr/sbin/mount.fuse.lancefs",
            "/usr/lib/systemd/system/lancefs@.service",
            "/usr/share/bash-completion/completions/lancefs",
            "/usr/share/zsh/vendor-completions/_lancefs",
            "/usr/share/fish/vendor_completions.d/lancefs.fish",
        } <= set(files)
        assert "ExecStart=/usr/bin/lancefs " in box.run("cat /usr/lib/systemd/user/lancefs@.service")
        assert box.run("mandoc -T lint -W error /usr/share/man/man[18]/*lancefs.[18]") == ""
        assert "autocommit=SECONDS" in box.run("cat /usr/share/man/man1/lancefs.1")
        box.run(MAIN_JOB.format(mount="mount -t lancefs"), PATH="/usr/sbin:/usr/bin:/sbin:/bin")
        check_main_job(box.fetch("photos.lance", tmp_path))
        box.run("dpkg --no-triggers --remove lancefs")
        assert box.run(f"ls -d {' '.join(files)} 2>/dev/null || true") == ""
