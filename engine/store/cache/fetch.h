/* Getting blocks from the disk cache or the server. A block is reserved first, so that only one fetch asks for it. */
#pragma once

#include "engine/store/cache/objects.h"

/* A shared object: how a fetch and those who wait for it reach each other. */
typedef struct lfs_fetch_ticket {
    atomic_bool abandoned;
    bool is_warming;
    uint64_t next_index; /* of the block that is due to arrive next */
    lfs_error failure;
} lfs_fetch_ticket;

typedef enum {
    LFS_FETCH_DEMAND,
    LFS_FETCH_AHEAD,
    LFS_FETCH_WARM, /* must reach the disk cache too */
} lfs_fetch_purpose;

typedef struct lfs_fetch lfs_fetch;
typedef LFS_VEC(lfs_fetch *) lfs_fetches;

/* Needs the lock. A new reference, or NULL. */
lfs_block *lfs_block_find(lfs_block_cache *cache, const lfs_cached_object *object, uint64_t index);
/* Needs the lock, and gives a new reference. An absent block is reserved for the last of `plan` or for a new fetch,
 * whichever suits; indices must rise from call to call. */
lfs_block *lfs_block_find_or_reserve(lfs_fetches *plan, lfs_block_cache *cache, lfs_cached_object *object,
                                     uint64_t index, lfs_fetch_purpose purpose);
/* Needs the lock. If the block lies far down a request that only warms the cache, adds it to `plan` too, and the first
 * to get there fills it. A request ahead of a reader is left alone: its blocks come in the order that they are wanted.
 */
void lfs_block_overtake_warming(lfs_fetches *plan, lfs_block_cache *cache, lfs_cached_object *object, lfs_block *block);
/* Runs each fetch on a thread of its own, unless it is short and the disk has it, and empties the plan. Without the
 * lock. */
void lfs_fetches_start(lfs_fetches *plan);
/* Learns the object's version from a request for its last blocks, on the calling thread. */
int lfs_fetch_tail(lfs_block_cache *cache, lfs_cached_object *object, lfs_error *err);
