/* What a block cache knows about each object: which version it is reading, and whether that is in doubt. */
#pragma once

#include "engine/store/cache/pool.h"
#include "engine/store/cache/read_ahead.h"

/* A shared object: one version of a key. */
typedef struct {
    char *key;
    uint64_t serial, name;
    bool known; /* `version` is set, and never changes again */
    bool replaced;
    lfs_object_version version;
    uint64_t epoch; /* in which the server last confirmed it */
    lfs_read_ahead *read_ahead;
    uint64_t lone_misses, last_lone_miss; /* of small values: how many lay apart from the one before, and its offset */
    lfs_buf unread;                       /* a bit for each block that was fetched ahead and has not been read since */
} lfs_cached_object;

/* Gives a new reference, after asking the server if the object is in doubt. */
int lfs_cached_object_get(lfs_cached_object **out, lfs_block_cache *cache, const char *key, lfs_error *err);
/* Checks that a reply is about this version of the object, or makes it so if it is the first. */
int lfs_cached_object_confirm(lfs_block_cache *cache, lfs_cached_object *object, const lfs_object_version *version,
                              lfs_error *err);
/* False while no reply has come. */
bool lfs_cached_object_version(lfs_object_version *out, lfs_block_cache *cache, const lfs_cached_object *object);
int lfs_cached_object_fail_replaced(lfs_block_cache *cache, const lfs_cached_object *object, lfs_error *err);
/* These two need the lock, and keep the store's counts of what was fetched ahead. */
void lfs_cached_object_count_ahead(lfs_block_cache *cache, lfs_cached_object *object, const lfs_block *block);
void lfs_cached_object_count_read(lfs_block_cache *cache, lfs_cached_object *object, const lfs_block *block);
