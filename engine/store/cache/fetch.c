/* A fetch fills a run of reserved blocks, from the disk cache or else with one request. Each block is released to its
 * readers as soon as it is whole, and a retry resumes after the last of them. */
#include "engine/store/cache/fetch.h"
#include "engine/base/cancel.h"
#include "engine/base/clock.h"
#include "engine/base/thread.h"

#define TURN_POLL (LFS_SECOND / 500)
/* How long to wait for another process that brings nothing: it may be stopped, or its disk slow. */
#define READER_PATIENCE (LFS_SECOND / 10)
#define GUESS_PATIENCE (LFS_SECOND / 2)

enum {
    MERGE_GAP_BLOCKS = 4,     /* this much costs less to fetch than a request does */
    WANTED_PER_REPEATED = 16, /* the gaps in what warms the cache are mostly in it already */
    DEMAND_BLOCKS_LIMIT = 64,
    FEW_BLOCKS = 4,
    MOST_AWAITED_BLOCKS = 16, /* waiting for more to arrive first takes longer than another request */
    TAIL_BLOCKS = 2,          /* so that a whole block's worth is kept, wherever the boundary falls */
    BLOCK_OVERHEAD = sizeof(lfs_block) + 256
};

struct lfs_fetch {
    lfs_range_sink sink;
    lfs_block_cache *cache;
    lfs_cached_object *object;
    lfs_fetch_ticket *ticket;
    lfs_fetch_purpose purpose;
    uint64_t first;
    LFS_VEC(lfs_block *) blocks; /* from `first` on; NULL for one that is delivered, or someone else's */
    size_t wanted_count;         /* the others only lie in between */
    lfs_disk_turn turn;          /* empty unless it is ours */

    lfs_object_version version;
    bool whole;
    uint64_t position; /* of the next byte to arrive */
    uint8_t *partial;  /* the block that it belongs to, unless that is skipped */
};

static void block_clear(void *pointer)
{
    lfs_block *block = pointer;
    lfs_unref(block->ticket);
    lfs_block_bytes_free(block->bytes, block->length);
}

static lfs_span block_key(const lfs_block *block)
{
    return lfs_span_of(&block->id, sizeof block->id);
}

static size_t block_length(uint64_t size, uint64_t index)
{
    return index < lfs_blocks_in(size) ? LFS_MIN(size - index * LFS_BLOCK_SIZE, LFS_BLOCK_SIZE) : 0;
}

lfs_block *lfs_block_find(lfs_block_cache *cache, const lfs_cached_object *object, uint64_t index)
{
    return lfs_cache_peek(cache->pool->blocks,
                          block_key(&(lfs_block){.id = {.object = object->serial, .index = index}}));
}

/* Needs the lock. NULL if the block exists already. */
static lfs_block *block_add(lfs_fetch *fetch, uint64_t index)
{
    const lfs_cached_object *object = fetch->object;
    LFS_AUTOUNREF lfs_block *present = lfs_block_find(fetch->cache, object, index);
    if (present)
        return NULL;
    lfs_block *block = lfs_shared_new(sizeof *block, block_clear);
    *block = (lfs_block){.id = {.object = object->serial, .index = index}, .ticket = lfs_ref(fetch->ticket)};
    size_t length = object->known ? block_length(object->version.info.size, index) : LFS_BLOCK_SIZE;
    lfs_cache_put(fetch->cache->pool->blocks, block_key(block), block, length + BLOCK_OVERHEAD + sizeof *fetch->ticket);
    return block;
}

static uint64_t end_of(const lfs_fetch *fetch)
{
    return fetch->first + fetch->blocks.count;
}

/* Needs the lock. */
static void reserve_up_to(lfs_fetch *fetch, uint64_t end)
{
    while (end_of(fetch) < end) {
        lfs_block *block = block_add(fetch, end_of(fetch));
        LFS_PUSH(&fetch->blocks, block);
    }
}

static lfs_block **slot_of(lfs_fetch *fetch, uint64_t index)
{
    return index >= fetch->first && index < end_of(fetch) ? &fetch->blocks.items[index - fetch->first] : NULL;
}

/* Takes over `bytes`. */
static void deliver(lfs_fetch *fetch, uint64_t index, uint8_t *bytes, bool from_server)
{
    lfs_block_pool *pool = fetch->cache->pool;
    lfs_block **slot = slot_of(fetch, index);
    size_t length = block_length(fetch->version.info.size, index);
    pthread_mutex_lock(&pool->lock);
    LFS_AUTOUNREF lfs_block *block = slot ? LFS_MOVE(*slot) : block_add(fetch, index);
    if (block && block->state != LFS_BLOCK_PENDING)
        lfs_unref(LFS_MOVE(block));
    fetch->ticket->next_index = index + 1;
    if (block) {
        block->bytes = LFS_MOVE(bytes);
        block->length = length;
        block->state = LFS_BLOCK_READY;
        if (from_server && fetch->purpose != LFS_FETCH_DEMAND)
            lfs_cached_object_count_ahead(fetch->cache, fetch->object, block);
    }
    /* Before any reader goes on, so that one which then waits for the disk waits for this block too. */
    if (block && from_server && pool->disk && fetch->version.lasting) {
        lfs_disk_key key = {.name = fetch->object->name, .stamp = fetch->version.info.stamp};
        lfs_disk_cache_save(pool->disk, key, block, fetch->purpose == LFS_FETCH_WARM);
    }
    bool awaited = block && block->awaited;
    pthread_mutex_unlock(&pool->lock);
    lfs_block_bytes_free(bytes, length);
    if (awaited)
        pthread_cond_broadcast(&pool->changed);
}

/* Sets the sink to the span of the blocks that are still missing; false if none is. */
static bool aim(lfs_fetch *fetch)
{
    size_t from = 0, to = fetch->blocks.count;
    while (from < to && !fetch->blocks.items[from])
        from++;
    while (from < to && !fetch->blocks.items[to - 1])
        to--;
    if (from < to) {
        fetch->sink.offset = (fetch->first + from) * LFS_BLOCK_SIZE;
        fetch->sink.length = (to - from) * LFS_BLOCK_SIZE;
    }
    return from < to;
}

/* Every request to such a server starts at byte 0, so the best use of this one is to read on. */
static void make_the_most_of_whole_reply(lfs_fetch *fetch)
{
    lfs_block_cache *cache = fetch->cache;
    LFS_LOCK_SCOPE(&cache->pool->lock);
    cache->ignores_ranges = true;
    uint64_t end = end_of(fetch) + lfs_blocks_in(cache->pool->budget / 2);
    reserve_up_to(fetch, LFS_MIN(end, lfs_blocks_in(fetch->version.info.size)));
}

static void drop_partial(lfs_fetch *fetch)
{
    size_t length = block_length(fetch->version.info.size, fetch->position / LFS_BLOCK_SIZE);
    lfs_block_bytes_free(LFS_MOVE(fetch->partial), length);
}

static int on_begin(lfs_range_sink *sink, const lfs_object_version *version, uint64_t start, bool whole, lfs_error *err)
{
    lfs_fetch *fetch = (lfs_fetch *)sink;
    LFS_TRY(lfs_cached_object_confirm(fetch->cache, fetch->object, version, err));
    drop_partial(fetch);
    fetch->version = *version;
    fetch->position = start;
    if (whole && sink->from_end)
        return version->info.size > sink->length;
    if (whole && !fetch->whole && (sink->offset || sink->length < version->info.size)) {
        fetch->whole = true;
        make_the_most_of_whole_reply(fetch);
    }
    return 0;
}

/* A reply may start long before the reserved blocks, and must not push them out of the cache on its way. */
static bool is_worth_keeping(const lfs_fetch *fetch, uint64_t index)
{
    return index + lfs_blocks_in(fetch->cache->pool->budget / 4) >= fetch->first;
}

static int on_write(lfs_range_sink *sink, lfs_span bytes, LFS_UNUSED lfs_error *err)
{
    lfs_fetch *fetch = (lfs_fetch *)sink;
    while (bytes.len) {
        uint64_t index = fetch->position / LFS_BLOCK_SIZE;
        size_t at = fetch->position % LFS_BLOCK_SIZE, length = block_length(fetch->version.info.size, index);
        if (!sink->from_end && index >= end_of(fetch))
            return 1;
        size_t step = LFS_MIN(bytes.len, length - at);
        if (at == 0 && is_worth_keeping(fetch, index))
            fetch->partial = lfs_block_bytes_new(length);
        if (fetch->partial)
            memcpy(fetch->partial + at, bytes.ptr, step);
        bytes = lfs_span_of(bytes.ptr + step, bytes.len - step);
        fetch->position += step;
        if (fetch->partial && at + step == length)
            deliver(fetch, index, LFS_MOVE(fetch->partial), true);
    }
    aim(fetch);
    return 0;
}

static lfs_fetch *fetch_new(lfs_block_cache *cache, lfs_cached_object *object, uint64_t first,
                            lfs_fetch_purpose purpose)
{
    lfs_fetch *fetch = lfs_alloc(1, sizeof *fetch);
    *fetch = (lfs_fetch){.sink = {.begin = on_begin, .write = on_write},
                         .cache = cache,
                         .object = lfs_ref(object),
                         .ticket = lfs_shared_new(sizeof *fetch->ticket, NULL),
                         .purpose = purpose,
                         .first = first};
    fetch->ticket->is_warming = purpose == LFS_FETCH_WARM;
    fetch->ticket->next_index = first;
    return fetch;
}

static void fetch_free(lfs_fetch *fetch)
{
    lfs_unref(fetch->object);
    lfs_unref(fetch->ticket);
    lfs_free(fetch->blocks.items);
    drop_partial(fetch);
    lfs_free(fetch);
}

static bool can_extend(const lfs_fetch *fetch, uint64_t index, lfs_fetch_purpose purpose)
{
    if (fetch->purpose != purpose || index < end_of(fetch))
        return false;
    uint64_t gap = index - end_of(fetch), all_gaps = index - fetch->first - fetch->wanted_count;
    if (fetch->cache->ignores_ranges)
        return gap <= lfs_blocks_in(fetch->cache->pool->budget / 4);
    if (purpose == LFS_FETCH_WARM && all_gaps > MERGE_GAP_BLOCKS + fetch->wanted_count / WANTED_PER_REPEATED)
        return false;
    return gap <= MERGE_GAP_BLOCKS && (purpose == LFS_FETCH_AHEAD || index - fetch->first < DEMAND_BLOCKS_LIMIT);
}

/* Needs the lock. */
static lfs_fetch *plan_up_to(lfs_fetches *plan, lfs_block_cache *cache, lfs_cached_object *object, uint64_t index,
                             lfs_fetch_purpose purpose)
{
    if (!plan->count || !can_extend(plan->items[plan->count - 1], index, purpose)) {
        LFS_PUSH(plan, fetch_new(cache, object, index, purpose));
        cache->fetches++;
    }
    lfs_fetch *fetch = plan->items[plan->count - 1];
    reserve_up_to(fetch, index + 1);
    fetch->wanted_count++;
    return fetch;
}

lfs_block *lfs_block_find_or_reserve(lfs_fetches *plan, lfs_block_cache *cache, lfs_cached_object *object,
                                     uint64_t index, lfs_fetch_purpose purpose)
{
    lfs_block *present = lfs_block_find(cache, object, index);
    if (present)
        return present;
    lfs_fetch *fetch = plan_up_to(plan, cache, object, index, purpose);
    cache->pool->blocks_ahead += purpose == LFS_FETCH_AHEAD;
    return lfs_ref(*slot_of(fetch, index));
}

void lfs_block_overtake_warming(lfs_fetches *plan, lfs_block_cache *cache, lfs_cached_object *object, lfs_block *block)
{
    uint64_t index = block->id.index;
    if (block->state != LFS_BLOCK_PENDING || !block->ticket->is_warming || cache->ignores_ranges ||
        index <= block->ticket->next_index + MOST_AWAITED_BLOCKS)
        return;
    lfs_fetch *fetch = plan_up_to(plan, cache, object, index, LFS_FETCH_DEMAND);
    *slot_of(fetch, index) = lfs_ref(block);
    lfs_unref(block->ticket);
    block->ticket = lfs_ref(fetch->ticket);
}

static int ask_version(lfs_fetch *fetch, lfs_error *err)
{
    lfs_block_cache *cache = fetch->cache;
    drop_partial(fetch);
    LFS_TRY(cache->origin->head(&fetch->version, cache->store, fetch->object->key, err));
    if (lfs_cached_object_confirm(cache, fetch->object, &fetch->version, err) < 0)
        return lfs_cached_object_fail_replaced(cache, fetch->object, err);
    return 0;
}

static int load_from_disk(lfs_fetch *fetch, lfs_disk_cache *disk, lfs_error *err)
{
    const lfs_cached_object *object = fetch->object;
    if (!lfs_cached_object_version(&fetch->version, fetch->cache, object)) {
        if (!lfs_disk_cache_may_hold(disk, object->name, fetch->first))
            return 0;
        LFS_TRY(ask_version(fetch, err));
    }
    lfs_disk_key key = {.name = object->name, .stamp = fetch->version.info.stamp};
    for (uint64_t index = fetch->first; fetch->version.lasting && index < end_of(fetch); index++) {
        size_t length = block_length(fetch->version.info.size, index);
        uint8_t *bytes = *slot_of(fetch, index) && length ? lfs_disk_cache_load(disk, key, index, length) : NULL;
        if (bytes)
            deliver(fetch, index, bytes, false);
    }
    return 0;
}

/* Blocks can be reserved before the size is known. */
static void deliver_blocks_past_end(lfs_fetch *fetch)
{
    if (!lfs_cached_object_version(&fetch->version, fetch->cache, fetch->object))
        return;
    for (uint64_t index = LFS_MAX(fetch->first, lfs_blocks_in(fetch->version.info.size)); index < end_of(fetch);
         index++)
        deliver(fetch, index, NULL, false);
}

/* Mounts that run the same job want the same blocks at about the same time. One fetches them, and the others take them
 * from the disk as they arrive there. */
static int await_turn(lfs_fetch *fetch, lfs_disk_cache *disk, lfs_error *err)
{
    int64_t patience = fetch->purpose == LFS_FETCH_DEMAND ? READER_PATIENCE : GUESS_PATIENCE;
    for (int64_t waited = 0; aim(fetch) && waited < patience && !fetch->turn.count;) {
        lfs_disk_turn wanted = {.name = fetch->object->name,
                                .first = fetch->sink.offset / LFS_BLOCK_SIZE,
                                .count = fetch->sink.length / LFS_BLOCK_SIZE};
        if (lfs_disk_cache_take_turn(disk, wanted))
            fetch->turn = wanted;
        else
            LFS_TRY(lfs_sleep(TURN_POLL, err));
        if (lfs_disk_cache_may_hold(disk, wanted.name, wanted.first))
            LFS_TRY(load_from_disk(fetch, disk, err));
        waited = *slot_of(fetch, wanted.first) ? waited + TURN_POLL : 0;
    }
    return 0;
}

static int fill(lfs_fetch *fetch, lfs_error *err)
{
    lfs_block_cache *cache = fetch->cache;
    if (cache->pool->disk)
        LFS_TRY(load_from_disk(fetch, cache->pool->disk, err));
    deliver_blocks_past_end(fetch);
    if (cache->pool->disk)
        LFS_TRY(await_turn(fetch, cache->pool->disk, err));
    bool missing = aim(fetch);
    if (fetch->purpose == LFS_FETCH_DEMAND) {
        cache->store->stats.cache_misses += missing;
        cache->store->stats.cache_hits += !missing;
    }
    if (!missing)
        return 0;
    int result = cache->origin->fetch(cache->store, fetch->object->key, &fetch->sink, err);
    LFS_TRY(result == -ERANGE ? ask_version(fetch, err) : result);
    deliver_blocks_past_end(fetch);
    if (aim(fetch))
        return lfs_fail(err, EIO, "%s/%s: the server withholds the bytes from %" PRIu64, cache->store->uri,
                        fetch->object->key, fetch->sink.offset);
    return 0;
}

/* Fails whatever is unfilled. The cache may be gone as soon as the lock is released. */
static void finish(lfs_fetch *fetch, const lfs_error *failure)
{
    lfs_block_pool *pool = fetch->cache->pool;
    LFS_LOCK_SCOPE(&pool->lock);
    fetch->ticket->failure = *failure;
    LFS_EACH (slot, &fetch->blocks) {
        LFS_AUTOUNREF lfs_block *block = *slot;
        if (!block || block->state != LFS_BLOCK_PENDING || block->ticket != fetch->ticket)
            continue;
        block->state = LFS_BLOCK_FAILED;
        LFS_AUTOUNREF lfs_block *listed = lfs_cache_peek(pool->blocks, block_key(block));
        if (listed == block)
            lfs_cache_remove(pool->blocks, block_key(block));
    }
    size_t blocks_ahead = fetch->purpose == LFS_FETCH_AHEAD ? fetch->wanted_count : 0;
    assert(pool->blocks_ahead >= blocks_ahead && fetch->cache->fetches > 0);
    pool->blocks_ahead -= blocks_ahead;
    fetch->cache->fetches--;
    fetch_free(fetch);
    pthread_cond_broadcast(&pool->changed);
}

static bool is_unwanted(void *context)
{
    const lfs_fetch *fetch = context;
    return fetch->ticket->abandoned || fetch->cache->closing;
}

static void *run(void *argument)
{
    lfs_error err = {0};
    lfs_fetch *fetch = argument;
    lfs_cancel_swap((lfs_cancel){.requested = is_unwanted, .context = fetch});
    fill(fetch, &err);
    if (fetch->turn.count)
        lfs_disk_cache_end_turn(fetch->cache->pool->disk, fetch->turn);
    lfs_thread_chain_retire(&fetch->cache->threads);
    finish(fetch, &err);
    return NULL;
}

/* Starting a thread costs more than loading a few blocks does. */
static bool is_filled_from_disk(lfs_fetch *fetch)
{
    lfs_disk_cache *disk = fetch->cache->pool->disk;
    if (!disk || fetch->blocks.count > FEW_BLOCKS ||
        !lfs_cached_object_version(&fetch->version, fetch->cache, fetch->object))
        return false;
    return load_from_disk(fetch, disk, &(lfs_error){0}) == 0 && !aim(fetch);
}

void lfs_fetches_start(lfs_fetches *plan)
{
    if (plan->count == 1 && is_filled_from_disk(plan->items[0])) {
        lfs_fetch *fetch = plan->items[--plan->count];
        fetch->cache->store->stats.cache_hits += fetch->purpose == LFS_FETCH_DEMAND;
        finish(fetch, &(lfs_error){0});
    }
    LFS_EACH (fetch, plan) {
        pthread_t thread;
        lfs_error err;
        if (lfs_thread_start(&thread, run, *fetch, &err) < 0)
            finish(*fetch, &err);
    }
    lfs_free(LFS_MOVE(*plan).items);
}

int lfs_fetch_tail(lfs_block_cache *cache, lfs_cached_object *object, lfs_error *err)
{
    lfs_fetch *fetch = fetch_new(cache, object, 0, LFS_FETCH_DEMAND);
    fetch->sink.from_end = true;
    fetch->sink.length = TAIL_BLOCKS * LFS_BLOCK_SIZE;
    cache->store->stats.cache_misses++;
    int result = cache->origin->fetch(cache->store, object->key, &fetch->sink, err);
    if (result == -ERANGE)
        result = ask_version(fetch, err);
    fetch_free(fetch);
    return result;
}
