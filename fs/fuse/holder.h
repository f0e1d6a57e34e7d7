/* A small process that lets `umount` return at once.
 *
 * Whoever drops the last mount of a filesystem waits while the kernel frees all the files that it knows, which after a
 * walk of millions takes many seconds. So the holder keeps a copy of the mount that is attached nowhere. That makes
 * nothing busy. Once the real one has gone, or the daemon has, the holder exits, and the wait is its own.
 *
 * To copy a mount an ordinary user needs a user namespace. Where those are forbidden, there is no holder. */
#pragma once

#include "engine/base/fileio.h"

#define LFS_HOLDER_NAME "fuse-holder"

/* Runs this program again under that name. Returns a pipe to keep until the mount has ended, or -1. */
lfs_fd lfs_holder_start(const char *mount_point, dev_t device);
int lfs_holder_main(void);
