#include "fs/cli/mount_table.h"

#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/base/descriptors.h"
#include "engine/base/fileio.h"
#include "engine/base/text.h"
#include "fs/host/mounts.h"

enum {
    KERNEL_MINOR_BITS = 20
};

int lfs_mount_point_path(char **out, const char *spelling, lfs_error *err)
{
    LFS_AUTOFREE char *path = lfs_strdup(spelling);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/';)
        path[--end] = '\0';
    int result = lfs_canonical_path(out, path, err);
    if (result != -ENOTCONN && result != -ECONNABORTED && result != -EACCES)
        return result;
    LFS_AUTOFREE char *parent = lfs_path_parent(path), *directory = NULL;
    const char *start = *path == '/' ? "/" : ".";
    LFS_TRY(lfs_canonical_path(&directory, *parent ? parent : start, err));
    *out = lfs_path_join(directory, lfs_path_leaf(path));
    return 0;
}

int lfs_mounted_source(char **out, const char *mount_point, lfs_error *err)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table && errno != ENOENT) /* without /proc, nothing is known to be mounted */
        return lfs_fail_errno(err, "cannot read the table of mounts");
    char *source = NULL, line[3 * 4096];
    for (struct mntent entry; table && getmntent_r(table, &entry, line, sizeof line);) {
        if (strcmp(entry.mnt_dir, mount_point) == 0) {
            lfs_free(source);
            source = strcmp(entry.mnt_type, "fuse.lancefs") == 0 ? lfs_strdup(entry.mnt_fsname) : NULL;
        }
    }
    if (table)
        endmntent(table);
    *out = source;
    return 0;
}

static int run_fusermount(const char *mount_point, bool lazily, lfs_error *err)
{
    pid_t helper;
    int status;
    char *arguments[] = {"fusermount3", lazily ? "-uz" : "-u", "--", (char *)mount_point, NULL};
    errno = posix_spawnp(&helper, arguments[0], NULL, NULL, arguments, environ);
    if (errno || waitpid(helper, &status, 0) < 0)
        return lfs_fail_errno(err, "cannot run fusermount3, which is in the package fuse3");
    if (status != 0)
        return lfs_fail(err, EBUSY, "cannot unmount %s; it must be yours, and not in use unless you give --lazy",
                        mount_point);
    return 0;
}

int lfs_unmount(const char *mount_point, bool lazily, lfs_error *err)
{
    if (umount2(mount_point, UMOUNT_NOFOLLOW | (lazily ? MNT_DETACH : 0)) == 0)
        return 0;
    if (errno == EPERM)
        return run_fusermount(mount_point, lazily, err);
    if (errno == EBUSY)
        return lfs_fail(err, EBUSY,
                        "%s is busy; leave it and close its files (`fuser -vm` shows who has them), or use --lazy",
                        mount_point);
    return lfs_fail_errno(err, "cannot unmount %s", mount_point);
}

/* The table of mounts also lists those that others hide, so this goes by what the path really leads to. */
static int find_connection(unsigned *out, int root, const char *mount_point, lfs_error *err)
{
    struct statx status;
    bool is_lancefs;
    if (statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) < 0)
        return lfs_fail_errno(err, "cannot examine %s", mount_point);
    LFS_TRY(lfs_device_is_lancefs(&is_lancefs, makedev(status.stx_dev_major, status.stx_dev_minor), err));
    bool is_below_root = status.stx_attributes_mask & ~status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    if (is_below_root || !is_lancefs)
        return lfs_fail(err, EINVAL, "another mount hides the lancefs at %s; unmount that first", mount_point);
    *out = status.stx_dev_major << KERNEL_MINOR_BITS | status.stx_dev_minor;
    return 0;
}

/* The file belongs to the user who made the mount. */
static bool abort_connection(unsigned connection)
{
    LFS_AUTOFREE char *path = lfs_format("/sys/fs/fuse/connections/%u/abort", connection);
    LFS_AUTO(lfs_fd) fd = lfs_open(path, O_WRONLY, 0);
    return fd >= 0 && write(fd, "1", 1) == 1;
}

int lfs_unmount_by_force(bool *is_aborted, const char *mount_point, lfs_error *err)
{
    unsigned connection = 0;
    /* While this is open, the connection's number cannot pass to another mount. */
    LFS_AUTO(lfs_fd) root = lfs_open(mount_point, O_PATH | O_NOFOLLOW, 0);
    if (root < 0)
        return lfs_fail_errno(err, "cannot open %s", mount_point);
    LFS_TRY(find_connection(&connection, root, mount_point, err));
    *is_aborted = true;
    if (umount2(mount_point, UMOUNT_NOFOLLOW | MNT_FORCE | MNT_DETACH) == 0)
        return 0;
    *is_aborted = abort_connection(connection);
    return lfs_unmount(mount_point, true, err);
}
