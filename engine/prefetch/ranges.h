/* Stored ranges to bring into the cache, joined so that they take few requests. */
#pragma once

#include "engine/base/progress.h"
#include "engine/blob/blob.h"

enum {
    LFS_RANGE_BYTES =
        4 << 20 /* of one request: long enough to hide its latency, short enough for a reader to wait on */
};

void lfs_ranges_clear(lfs_ranges *ranges);
/* Takes over the range. One in a store that has no block cache is dropped. */
void lfs_ranges_add(lfs_ranges *ranges, lfs_stored_range range);
/* Sorts them and joins those that are near. Returns the bytes that they come to. */
uint64_t lfs_ranges_coalesce(lfs_ranges *ranges);
/* Cuts them into requests. */
void lfs_ranges_split(lfs_ranges *ranges);
int lfs_range_prefetch(const lfs_stored_range *range, lfs_prefetch_goal goal, lfs_error *err);
/* After splitting. Fetches them all in parallel. LFS_PREFETCH_KEEP fails unless the disk cache has taken them. */
int lfs_ranges_fetch(const lfs_ranges *ranges, lfs_prefetch_goal goal, lfs_progress *progress, lfs_error *err);
