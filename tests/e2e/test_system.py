"""mount(8), fstab, systemd, syslog and other users, each in a sandbox where lancefs is installed."""

import json
import re
import socket
import subprocess
from contextlib import closing

import lance
import pyarrow as pa
import pytest
from harness import lance_files, wait_until
from sandbox import WORK, Sandbox

FILL = """
lancefs init data.lance && mkdir mnt && lancefs mount data.lance mnt
echo hello > mnt/staging/files/a && echo First > mnt/commit && lancefs umount mnt
"""
SOURCE, MOUNT = f"{WORK}/data.lance", f"{WORK}/mnt"


@pytest.fixture
def box():
    with closing(Sandbox()) as sandbox:
        sandbox.install()
        sandbox.run(FILL, "owner")
        yield sandbox


@pytest.fixture
def listener(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listening:
        listening.bind(str(tmp_path / "s"))
        listening.settimeout(60)
        yield listening


def mounted(box):
    found = box.run(f"findmnt --json --list --output SOURCE,FSTYPE,OPTIONS --mountpoint {MOUNT} || true")
    return json.loads(found)["filesystems"] if found else []


def daemon_pid(box):
    return int(box.run("grep -lE '^(mount.)?(fuse.)?lance' /proc/[0-9]*/comm | cut -d / -f 3"))


@pytest.mark.parametrize("kind", ["lancefs", "fuse.lancefs"])
def test_mount_takes_both_types_and_findmnt_and_df_know_it(box, kind):
    box.run(f"mount -t {kind} data.lance mnt -o noexec,ro")
    [entry] = mounted(box)
    assert (entry["source"], entry["fstype"]) == (SOURCE, "fuse.lancefs")
    assert {"ro", "noexec", "nosuid", "nodev"} <= set(entry["options"].split(","))
    assert box.run("cat mnt/latest/files/a") == "hello\n"
    ours, disk = (box.run(f"df --output=source,size,used {path} | tail -1").split() for path in ("mnt", "."))
    assert ours == [SOURCE, *disk[1:]]
    box.run("umount mnt")
    assert not mounted(box)


def test_df_offers_no_more_room_than_staging_has(box):
    box.run("mkdir small && mount -t tmpfs -o size=4M small small && lancefs mount data.lance mnt -o state_dir=small")
    assert box.run("df --block-size=1M --output=avail mnt | tail -1").strip() == "4"


def test_fstab_lines_with_generic_options_mount_once(box):
    options = "defaults,nofail,_netdev,noatime,nodev,comment=a,x-systemd.mount-timeout=30,X-mount.mkdir,name=path"
    box.run(f"rmdir mnt; echo 'file://{SOURCE}/ {MOUNT} lancefs {options} 0 0' > /etc/fstab")
    box.run(f"echo '{SOURCE} {WORK}/other fuse.lancefs noauto 0 0' >> /etc/fstab")
    assert box.run("mount -a && mount -a && cat mnt/latest/files/a") == "hello\n"
    assert len(mounted(box)) == 1
    assert "mount it again" in box.run("mount -o remount,ro mnt", status=1)


def test_systemd_makes_units_of_an_fstab_line_whose_options_the_helper_takes(box):
    box.run(f"echo '{SOURCE} {MOUNT} lancefs noauto,x-systemd.automount,x-systemd.idle-timeout=60 0 0' > /etc/fstab")
    box.run("mkdir units; /lib/systemd/system-generators/systemd-fstab-generator $PWD/units $PWD/units $PWD/units")
    assert f"Where={MOUNT}" in box.run("cat units/run-work-mnt.automount")
    unit = dict(re.findall(r"^(\w+)=(.*)$", box.run("cat units/run-work-mnt.mount"), re.MULTILINE))
    box.run("mount {What} {Where} -t {Type} -o {Options}".format_map(unit), HOME=None)
    assert box.run("cat mnt/latest/files/a") == "hello\n"


def test_the_flags_of_mount_reach_the_helper(box):
    assert f"would mount {SOURCE} on {MOUNT}" in box.run("mount -fv -t lancefs data.lance mnt")
    assert "unknown option 'bogus'" in box.run("mount -f -t lancefs data.lance mnt -o bogus", status=1)
    assert "does not exist" in box.run("mount -t lancefs nothing.lance mnt", status=32)
    assert "usage" in box.run("mount.lancefs data.lance", status=1)
    assert not mounted(box)
    box.run("mount -s -n -r -t lancefs data.lance mnt -o bogus")
    assert mounted(box)[0]["options"].startswith("ro,")
    box.run("umount mnt; mount.fuse.lancefs data.lance mnt -t fuse.lancefs -w; umount mnt")
    script = f"""
        mkfifo made; unshare --mount sh -c 'echo $$ > made; exec sleep 600' >/dev/null 2>&1 &
        read -r pid < made
        mount -N $pid -t lancefs {SOURCE} {MOUNT}
        nsenter --target $pid --mount cat {MOUNT}/latest/files/a
    """
    assert box.run(script) == "hello\n" and not mounted(box)


def test_roots_staged_work_is_in_one_place_at_boot_and_from_a_shell(box):
    box.run("mount -t lancefs data.lance mnt && echo kept > mnt/staging/files/b && lancefs umount mnt", HOME=None)
    assert box.run("stat -c %a /var/lib/lancefs") == "700\n"
    assert box.run("mount -t lancefs data.lance mnt && cat mnt/staging/files/b && umount mnt") == "kept\n"
    assert "files/b" in box.run("lancefs status data.lance", HOME=None)


def test_a_user_with_no_home_variable_finds_their_staged_work(box):
    box.run("lancefs mount data.lance mnt && echo kept > mnt/staging/files/b && lancefs umount mnt", "owner")
    assert "files/b" in box.run("lancefs status data.lance", "owner", HOME=None)


def test_a_user_with_nowhere_to_write_can_read_and_is_told_why_they_cannot_stage(box):
    box.run("rm -r /run/home/owner")
    assert box.run("lancefs mount data.lance mnt && cat mnt/latest/files/a", "owner", HOME=None) == "hello\n"
    box.run("touch mnt/staging/files/b", "owner", status=1)
    assert "state_dir=" in box.run("cat mnt/status", "owner")


def test_an_ordinary_user_mounts_through_fusermount_and_nobody_else_gets_in(box, tmp_path):
    box.run("lancefs mount data.lance mnt && echo more > mnt/staging/files/b && lancefs commit mnt", "owner")
    assert "user_id=61001" in mounted(box)[0]["options"]
    assert "Permission denied" in box.run("cat mnt/latest/files/a", "reader", status=1)
    assert "must be yours" in box.run("lancefs umount mnt", "reader", status=1)
    assert "--lazy" in box.run("exec 3< mnt/latest/files/a; lancefs umount mnt", "owner", status=1)
    box.run("lancefs umount mnt")
    assert not mounted(box)
    assert lance_files(lance.dataset(box.fetch("data.lance", tmp_path))) == {"a": b"hello\n", "b": b"more\n"}


@pytest.mark.parametrize(("user", "unmount"), [("root", "umount"), ("owner", "fusermount3 -u")])
def test_after_a_long_walk_another_process_frees_the_kernels_files(box, tmp_path, user, unmount):
    def holds_a_mount():
        script = "for comm in $(grep -lx fuse-holder /proc/[0-9]*/comm); do cat ${comm%comm}fdinfo/* || true; done"
        return "\nflags:\t010" in box.run(f"({script}) 2>/dev/null")  # O_PATH

    lance.write_dataset(pa.table({"files": [b"x"] * 60_000}), tmp_path / "many.lance")
    box.run(f"cp -r {tmp_path}/many.lance . && chown -R owner many.lance")
    assert box.run("lancefs mount many.lance mnt && find mnt/latest/files -type f | wc -l", user) == "60000\n"
    wait_until(holds_a_mount, "the holder has its copy")
    box.run(f"{unmount} mnt", user)
    alive = "cat /proc/[0-9]*/stat 2>/dev/null | grep -E '^[0-9]+ .(lancefs|fuse-[a-z]+). [^Z]' || true"
    wait_until(lambda: not box.run(alive), "the daemon and the holder have ended")


def test_a_user_mounts_a_line_of_fstab(box):
    box.run(f"echo '{SOURCE} {MOUNT} lancefs noauto,user 0 0' > /etc/fstab")
    assert box.run(f"mount {MOUNT} && cat mnt/latest/files/a && umount {MOUNT}", "owner") == "hello\n"
    assert not mounted(box)


def test_a_user_is_told_what_they_lack(box):
    assert "add the line user_allow_other" in box.run("lancefs mount data.lance mnt -o allow_other", "owner", status=1)
    assert "you need write access" in box.run("lancefs mount data.lance mnt", "reader", status=1)
    box.run("mv /usr/bin/fusermount3 /usr/bin/elsewhere")
    assert "fuse3" in box.run("lancefs mount data.lance mnt", "owner", status=1)
    box.run("chmod 600 /dev/fuse")
    assert "0666" in box.run("lancefs mount data.lance mnt", "owner", status=1)
    box.run("rm /dev/fuse")
    assert "there is no /dev/fuse" in box.run("lancefs mount data.lance mnt", status=1)


@pytest.mark.parametrize("mounter", ["owner", "root"])
def test_with_allow_other_others_read_and_change_nothing(box, mounter):
    box.run("echo user_allow_other > /etc/fuse.conf")
    box.run("lancefs mount data.lance mnt -o allow_other && mkdir mnt/tags/v1", mounter)
    box.run("cd mnt/staging/files; mkdir -m 777 open; echo staged > open/b; chmod 666 open/b", mounter)
    box.run("(umask 077; echo secret > mnt/staging/files/private); echo Second > mnt/commit", mounter)
    box.run("echo more >> mnt/staging/files/open/b; chmod 777 mnt/staging/files/open", mounter)
    state = "cat mnt/staging/files/open/b; ls -R mnt/staging mnt/versions/ mnt/tags mnt/branches; lancefs log mnt"
    before = box.run(state, mounter)
    assert box.run("cat mnt/tags/v1/files/a mnt/latest/files/open/b", "reader") == "hello\nstaged\n"
    for refused in (
        "cat mnt/latest/files/private",
        "echo x > mnt/staging/files/new",
        "echo x > mnt/staging/files/open/new",
        "echo x >> mnt/staging/files/open/b",
        "truncate -s 0 mnt/staging/files/open/b",
        "rm mnt/staging/files/open/b",
        "mv mnt/staging/files/open/b mnt/staging/files/open/c",
        "setfattr -n user.path -v c mnt/staging/files/open/b",
        "echo Theirs > mnt/commit",
        "mkdir mnt/tags/theirs",
        "mkdir mnt/branches/theirs",
        "rmdir mnt/tags/v1",
        "cat mnt/.lancefs",
    ):
        assert "Permission denied" in box.run(refused, "reader", status=1), refused
    for command in ("commit mnt", "discard mnt", "tag mnt theirs"):
        assert "another user's" in box.run(f"lancefs {command}", "reader", status=1)
    assert box.run(state, mounter) == before


@pytest.mark.parametrize("user", ["root", "owner"])
def test_the_mount_point_of_a_killed_daemon_is_recovered(box, user):
    def kill():
        box.run(f"kill -KILL {daemon_pid(box)}; while stat -f mnt &>/dev/null; do sleep 0.01; done", user)

    box.run("lancefs mount data.lance mnt && echo kept > mnt/staging/files/b", user)
    kill()
    assert "mount it again" in box.run("lancefs status mnt", user, status=1)
    assert box.run("lancefs mount data.lance mnt/ 2>/dev/null && cat mnt/staging/files/b", user) == "kept\n"
    assert len(mounted(box)) == 1
    kill()
    box.run("lancefs umount mnt", user)
    assert not mounted(box)


@pytest.mark.parametrize("user", ["root", "owner"])
def test_force_frees_the_callers_of_a_frozen_daemon_and_of_no_other(box, user):
    box.run("mountpoint -q /sys/fs/fuse/connections || mount -t fusectl none /sys/fs/fuse/connections")
    box.run("lancefs mount data.lance mnt && echo kept > mnt/staging/files/b", user)
    frozen = daemon_pid(box)
    box.run(f"mkdir other && lancefs mount data.lance other -o ro && kill -STOP {frozen}", user)
    with subprocess.Popen(box.command("exec 3<mnt/.", user), stderr=subprocess.PIPE, text=True) as caller:
        wait_until(lambda: box.run("grep -lE 'fuse|request_wait' /proc/[0-9]*/wchan || true"), "a caller waits")
        box.run("lancefs umount --force mnt 2>/dev/null", "reader", status=1)
        assert mounted(box) and caller.poll() is None
        assert box.run("lancefs umount --force mnt", user) == ""
        assert "connect" in caller.communicate()[1]
    assert not mounted(box)
    assert box.run("cat other/latest/files/a", user) == "hello\n"
    box.run(f"kill -KILL {frozen}; while [ -e /proc/{frozen}/fd/0 ]; do sleep 0.01; done")
    assert box.run("lancefs mount data.lance mnt && cat mnt/staging/files/b", user) == "kept\n"

    box.run("mkdir -p top/m && lancefs mount data.lance top/m -o ro && mount -t tmpfs none top && mkdir top/m")
    assert "hides" in box.run("lancefs umount --force top/m", status=1)
    assert box.run("umount top && cat top/m/latest/files/a") == "hello\n"


def test_a_source_that_cannot_be_written_takes_no_work(box):
    def expect_read_only(cause, user):
        assert cause in box.run("lancefs mount data.lance mnt -o rw", user)
        assert "ro" in mounted(box)[0]["options"].split(",")
        assert box.run("cat mnt/latest/files/a && lancefs umount mnt", user) == "hello\n"
        assert cause in box.run("lancefs restore data.lance 1 files", user, status=1)

    box.run("chmod a-w data.lance/_versions")
    expect_read_only("_versions cannot be written: Permission denied", "owner")
    box.run("mkdir db && cp -a data.lance db/ && lancefs init db/open.lance && lancefs mount db mnt", "owner")
    assert "Read-only" in box.run("echo b > mnt/data/staging/files/b", "owner", status=1)
    box.run("echo b > mnt/open/staging/files/b && echo Done > mnt/open/commit && lancefs umount mnt", "owner")
    box.run("mount --bind -o ro data.lance data.lance")
    expect_read_only("Read-only file system", "root")


def test_auto_unmount_clears_up_after_a_killed_daemon(box):
    box.run("lancefs mount data.lance mnt -o auto_unmount,allow_other")
    box.run(f"kill -KILL {daemon_pid(box)}")
    wait_until(lambda: not mounted(box), "it is unmounted")


@pytest.mark.parametrize("ending", ["umount mnt", "kill -TERM {pid}"])
def test_the_daemon_logs_to_syslog_with_levels_and_ends_cleanly(box, listener, ending):
    def logged():
        priority, text = re.fullmatch(r"<(\d+)>.* lancefs\[\d+\]: (.*)", listener.recv(4096).decode()).groups()
        return int(priority) - 24, text  # the facility is daemon

    box.run(f"ln -s {listener.getsockname()} /dev/log; lancefs mount data.lance mnt; echo kept > mnt/staging/files/b")
    assert logged() == (6, f"mounted {SOURCE} on {MOUNT}")
    box.run("rm mnt/latest/files/a", status=1)
    level, text = logged()
    assert level == 4 and "staging/" in text
    box.run("truncate -s 0 data.lance/data/*.lance; cat mnt/latest/files/a", status=1)
    assert logged()[0] == 3
    box.run(ending.format(pid=daemon_pid(box)))
    while (line := logged())[0] == 3:
        pass
    assert line == (6, f"unmounted {MOUNT}") and not mounted(box)


@pytest.mark.parametrize("manager", ["system", "user"])
def test_the_systemd_template_is_valid_and_its_command_signals_readiness(box, listener, manager):
    path = f"/usr/local/lib/systemd/{manager}/lancefs@.service"
    assert box.run(f"systemd-analyze --{manager} --man=no verify lancefs@a.service", XDG_RUNTIME_DIR=WORK) == ""
    unit = dict(re.findall(r"^(\w+)=(.*)$", box.run(f"cat {path}"), re.MULTILINE))
    assert unit["Type"] == "notify"
    environment = dict(each.split("=") for each in unit["Environment"].split())
    environment |= {"SOURCE": SOURCE, "MOUNT_POINT": MOUNT, "NOTIFY_SOCKET": listener.getsockname()}
    script = f"JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec {unit['ExecStart']}"
    with subprocess.Popen(box.command(script, **environment), stderr=subprocess.PIPE, text=True) as service:
        try:
            assert listener.recv(100) == b"READY=1"
            assert box.run("cat mnt/latest/files/a") == "hello\n"
        finally:
            box.run(f"kill -TERM {daemon_pid(box)}")
        assert service.stderr.read() == f"<6>mounted {SOURCE} on {MOUNT}\n<6>unmounted {MOUNT}\n"
    assert service.returncode == 0 and not mounted(box)
