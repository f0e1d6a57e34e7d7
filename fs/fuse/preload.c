#include <sched.h>

#include "engine/base/thread.h"
#include "fs/fuse/kernel_cache.h"
#include "fs/fuse/request.h"
#include "fs/host/process.h"

#define LARGEST_FILL ((uint64_t)8 << 30)

enum {
    LARGEST_FILE = 256 << 10,
    MOST_FAILURES = 8, /* then the files are large, or the kernel has forgotten them */
    WINDOW_BYTES = 8 << 20,
    FILE_OVERHEAD = 8 << 10, /* storing any file takes as long as so many of its bytes do */
    MOST_HELPED = 64,        /* helping must not look like a stall to the watchdog */
    MOST_QUEUED = 4096,
    MEMORY_PER_FILLED_BYTE = 4
};

static bool store(lfs_adapter *adapter, uint64_t id, lfs_buf *scratch)
{
    LFS_AUTO(lfs_row_bytes) located = {.fd = -1};
    lfs_error ignored;
    uint64_t smallest_splice = lfs_fuse_may_splice(adapter) ? LFS_SMALLEST_SPLICE : UINT64_MAX;
    if (lfs_vfs_locate(&located, &(lfs_call){.vfs = adapter->vfs, .id = id}, smallest_splice, &ignored) < 0)
        return false;
    if (located.blob->size > LARGEST_FILE || located.blob->object.store->traits.latency)
        return false;
    lfs_range range = {.length = located.blob->size};
    if (!range.length)
        return true;
    if (located.fd < 0) {
        range.out = lfs_buf_reserve(scratch, range.length);
        if (lfs_blob_read(located.blob, range, &ignored) < 0)
            return false;
    }
    struct fuse_bufvec content = lfs_fuse_content(&located, range);
    return lfs_kernel_cache_store(adapter, id, &content);
}

/* The functions from here on need the lock, unless they take it. */

static size_t length_of(const lfs_preload_queue *queue)
{
    return queue->ids.count - queue->next;
}

static void enqueue(lfs_preload_queue *queue, const lfs_preloaded_column *column, const lfs_row_numbers *rows,
                    size_t left_out)
{
    if (queue->next > length_of(queue)) {
        memmove(queue->ids.items, queue->ids.items + queue->next, length_of(queue) * sizeof *queue->ids.items);
        queue->ids.count = length_of(queue);
        queue->next = 0;
    }
    for (size_t i = 0; i < rows->count; i++)
        if (i != left_out)
            LFS_PUSH(&queue->ids, column->first_id + rows->items[i]);
}

static bool is_held(const lfs_preload *preload, uint64_t id)
{
    for (const lfs_held_read *read = LIST_FIRST(&preload->held_reads); read; read = LIST_NEXT(read, link))
        if (read->id == id)
            return true;
    return false;
}

/* Lets go of the lock meanwhile. */
static void store_next(lfs_adapter *adapter, lfs_preload_queue *queue, lfs_buf *scratch)
{
    lfs_preload *preload = &adapter->preload;
    uint64_t id = queue->ids.items[queue->next++];
    if (is_held(preload, id))
        return;
    pthread_mutex_unlock(&preload->lock);
    bool is_stored = store(adapter, id, scratch);
    pthread_mutex_lock(&preload->lock);
    queue->failures = is_stored ? 0 : queue->failures + 1;
    if (queue->failures == MOST_FAILURES) {
        queue->next = queue->ids.count;
        queue->failures = 0;
    }
}

static void *run_preloader(void *context)
{
    lfs_adapter *adapter = context;
    lfs_preload *preload = &adapter->preload;
    LFS_AUTO(lfs_buf) scratch = {0};
    lfs_cancel_swap((lfs_cancel){.requested = lfs_fuse_is_stopping, .context = adapter});
    LFS_LOCK_SCOPE(&preload->lock);
    while (!preload->is_stopping) {
        lfs_preload_queue *queue = length_of(&preload->soon) ? &preload->soon : &preload->later;
        if (!length_of(queue)) {
            pthread_cond_wait(&preload->has_work, &preload->lock);
            continue;
        }
        store_next(adapter, queue, &scratch);
        /* The thread that polls for requests may be on this core. */
        pthread_mutex_unlock(&preload->lock);
        sched_yield();
        pthread_mutex_lock(&preload->lock);
    }
    return NULL;
}

static void wake_preloader(lfs_adapter *adapter)
{
    lfs_preload *preload = &adapter->preload;
    if (!preload->has_thread && !preload->is_stopping)
        preload->has_thread = lfs_thread_start(&preload->thread, run_preloader, adapter, &(lfs_error){0}) == 0;
    pthread_cond_signal(&preload->has_work);
}

static bool has_file(const lfs_preloaded_column *column, uint64_t id)
{
    return id - column->first_id < column->policy.limits.rows;
}

static lfs_preloaded_column *find_column(lfs_preload *preload, uint64_t id)
{
    for (size_t i = 0; i < LFS_COUNT(preload->columns); i++) {
        if (has_file(&preload->columns[i], id)) {
            preload->columns[i].used_at = ++preload->clock;
            return &preload->columns[i];
        }
    }
    return NULL;
}

/* NULL unless the id is a row's file. */
static lfs_preloaded_column *watch_column(lfs_adapter *adapter, uint64_t id)
{
    lfs_preload *preload = &adapter->preload;
    lfs_preloaded_column *column = find_column(preload, id);
    uint64_t first_id, count;
    if (column || !lfs_vfs_row_ids(&first_id, &count, &(lfs_call){.vfs = adapter->vfs, .id = id}))
        return column;
    column = preload->columns;
    for (size_t i = 1; i < LFS_COUNT(preload->columns); i++)
        if (preload->columns[i].used_at < column->used_at)
            column = &preload->columns[i];
    lfs_prefetch_policy_clear(&column->policy);
    *column = (lfs_preloaded_column){.first_id = first_id,
                                     .used_at = ++preload->clock,
                                     .policy.limits = {.rows = count, .window_bytes = WINDOW_BYTES}};
    return column;
}

void lfs_preload_note_listed(lfs_request *request, const lfs_row_numbers *ids)
{
    lfs_adapter *adapter = request->adapter;
    if (!adapter->config->preloads)
        return;
    LFS_LOCK_SCOPE(&adapter->preload.lock);
    LFS_EACH (id, ids) {
        lfs_preloaded_column *column = watch_column(adapter, *id);
        if (column)
            lfs_policy_note_listed(&column->policy, *id - column->first_id);
    }
}

static void guess_from_read(lfs_adapter *adapter, lfs_preloaded_column *column, uint64_t id, size_t length)
{
    lfs_preload *preload = &adapter->preload;
    lfs_prefetch_policy *policy = &column->policy;
    if (!policy->limits.cache_bytes)
        policy->limits.cache_bytes = LFS_MIN(lfs_available_memory() / MEMORY_PER_FILLED_BYTE, LARGEST_FILL);
    LFS_AUTO(lfs_row_guess) guess = {0};
    lfs_row_read read = {
        .row = id - column->first_id, .length = length, .size = length, .stored_size = length + FILE_OVERHEAD};
    lfs_policy_note_read(&guess, policy, &read);
    lfs_policy_note_filling(policy, guess.later.count);
    enqueue(&preload->soon, column, &guess.soon, guess.soon.count / 2);
    enqueue(&preload->later, column, &guess.neighbours, SIZE_MAX);
    enqueue(&preload->later, column, &guess.later, SIZE_MAX);
    if (guess.soon.count || guess.neighbours.count || guess.later.count)
        wake_preloader(adapter);
}

static void follow_read(lfs_adapter *adapter, uint64_t id, size_t length)
{
    lfs_preload *preload = &adapter->preload;
    LFS_AUTO(lfs_buf) scratch = {0};
    LFS_LOCK_SCOPE(&preload->lock);
    lfs_preloaded_column *column = watch_column(adapter, id);
    if (!column)
        return;
    size_t behind = length_of(&preload->soon);
    if (behind + length_of(&preload->later) < MOST_QUEUED)
        guess_from_read(adapter, column, id, length);
    for (size_t i = 0; i < LFS_MIN(behind, MOST_HELPED) && length_of(&preload->soon) && !adapter->is_stopping; i++)
        store_next(adapter, &preload->soon, &scratch);
}

void lfs_preload_note_read(lfs_request *request, size_t length)
{
    lfs_adapter *adapter = request->adapter;
    lfs_preload *preload = &adapter->preload;
    if (!adapter->config->preloads || length > LARGEST_FILE)
        return;
    lfs_held_read held = {.id = request->call.id};
    pthread_mutex_lock(&preload->lock);
    LIST_INSERT_HEAD(&preload->held_reads, &held, link);
    pthread_mutex_unlock(&preload->lock);
    /* The kernel does not know the neighbours of a file that had to be looked up. */
    bool was_looked_up = lfs_self_listing_note_read(request);
    if (!was_looked_up)
        follow_read(adapter, held.id, length);
    LFS_LOCK_SCOPE(&preload->lock);
    LIST_REMOVE(&held, link);
}

void lfs_preload_stop(lfs_preload *preload)
{
    pthread_mutex_lock(&preload->lock);
    preload->is_stopping = true;
    bool has_thread = preload->has_thread;
    pthread_cond_signal(&preload->has_work);
    pthread_mutex_unlock(&preload->lock);
    if (has_thread)
        pthread_join(preload->thread, NULL);
    for (size_t i = 0; i < LFS_COUNT(preload->columns); i++)
        lfs_prefetch_policy_clear(&preload->columns[i].policy);
    lfs_free(preload->soon.ids.items);
    lfs_free(preload->later.ids.items);
}
