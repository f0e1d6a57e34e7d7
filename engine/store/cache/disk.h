/* Blocks on a local disk, shared by any number of processes. A file holds up to 16 neighbouring blocks of one object,
 * sparsely, after a table of their checksums. A checksum also covers the object's name and stamp, so that a block that
 * is torn, damaged or of another version is simply a miss. Failures only cost misses, and are reported only
 * for blocks that were meant to be kept. */
#pragma once

#include "engine/store/cache/block.h"

typedef struct lfs_disk_cache lfs_disk_cache;

typedef struct {
    uint64_t name;  /* a hash of where the object is */
    uint64_t stamp; /* of its content */
} lfs_disk_key;

/* The right to fetch some blocks of an object, which one process has at a time. */
typedef struct {
    uint64_t name, first, count;
} lfs_disk_turn;

/* Touches nothing yet. About `backlog` bytes at most wait in memory to be written. */
lfs_disk_cache *lfs_disk_cache_new(const char *cache_dir, uint64_t capacity, size_t backlog);
/* Writes the backlog first. */
void lfs_disk_cache_free(lfs_disk_cache *disk);

/* Whether some version of the block seems to be there. */
bool lfs_disk_cache_may_hold(lfs_disk_cache *disk, uint64_t name, uint64_t index);
/* The block's bytes, from lfs_block_bytes_new, or NULL. */
uint8_t *lfs_disk_cache_load(lfs_disk_cache *disk, lfs_disk_key key, uint64_t index, size_t length);
/* Queues a ready block for a background thread, and never waits, since a reader may want the next block of the same
 * reply. If the backlog is full the block is dropped, unless it `must_keep` it. */
void lfs_disk_cache_save(lfs_disk_cache *disk, lfs_disk_key key, lfs_block *block, bool must_keep);
/* Call before fetching blocks that must be kept. */
int lfs_disk_cache_await_room(lfs_disk_cache *disk, lfs_error *err);
/* False if another process has the turn for any of the blocks. */
bool lfs_disk_cache_take_turn(lfs_disk_cache *disk, lfs_disk_turn turn);
/* Others get it once the blocks that are queued so far have been written. */
void lfs_disk_cache_end_turn(lfs_disk_cache *disk, lfs_disk_turn turn);
/* Fails if a block that had to be kept could not be written. The second first waits for those queued so far. */
int lfs_disk_cache_check(lfs_disk_cache *disk, lfs_error *err);
int lfs_disk_cache_flush(lfs_disk_cache *disk, lfs_error *err);
