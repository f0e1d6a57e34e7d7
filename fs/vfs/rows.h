/* Rows, as the fast paths of reading need to know them. */
#pragma once

#include "engine/base/fileio.h"
#include "fs/vfs/vfs.h"

/* For a file in a snapshot: its column's rows have `count` consecutive ids from `first` on. False for any other node.
 */
bool lfs_vfs_row_ids(uint64_t *first, uint64_t *count, const lfs_call *call);

/* These two are for a directory that holds such files. Its path starts at the mount's root; NULL if it is gone. */
int lfs_vfs_estimate_entries(uint64_t *out, const lfs_call *call, lfs_error *err);
char *lfs_vfs_directory_path(const lfs_call *call);

/* For a row's file that is made from values. To locate that is to make it. */
bool lfs_vfs_is_generated(const lfs_call *call);

/* A row's bytes, and the local file in which they lie as they are. */
typedef struct {
    lfs_blob *blob;
    lfs_fd fd; /* negative unless they do, and are at least as many as was asked */
    bool is_whole_file;
} lfs_row_bytes;

void lfs_row_bytes_clear(lfs_row_bytes *bytes);
/* Start from {.fd = -1}. ENOTSUP if the node is no row. */
int lfs_vfs_locate(lfs_row_bytes *out, const lfs_call *call, uint64_t at_least, lfs_error *err);
