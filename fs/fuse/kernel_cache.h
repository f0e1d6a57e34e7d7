/* Changing what the kernel has cached, unasked.
 *
 * Each such call may wait for a page or a directory that a program has locked, and that program for an answer from us.
 * So the caller holds no lock, and requests must be answered until the last call has returned: by the loop while the
 * daemon lives or stops, and by the rescuer if it is killed. Once the mount is stopping, these do nothing. */
#pragma once

#include "fs/fuse/adapter.h"

/* An lfs_invalidator, with the adapter as its context. */
void lfs_kernel_cache_drop(uint64_t id, const char *name, void *context);
/* Stores a file's whole content. False if the kernel has not looked the file up. */
bool lfs_kernel_cache_store(lfs_adapter *adapter, uint64_t id, struct fuse_bufvec *content);
/* Reads a directory, given by its path in the mount, so that the kernel knows its files. Call while answering `reader`.
 */
void lfs_kernel_cache_list(lfs_adapter *adapter, const char *path, pid_t reader);
