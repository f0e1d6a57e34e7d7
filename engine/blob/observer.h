/* How the prefetcher, which is built on this layer, hears what is asked of it. Any thread may call. */
#pragma once

#include "engine/blob/blob.h"

enum {
    LFS_SMALL_BLOB = 1 << 20 /* is fetched whole; in a larger one the store reads ahead by bytes */
};

typedef struct lfs_blob_observer lfs_blob_observer;

struct lfs_blob_observer {
    /* May learn this size and others meanwhile. Returns true if the bytes will probably not be read. */
    bool (*before_size)(lfs_blob_observer *observer, const lfs_blob_address *address);
    void (*before_open)(lfs_blob_observer *observer, const lfs_blob_address *address);
    void (*before_read)(lfs_blob_observer *observer, const lfs_blob *blob, lfs_range range);
};

/* Equal for the rows of one column of one snapshot. */
static inline uint64_t lfs_blob_column(const lfs_blob_address *address)
{
    return lfs_hash_u64((uint64_t)address->leaf->id, address->snapshot->identity);
}
