/* Readers reserve the blocks that are missing, start fetches for them, and wait. They hold references meanwhile, so
 * that eviction cannot take a block from under them. */
#include "engine/base/cancel.h"
#include "engine/store/cache/fetch.h"

enum {
    WAVE_FETCHES_LIMIT = 32,
    WAVE_BLOCKS_LIMIT = 1024,
    MOST_OVERTAKING_PIECES = 5, /* a longer read would fetch too much twice */
    STEP_BLOCKS = 64,           /* of a request that is worth its latency */
    WINDOW_LIMIT = 64 << 20,
    KEPT_BEHIND = 4 << 20 /* for reads that arrive late */
};

/* The part of a range that lies in one block. */
typedef struct {
    uint64_t index;
    uint32_t at, length;
    uint8_t *out; /* NULL when only warming the cache */
    lfs_block *block;
} piece;

typedef struct {
    lfs_block_cache *cache;
    lfs_cached_object *object;
    lfs_fetch_purpose purpose;
    const lfs_range *in_order; /* the range of a plain read, which feeds read-ahead */
    LFS_VEC(piece) pieces;
} reading;

static void reading_clear(reading *job)
{
    LFS_EACH (part, &job->pieces)
        lfs_unref(part->block);
    lfs_free(job->pieces.items);
    lfs_unref(job->object);
}

static int fail_past_end(const reading *job, uint64_t end, lfs_error *err)
{
    return lfs_fail(err, EIO,
                    "%s/%s: the object ends before byte %" PRIu64
                    "; its upload may be unfinished, or it may be a Git LFS pointer",
                    job->cache->store->uri, job->object->key, end);
}

static int add_range(reading *job, lfs_range range, lfs_error *err)
{
    if (range.offset > INT64_MAX || range.length > INT64_MAX - range.offset)
        return fail_past_end(job, range.offset, err);
    for (size_t done = 0, step; done < range.length; done += step) {
        uint64_t offset = range.offset + done;
        uint32_t at = offset % LFS_BLOCK_SIZE;
        step = LFS_MIN(range.length - done, LFS_BLOCK_SIZE - at);
        LFS_PUSH(&job->pieces, (piece){.index = offset / LFS_BLOCK_SIZE,
                                       .at = at,
                                       .length = (uint32_t)step,
                                       .out = range.out ? (uint8_t *)range.out + done : NULL});
    }
    return 0;
}

static uint64_t end_of(const piece *part)
{
    return part->index * LFS_BLOCK_SIZE + part->at + part->length;
}

static int by_end(const void *a, const void *b)
{
    return LFS_COMPARE(end_of(a), end_of(b));
}

/* Needs the lock. A long pass over a large object reuses its own memory, and leaves that of all else alone. */
static void drop_behind(const reading *job, const lfs_stream *stream)
{
    lfs_block_pool *pool = job->cache->pool;
    lfs_range range = *job->in_order;
    if (stream->run < 2 * KEPT_BEHIND || range.offset < KEPT_BEHIND ||
        job->object->version.info.size < pool->budget / 2)
        return;
    lfs_block old = {.id = {.object = job->object->serial, .index = (range.offset - KEPT_BEHIND) / LFS_BLOCK_SIZE}};
    for (; old.id.index < (range.offset + range.length - KEPT_BEHIND) / LFS_BLOCK_SIZE; old.id.index++)
        lfs_cache_remove(pool->blocks, lfs_span_of(&old.id, sizeof old.id));
}

/* These three need the lock. */
static bool may_fetch_ahead(const lfs_block_cache *cache)
{
    return !cache->ignores_ranges && cache->pool->blocks_ahead < lfs_blocks_in(cache->pool->budget / 2);
}

static void plan_request_ahead(lfs_fetches *plan, const reading *job, uint64_t first, uint64_t count)
{
    LFS_AUTOFREE lfs_fetches request = {0};
    for (uint64_t index = first; index < first + count; index++)
        lfs_unref(lfs_block_find_or_reserve(&request, job->cache, job->object, index, LFS_FETCH_AHEAD));
    LFS_EACH (fetch, &request)
        LFS_PUSH(plan, *fetch);
}

static void plan_read_ahead(lfs_fetches *plan, reading *job)
{
    lfs_block_cache *cache = job->cache;
    lfs_cached_object *object = job->object;
    object->read_ahead = object->read_ahead ?: lfs_alloc(1, sizeof *object->read_ahead);
    lfs_stream *stream =
        lfs_read_ahead_observe(object->read_ahead, job->in_order->offset, job->in_order->length, plan->count > 0);
    if (!stream || !object->known || cache->ignores_ranges)
        return;
    drop_behind(job, stream);
    uint64_t end = object->version.info.size;
    if (job->in_order->limit)
        end = LFS_MIN(end, job->in_order->limit);
    uint64_t first, count, window_limit = LFS_MIN(cache->pool->budget / 2, WINDOW_LIMIT);
    while (may_fetch_ahead(cache) && lfs_stream_plan(&first, &count, stream, end, window_limit))
        plan_request_ahead(plan, job, first, count);
}

/* Needs the lock. */
static bool is_in_memory(const reading *job)
{
    LFS_EACH (part, &job->pieces) {
        LFS_AUTOUNREF lfs_block *block = lfs_block_find(job->cache, job->object, part->index);
        if (!block || block->state != LFS_BLOCK_READY)
            return false;
    }
    return true;
}

/* Gives a block to as many pieces from `from` on as should be fetched at once, and sets *end after the last. */
static int reserve_wave(size_t *end, lfs_fetches *plan, reading *job, size_t from, lfs_error *err)
{
    lfs_block_cache *cache = job->cache;
    LFS_LOCK_SCOPE(&cache->pool->lock);
    uint64_t last_byte = end_of(&job->pieces.items[job->pieces.count - 1]);
    if (job->object->replaced)
        return lfs_cached_object_fail_replaced(cache, job->object, err);
    if (job->object->known && job->purpose == LFS_FETCH_DEMAND && last_byte > job->object->version.info.size)
        return fail_past_end(job, last_byte, err);
    bool is_impatient = lfs_cancel_current().is_impatient;
    if (is_impatient && !is_in_memory(job))
        return lfs_check_patience(err);
    size_t i = from, blocks = 0;
    for (; i < job->pieces.count; i++) {
        piece *part = &job->pieces.items[i];
        if (i > from && part[-1].index == part->index) {
            part->block = lfs_ref(part[-1].block);
            continue;
        }
        if (blocks++ == WAVE_BLOCKS_LIMIT || plan->count == WAVE_FETCHES_LIMIT)
            break;
        part->block = lfs_block_find_or_reserve(plan, cache, job->object, part->index, job->purpose);
        if (job->purpose == LFS_FETCH_DEMAND && job->pieces.count <= MOST_OVERTAKING_PIECES)
            lfs_block_overtake_warming(plan, cache, job->object, part->block);
    }
    if (!plan->count && job->purpose == LFS_FETCH_DEMAND)
        cache->store->stats.cache_hits++;
    if (job->in_order && !is_impatient && !cache->store->options->never_guesses)
        plan_read_ahead(plan, job);
    job->in_order = NULL;
    *end = i;
    return 0;
}

/* Returns 1 if the block's fetch was given up by another reader. */
static int await_block(const reading *job, lfs_block *block, lfs_error *err)
{
    lfs_block_pool *pool = job->cache->pool;
    LFS_LOCK_SCOPE(&pool->lock);
    while (block->state == LFS_BLOCK_PENDING) {
        block->awaited = true;
        lfs_wait_briefly(&pool->changed, &pool->lock);
        pthread_mutex_unlock(&pool->lock);
        bool cancelled = lfs_cancelled();
        pthread_mutex_lock(&pool->lock);
        if (cancelled && block->state == LFS_BLOCK_PENDING) {
            block->ticket->abandoned = true; /* it may be stalled, and the next reader deserves a fresh start */
            return lfs_fail(err, EINTR, "interrupted");
        }
    }
    if (block->state == LFS_BLOCK_READY) {
        if (job->purpose == LFS_FETCH_DEMAND)
            lfs_cached_object_count_read(job->cache, job->object, block);
        return 0;
    }
    if (block->ticket->failure.code == EINTR)
        return 1;
    *err = block->ticket->failure;
    return lfs_error_result(err);
}

static int complete_piece(reading *job, piece *part, lfs_error *err)
{
    int result = await_block(job, part->block, err);
    if (result)
        return result;
    if (part->out && part->at + part->length > part->block->length)
        return fail_past_end(job, end_of(part), err);
    if (part->out)
        memcpy(part->out, part->block->bytes + part->at, part->length);
    lfs_unref(LFS_MOVE(part->block));
    return 0;
}

static int complete_pieces(reading *job, lfs_error *err)
{
    for (size_t next = 0, end = 0; next < job->pieces.count;) {
        lfs_fetches plan = {0};
        LFS_TRY(reserve_wave(&end, &plan, job, next, err));
        lfs_fetches_start(&plan);
        for (; next < end; next++) {
            int is_abandoned = complete_piece(job, &job->pieces.items[next], err);
            LFS_TRY(is_abandoned);
            if (is_abandoned)
                break;
        }
        for (size_t i = next; i < end; i++)
            lfs_unref(LFS_MOVE(job->pieces.items[i].block));
    }
    return 0;
}

int lfs_block_cache_read(lfs_block_cache *cache, const char *key, lfs_range range, lfs_error *err)
{
    LFS_AUTO(reading) job = {.cache = cache, .in_order = &range};
    LFS_TRY(lfs_cached_object_get(&job.object, cache, key, err));
    LFS_TRY(add_range(&job, range, err));
    return complete_pieces(&job, err);
}

int lfs_block_cache_read_ranges(lfs_block_cache *cache, const char *key, const lfs_range *ranges, size_t count,
                                lfs_error *err)
{
    LFS_AUTO(reading) job = {.cache = cache};
    LFS_TRY(lfs_cached_object_get(&job.object, cache, key, err));
    for (size_t i = 0; i < count; i++)
        if (ranges[i].length)
            LFS_TRY(add_range(&job, ranges[i], err));
    LFS_SORT(&job.pieces, by_end);
    return complete_pieces(&job, err);
}

static void drop_pieces_on_disk(reading *job, lfs_disk_cache *disk)
{
    size_t kept = 0;
    LFS_EACH (part, &job->pieces)
        if (!lfs_disk_cache_may_hold(disk, job->object->name, part->index))
            job->pieces.items[kept++] = *part;
    job->pieces.count = kept;
}

static int complete_for_disk(reading *job, lfs_prefetch_goal goal, lfs_error *err)
{
    lfs_disk_cache *disk = job->cache->pool->disk;
    LFS_TRY(lfs_disk_cache_await_room(disk, err));
    if (goal == LFS_PREFETCH_LATER)
        drop_pieces_on_disk(job, disk);
    LFS_TRY(complete_pieces(job, err));

    lfs_object_version version;
    if (lfs_cached_object_version(&version, job->cache, job->object) && !version.lasting)
        return lfs_fail(err, ENOTSUP, "%s/%s has no validator or is too new, so the disk cache cannot keep it",
                        job->cache->store->uri, job->object->key);
    return lfs_disk_cache_check(disk, err);
}

static void start_ahead(const reading *job, lfs_prefetch_request request)
{
    lfs_block_pool *pool = job->cache->pool;
    lfs_fetches plan = {0};
    uint64_t end = lfs_blocks_in(request.offset + request.length);
    pthread_mutex_lock(&pool->lock);
    for (uint64_t first = request.offset / LFS_BLOCK_SIZE; first < end && may_fetch_ahead(job->cache);
         first += STEP_BLOCKS)
        plan_request_ahead(&plan, job, first, LFS_MIN(end - first, STEP_BLOCKS));
    pthread_mutex_unlock(&pool->lock);
    lfs_fetches_start(&plan);
}

int lfs_block_cache_prefetch(lfs_block_cache *cache, const char *key, lfs_prefetch_request request, lfs_error *err)
{
    LFS_AUTO(reading) job = {.cache = cache,
                             .purpose = request.goal == LFS_PREFETCH_SOON ? LFS_FETCH_AHEAD : LFS_FETCH_WARM};
    LFS_TRY(lfs_cached_object_get(&job.object, cache, key, err));
    if (request.goal == LFS_PREFETCH_NOW) {
        start_ahead(&job, request);
        return 0;
    }
    while (request.length) {
        lfs_object_version version;
        bool known = lfs_cached_object_version(&version, cache, job.object);
        if (known && request.offset >= version.info.size)
            break;
        /* Until the size is known, ask for no more than one request brings. */
        uint64_t most = known ? LFS_MIN(version.info.size - request.offset, WAVE_BLOCKS_LIMIT * LFS_BLOCK_SIZE)
                              : STEP_BLOCKS * LFS_BLOCK_SIZE;
        lfs_range step = {.offset = request.offset, .length = LFS_MIN(request.length, most)};
        job.pieces.count = 0;
        LFS_TRY(add_range(&job, step, err));
        if (request.goal == LFS_PREFETCH_SOON || !cache->pool->disk)
            LFS_TRY(complete_pieces(&job, err));
        else
            LFS_TRY(complete_for_disk(&job, request.goal, err));
        request.offset += step.length;
        request.length -= step.length;
    }
    return 0;
}

int lfs_block_cache_await_prefetched(lfs_block_cache *cache, lfs_error *err)
{
    if (!cache->pool->disk)
        return lfs_fail(err, ENOTSUP, "there is no disk cache; give a usable -o cache_dir= and cache_size=");
    return lfs_disk_cache_flush(cache->pool->disk, err);
}
