/* Requests for much less than a block, which are made on the calling thread and bring nothing to the disk cache. */
#include "engine/base/cancel.h"
#include "engine/store/cache/fetch.h"

enum {
    LARGEST_SCRAP = LFS_BLOCK_SIZE / 4,
    MISSES_BEFORE_SCRAPS = 4, /* a few whole blocks cost little, and may be all there is to the object */
    SCRAP_OVERHEAD = 256
};

/* A shared object: the last small range that was fetched from some block. It is kept since a value may be read for its
 * size or its items first, and then for its bytes. */
typedef struct {
    uint64_t offset;
    size_t length;
    uint8_t bytes[];
} scrap;

/* Longer than the id of a block, so that they can share a cache. */
typedef struct {
    uint64_t object, index, unused;
} scrap_id;

typedef struct {
    lfs_range_sink sink;
    lfs_block_cache *cache;
    lfs_cached_object *object;
    lfs_range range;
    size_t received;
} peeking;

static int on_begin(lfs_range_sink *sink, const lfs_object_version *version, LFS_UNUSED uint64_t start, bool whole,
                    lfs_error *err)
{
    peeking *peek = (peeking *)sink;
    peek->received = 0;
    LFS_TRY(lfs_cached_object_confirm(peek->cache, peek->object, version, err));
    return whole;
}

static int on_write(lfs_range_sink *sink, lfs_span bytes, LFS_UNUSED lfs_error *err)
{
    peeking *peek = (peeking *)sink;
    assert(bytes.len <= peek->range.length - peek->received);
    memcpy((uint8_t *)peek->range.out + peek->received, bytes.ptr, bytes.len);
    peek->received += bytes.len;
    return 0;
}

static bool needs_request(lfs_block_cache *cache, const lfs_cached_object *object, lfs_range range)
{
    uint64_t index = range.offset / LFS_BLOCK_SIZE;
    pthread_mutex_lock(&cache->pool->lock);
    LFS_AUTOUNREF lfs_block *block = lfs_block_find(cache, object, index);
    bool can_ask = !cache->ignores_ranges && !object->replaced;
    pthread_mutex_unlock(&cache->pool->lock);
    if (block || !can_ask || lfs_cancel_current().is_impatient)
        return false;
    return !cache->pool->disk || !lfs_disk_cache_may_hold(cache->pool->disk, object->name, index);
}

static int fetch_exactly(lfs_block_cache *cache, lfs_cached_object *object, lfs_range range, lfs_error *err)
{
    peeking peek = {.sink = {.offset = range.offset, .length = range.length, .begin = on_begin, .write = on_write},
                    .cache = cache,
                    .object = object,
                    .range = range};
    cache->store->stats.cache_misses++;
    int result = cache->origin->fetch(cache->store, object->key, &peek.sink, err);
    if (result != -ERANGE && (result < 0 || peek.received == range.length))
        return result;
    /* The server ignores ranges, or this one is past the end. */
    return lfs_block_cache_read_ranges(cache, object->key, &range, 1, err);
}

int lfs_block_cache_peek(lfs_block_cache *cache, const char *key, lfs_range range, lfs_error *err)
{
    LFS_AUTOUNREF lfs_cached_object *object = NULL;
    LFS_TRY(lfs_cached_object_get(&object, cache, key, err));
    if (needs_request(cache, object, range))
        return fetch_exactly(cache, object, range, err);
    return lfs_block_cache_read_ranges(cache, key, &range, 1, err);
}

/* Whether the rest of the block is unlikely to be read. */
static bool is_scattered(lfs_block_cache *cache, lfs_cached_object *object, lfs_range range)
{
    LFS_LOCK_SCOPE(&cache->pool->lock);
    uint64_t distance = LFS_MAX(range.offset, object->last_lone_miss) - LFS_MIN(range.offset, object->last_lone_miss);
    object->last_lone_miss = range.offset;
    return distance > 2 * LFS_BLOCK_SIZE && ++object->lone_misses > MISSES_BEFORE_SCRAPS;
}

static void keep_scrap(lfs_block_cache *cache, const lfs_cached_object *object, lfs_range range)
{
    LFS_AUTOUNREF scrap *fetched = lfs_shared_new(sizeof *fetched + range.length, NULL);
    *fetched = (scrap){.offset = range.offset, .length = range.length};
    memcpy(fetched->bytes, range.out, range.length);
    scrap_id id = {.object = object->serial, .index = range.offset / LFS_BLOCK_SIZE};
    lfs_cache_remove(cache->pool->blocks, lfs_span_of(&id, sizeof id));
    lfs_cache_put(cache->pool->blocks, lfs_span_of(&id, sizeof id), fetched, SCRAP_OVERHEAD + range.length);
}

static bool read_from_scrap(lfs_block_cache *cache, const lfs_cached_object *object, uint64_t index, lfs_range range)
{
    scrap_id id = {.object = object->serial, .index = index};
    LFS_AUTOUNREF scrap *kept = lfs_cache_peek(cache->pool->blocks, lfs_span_of(&id, sizeof id));
    if (!kept || range.offset < kept->offset || range.offset - kept->offset + range.length > kept->length)
        return false;
    cache->store->stats.cache_hits++;
    memcpy(range.out, kept->bytes + (range.offset - kept->offset), range.length);
    return true;
}

int lfs_block_cache_read_alone(lfs_block_cache *cache, const char *key, lfs_range range, lfs_error *err)
{
    if (range.length > LARGEST_SCRAP)
        return lfs_block_cache_read_ranges(cache, key, &range, 1, err);
    LFS_AUTOUNREF lfs_cached_object *object = NULL;
    LFS_TRY(lfs_cached_object_get(&object, cache, key, err));
    uint64_t index = range.offset / LFS_BLOCK_SIZE;
    if (read_from_scrap(cache, object, index, range) || read_from_scrap(cache, object, index - 1, range))
        return 0;
    if (!needs_request(cache, object, range) || !is_scattered(cache, object, range))
        return lfs_block_cache_read_ranges(cache, key, &range, 1, err);
    LFS_TRY(fetch_exactly(cache, object, range, err));
    keep_scrap(cache, object, range);
    return 0;
}
