#include "fs/host/mounts.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "engine/base/fileio.h"
#include "engine/base/text.h"

enum {
    LARGEST_MOUNT_TABLE = 64 << 20
};

dev_t lfs_device_at(const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &status) < 0)
        return 0;
    return makedev(status.stx_dev_major, status.stx_dev_minor);
}

/* A line of mountinfo has the device as its third word, and the type after a lone dash. */
int lfs_device_is_lancefs(bool *out, dev_t device, lfs_error *err)
{
    LFS_AUTO(lfs_buf) table = {0};
    LFS_TRY(lfs_read_path(&table, "/proc/self/mountinfo", LARGEST_MOUNT_TABLE, err));
    LFS_AUTOFREE char *wanted = lfs_format("%u:%u", major(device), minor(device));
    *out = false;
    for (char *rest = lfs_buf_str(&table); rest && !*out;) {
        char *line = strsep(&rest, "\n");
        bool is_lancefs = strstr(line, " - fuse.lancefs ") != NULL;
        strsep(&line, " ");
        strsep(&line, " ");
        *out = is_lancefs && lfs_same_text(strsep(&line, " "), wanted);
    }
    return 0;
}
