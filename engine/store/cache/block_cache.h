/* The cache between a remote store and its readers: blocks in memory and on disk, fetched once each, in parallel and
 * ahead of a reader that moves in order. Stores that were opened with the same options share its budgets.
 *
 * Blocks belong to one version of an object, which the first reply about it names. So each process asks the server
 * once before it trusts the disk. If a read finds another version, it fails, and so do later ones until the object is
 * opened again with stat_immutable. If anything else shows that an object has changed, the whole dataset may have been
 * made again, and every object is checked anew before its next use. */
#pragma once

#include "engine/store/store.h"

typedef struct lfs_block_cache lfs_block_cache;

typedef struct {
    lfs_object_info info;
    bool lasting; /* the stamp is sure to change with the content, so blocks may outlive the process */
} lfs_object_version;

/* A range on its way in. The callbacks return 0 to go on, 1 if that is enough, or a failure. */
typedef struct lfs_range_sink {
    uint64_t offset, length; /* what is still wanted; it may reach past the end */
    bool from_end;           /* the last `length` bytes instead */
    /* Each attempt begins anew, at `start`. That is 0, with `whole` set, if the server ignores ranges. */
    int (*begin)(struct lfs_range_sink *sink, const lfs_object_version *version, uint64_t start, bool whole,
                 lfs_error *err);
    int (*write)(struct lfs_range_sink *sink, lfs_span bytes, lfs_error *err);
} lfs_range_sink;

typedef struct {
    int (*head)(lfs_object_version *out, lfs_store *store, const char *key, lfs_error *err);
    /* ERANGE if the server refuses the range. */
    int (*fetch)(lfs_store *store, const char *key, lfs_range_sink *sink, lfs_error *err);
} lfs_block_origin;

/* `place` tells the store from all others, those with the same URI on another server included. */
lfs_block_cache *lfs_block_cache_new(lfs_store *store, const lfs_block_origin *origin, const char *place);
void lfs_block_cache_free(lfs_block_cache *cache);

int lfs_block_cache_stat(lfs_object_info *out, lfs_block_cache *cache, const char *key, lfs_error *err);
int lfs_block_cache_read(lfs_block_cache *cache, const char *key, lfs_range range, lfs_error *err);
int lfs_block_cache_read_ranges(lfs_block_cache *cache, const char *key, const lfs_range *ranges, size_t count,
                                lfs_error *err);
int lfs_block_cache_read_alone(lfs_block_cache *cache, const char *key, lfs_range range, lfs_error *err);
int lfs_block_cache_prefetch(lfs_block_cache *cache, const char *key, lfs_prefetch_request request, lfs_error *err);
int lfs_block_cache_peek(lfs_block_cache *cache, const char *key, lfs_range range, lfs_error *err);
void lfs_block_cache_save_note(lfs_block_cache *cache, const char *key, uint64_t id, lfs_span note);
bool lfs_block_cache_load_note(void *out, lfs_block_cache *cache, const char *key, uint64_t id, size_t length);
int lfs_block_cache_await_prefetched(lfs_block_cache *cache, lfs_error *err);

/* Records what the server has just said about an object; NULL if it does not exist. */
void lfs_block_cache_record(lfs_block_cache *cache, const char *key, const lfs_object_version *version);
/* For an object that we ourselves write or remove. */
void lfs_block_cache_forget(lfs_block_cache *cache, const char *key);
void lfs_block_cache_tidy(lfs_block_cache *cache);
