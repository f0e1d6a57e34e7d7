#include "engine/prefetch/prefetcher.h"

#include <sys/queue.h>

#include "engine/base/cancel.h"
#include "engine/base/clock.h"
#include "engine/base/lock.h"
#include "engine/base/parallel.h"
#include "engine/base/thread.h"
#include "engine/blob/observer.h"
#include "engine/prefetch/policy.h"
#include "engine/prefetch/ranges.h"
#include "engine/table/fragment.h"

#define IDLE_AFTER (120 * LFS_SECOND)

enum {
    MOST_COLUMNS = 8,
    LARGEST_WINDOW = 32 << 20
};

/* A shared object. */
typedef struct {
    uint64_t id;
    const lfs_snapshot *snapshot;
    const lfs_field *leaf;
    lfs_prefetch_policy policy;
    int64_t used_at;
    bool is_evicted, has_failed_to_fill;
} watched_column;

/* Rows to find, or else one range to fetch. */
typedef struct task {
    STAILQ_ENTRY(task) link;
    watched_column *column;
    lfs_prefetch_goal goal;
    bool is_fill;
    lfs_row_numbers rows;
    uint64_t head_bytes;
    lfs_stored_range range;
} task;

STAILQ_HEAD(task_queue, task);

/* The queues, by urgency. Rows of a fill wait until its ranges have run out, so that few ranges are in memory. */
enum {
    SOON_ROWS,
    SOON_RANGES,
    LATER_RANGES,
    LATER_ROWS,
    QUEUES
};

struct lfs_prefetcher {
    lfs_blob_observer observer;
    lfs_source *source;
    lfs_prefetch_limits limits;
    atomic_bool is_stopping;

    pthread_mutex_t lock; /* guards the rest, and the columns */
    pthread_cond_t has_work;
    LFS_VEC(watched_column *) columns;
    struct task_queue queues[QUEUES];
    uint64_t bytes_under_way;
    LFS_VEC(pthread_t) workers;
    size_t idle_workers;
};

static void column_clear(void *object)
{
    watched_column *column = object;
    lfs_prefetch_policy_clear(&column->policy);
    lfs_unref(column->snapshot);
}

/* These three need the lock. */
static watched_column *find_column(const lfs_prefetcher *prefetcher, uint64_t id)
{
    LFS_EACH (column, &prefetcher->columns)
        if ((*column)->id == id)
            return *column;
    return NULL;
}

static void evict_column(lfs_prefetcher *prefetcher, watched_column **column)
{
    (*column)->is_evicted = true;
    lfs_unref(*column);
    *column = prefetcher->columns.items[--prefetcher->columns.count];
}

static watched_column *watch_column(lfs_prefetcher *prefetcher, const lfs_blob_address *address)
{
    watched_column *column = find_column(prefetcher, lfs_blob_column(address));
    if (!column && prefetcher->columns.count == MOST_COLUMNS) {
        watched_column **oldest = prefetcher->columns.items;
        LFS_EACH (other, &prefetcher->columns)
            if ((*other)->used_at < (*oldest)->used_at)
                oldest = other;
        evict_column(prefetcher, oldest);
    }
    if (!column) {
        column = lfs_shared_new(sizeof *column, column_clear);
        *column = (watched_column){.id = lfs_blob_column(address),
                                   .snapshot = lfs_ref(address->snapshot),
                                   .leaf = address->leaf,
                                   .policy.limits = prefetcher->limits};
        column->policy.limits.rows = address->snapshot->physical_rows;
        LFS_PUSH(&prefetcher->columns, column);
    }
    column->used_at = lfs_clock_steady();
    return column;
}

static lfs_blob_address address_in(const watched_column *column, uint64_t row)
{
    return (lfs_blob_address){.snapshot = column->snapshot, .leaf = column->leaf, .row = row};
}

/* Returns 1 unless the row is deleted. */
static int is_live(const lfs_blob_address *address, lfs_error *err)
{
    const lfs_fragment *fragment = lfs_snapshot_fragment_of(address->snapshot, address->row);
    if (!fragment->message->deletions)
        return 1;
    LFS_AUTOUNREF const lfs_bitmap *deleted = NULL;
    LFS_TRY(lfs_fragment_deletions(&deleted, address->snapshot, fragment, err));
    return !lfs_bitmap_contains(deleted, (uint32_t)(address->row - fragment->first_row));
}

static void task_free(task *done)
{
    lfs_unref(done->column);
    lfs_free(done->rows.items);
    lfs_location_clear(&done->range.object);
    lfs_free(done);
}

static uint64_t bytes_of(const task *work)
{
    return work->range.end - work->range.start;
}

/* Needs the lock. */
static bool is_wanted(const task *work)
{
    return !work->column->is_evicted && !(work->is_fill && work->column->has_failed_to_fill);
}

/* Needs the lock. A fill leaves half of the window to the streams. */
static task *next_task(const lfs_prefetcher *prefetcher, size_t *queue)
{
    for (*queue = 0; *queue < QUEUES; ++*queue) {
        task *first = STAILQ_FIRST(&prefetcher->queues[*queue]);
        if (!first)
            continue;
        uint64_t allowed = prefetcher->limits.window_bytes / (first->is_fill ? 2 : 1);
        return *queue == SOON_ROWS || prefetcher->bytes_under_way < allowed ? first : NULL;
    }
    return NULL;
}

static void *run_worker(void *context);

/* Needs the lock. Each worker that takes a task calls this in turn, so as many wake as there is work for. */
static void wake_worker(lfs_prefetcher *prefetcher)
{
    if (prefetcher->is_stopping || !next_task(prefetcher, &(size_t){0}))
        return;
    if (prefetcher->idle_workers) {
        pthread_cond_signal(&prefetcher->has_work);
        return;
    }
    pthread_t worker;
    bool has_room = prefetcher->workers.count < lfs_store_threads(prefetcher->source->store, LFS_WAITING);
    if (has_room && lfs_thread_start(&worker, run_worker, prefetcher, &(lfs_error){0}) == 0)
        LFS_PUSH(&prefetcher->workers, worker);
}

/* Needs the lock. */
static void enqueue(lfs_prefetcher *prefetcher, size_t queue, task work)
{
    task *queued = lfs_alloc(1, sizeof *queued);
    *queued = work;
    lfs_ref(queued->column);
    STAILQ_INSERT_TAIL(&prefetcher->queues[queue], queued, link);
}

/* Adds the first `head_bytes` of a row, unless it is deleted. */
static int add_row(lfs_ranges *out, const lfs_blob_address *address, uint64_t head_bytes, lfs_error *err)
{
    LFS_AUTO(lfs_ranges) stored = {0};
    if (LFS_TRY_NEXT(is_live(address, err)))
        LFS_TRY(lfs_blob_stored_ranges(&stored, address, err));
    LFS_EACH (range, &stored) {
        range->end = range->start + LFS_MIN(range->end - range->start, head_bytes);
        head_bytes -= range->end - range->start;
        lfs_ranges_add(out, LFS_MOVE(*range));
    }
    return 0;
}

static int find_ranges(lfs_ranges *out, const task *work, lfs_error *err)
{
    LFS_EACH (row, &work->rows) {
        lfs_blob_address address = address_in(work->column, *row);
        LFS_TRY(add_row(out, &address, work->head_bytes, err));
    }
    /* A stream's stay in the order of its reader. */
    if (work->goal == LFS_PREFETCH_LATER)
        lfs_ranges_coalesce(out);
    lfs_ranges_split(out);
    return 0;
}

/* Needs the lock, and lets go of it meanwhile. */
static void run_task(lfs_prefetcher *prefetcher, const task *work)
{
    LFS_AUTO(lfs_ranges) found = {0};
    lfs_error ignored;
    prefetcher->bytes_under_way += bytes_of(work);
    wake_worker(prefetcher);
    pthread_mutex_unlock(&prefetcher->lock);
    int result =
        work->rows.count ? find_ranges(&found, work, &ignored) : lfs_range_prefetch(&work->range, work->goal, &ignored);
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->bytes_under_way -= bytes_of(work);

    if (result < 0) {
        work->column->has_failed_to_fill |= work->is_fill;
        return;
    }
    LFS_EACH (range, &found)
        enqueue(
            prefetcher, work->is_fill ? LATER_RANGES : SOON_RANGES,
            (task){.column = work->column, .goal = work->goal, .is_fill = work->is_fill, .range = LFS_MOVE(*range)});
}

static bool is_stopping(void *prefetcher)
{
    return ((lfs_prefetcher *)prefetcher)->is_stopping;
}

static void *run_worker(void *context)
{
    lfs_prefetcher *prefetcher = context;
    lfs_cancel_swap((lfs_cancel){.requested = is_stopping, .context = prefetcher});
    LFS_LOCK_SCOPE(&prefetcher->lock);
    while (!prefetcher->is_stopping) {
        size_t queue;
        task *work = next_task(prefetcher, &queue);
        if (!work) {
            prefetcher->idle_workers++;
            pthread_cond_wait(&prefetcher->has_work, &prefetcher->lock);
            prefetcher->idle_workers--;
            continue;
        }
        STAILQ_REMOVE_HEAD(&prefetcher->queues[queue], link);
        if (work->is_fill)
            lfs_policy_note_filling(&work->column->policy, work->rows.count);
        if (is_wanted(work))
            run_task(prefetcher, work);
        task_free(work);
    }
    return NULL;
}

/* Needs the lock. Each fragment's rows are a task, since finding them may take requests, which then overlap. */
static void enqueue_rows(lfs_prefetcher *prefetcher, task model, const lfs_row_numbers *rows)
{
    const lfs_snapshot *snapshot = model.column->snapshot;
    for (size_t i = 0; i < rows->count; i++) {
        LFS_PUSH(&model.rows, rows->items[i]);
        bool is_last = i + 1 == rows->count;
        if (is_last || lfs_snapshot_fragment_of(snapshot, rows->items[i]) !=
                           lfs_snapshot_fragment_of(snapshot, rows->items[i + 1])) {
            enqueue(prefetcher, model.is_fill ? LATER_ROWS : SOON_ROWS, model);
            model.rows = (lfs_row_numbers){0};
        }
    }
}

static void note_read(lfs_row_guess *guess, lfs_prefetcher *prefetcher, const lfs_blob *blob, lfs_range range)
{
    /* A list counts as one file, with all its items the size of this one. */
    lfs_row_read read = {.row = blob->row,
                         .offset = blob->item * blob->size + range.offset,
                         .length = range.length,
                         .size = blob->item_count * blob->size,
                         .stored_size = blob->item_count * blob->stored_size};
    LFS_LOCK_SCOPE(&prefetcher->lock);
    watched_column *column = find_column(prefetcher, blob->column);
    if (!column)
        return;
    lfs_policy_note_read(guess, &column->policy, &read);
    if (prefetcher->source->options.store.never_guesses)
        return;
    task whole = {.column = column, .goal = LFS_PREFETCH_LATER, .head_bytes = prefetcher->limits.cache_bytes};
    enqueue_rows(prefetcher, (task){.column = column, .goal = LFS_PREFETCH_SOON, .head_bytes = guess->head_bytes},
                 &guess->soon);
    enqueue_rows(prefetcher, whole, &guess->neighbours);
    whole.is_fill = true;
    enqueue_rows(prefetcher, whole, &guess->later);
    wake_worker(prefetcher);
}

static void before_read(lfs_blob_observer *observer, const lfs_blob *blob, lfs_range range)
{
    lfs_prefetcher *prefetcher = (lfs_prefetcher *)observer;
    LFS_AUTO(lfs_row_guess) guess = {0};
    note_read(&guess, prefetcher, blob, range);
    /* Of other small ones, any read fetches all. */
    bool is_in_parts = blob->form == LFS_BLOB_RAW ? range.length < blob->size
                                                  : blob->form == LFS_BLOB_ZSTD && blob->stored_size > LFS_SMALL_BLOB;
    if (!guess.is_read_whole || !is_in_parts || prefetcher->source->options.store.never_guesses)
        return;
    /* The store reads ahead for what is left of a longer one. */
    lfs_prefetch_request whole = {.offset = blob->position,
                                  .length = LFS_MIN(blob->stored_size, prefetcher->limits.window_bytes / 2),
                                  .goal = LFS_PREFETCH_NOW};
    lfs_store_prefetch(blob->object.store, blob->object.key, whole, &(lfs_error){0});
}

static void before_open(lfs_blob_observer *observer, const lfs_blob_address *address)
{
    lfs_prefetcher *prefetcher = (lfs_prefetcher *)observer;
    LFS_LOCK_SCOPE(&prefetcher->lock);
    watch_column(prefetcher, address);
}

static int learn_size(const watched_column *column, uint64_t row, lfs_error *err)
{
    lfs_blob_address address = address_in(column, row);
    return LFS_TRY_NEXT(is_live(&address, err)) ? lfs_blob_learn_size(&address, err) : 0;
}

static bool size_needs_request(const watched_column *column, uint64_t row)
{
    lfs_error ignored;
    lfs_cancel previous = lfs_become_impatient();
    int result = learn_size(column, row, &ignored);
    lfs_cancel_swap(previous);
    return result == -EWOULDBLOCK;
}

typedef struct {
    const watched_column *column;
    lfs_row_numbers rows;
} wanted_sizes;

static int learn_one_size(size_t index, void *context, lfs_error *err)
{
    const wanted_sizes *wanted = context;
    int result = learn_size(wanted->column, wanted->rows.items[index], err);
    return result == -ENOENT ? 0 : result;
}

/* Values that must be fetched for their sizes can share requests. */
static void fetch_those_measured_whole(const wanted_sizes *wanted)
{
    lfs_error ignored;
    LFS_AUTO(lfs_ranges) ranges = {0};
    LFS_EACH (row, &wanted->rows) {
        lfs_blob_address address = address_in(wanted->column, *row);
        bool is_whole;
        if (lfs_blob_is_measured_whole(&is_whole, &address, &ignored) < 0)
            continue;
        if (!is_whole)
            break;
        add_row(&ranges, &address, LFS_SMALL_BLOB, &ignored);
    }
    lfs_ranges_coalesce(&ranges);
    lfs_ranges_split(&ranges);
    lfs_ranges_fetch(&ranges, LFS_PREFETCH_LATER, NULL, &ignored);
}

/* The caller waits, since it needs the first and will soon need the rest. */
static void learn_sizes_from(lfs_prefetcher *prefetcher, watched_column *column, uint64_t row)
{
    LFS_AUTOFREE lfs_row_numbers candidates = {0};
    pthread_mutex_lock(&prefetcher->lock);
    size_t earned = lfs_policy_take_sizes(&candidates, &column->policy, row);
    pthread_mutex_unlock(&prefetcher->lock);
    wanted_sizes wanted = {.column = column};
    LFS_EACH (candidate, &candidates)
        if (wanted.rows.count < earned && size_needs_request(column, *candidate))
            LFS_PUSH(&wanted.rows, *candidate);
    fetch_those_measured_whole(&wanted);
    size_t threads = lfs_store_threads(prefetcher->source->store, LFS_WAITING);
    lfs_parallel(wanted.rows.count, threads, learn_one_size, &wanted, &(lfs_error){0});
    lfs_free(wanted.rows.items);
}

static bool before_size(lfs_blob_observer *observer, const lfs_blob_address *address)
{
    lfs_prefetcher *prefetcher = (lfs_prefetcher *)observer;
    pthread_mutex_lock(&prefetcher->lock);
    LFS_AUTOUNREF watched_column *column = lfs_ref(watch_column(prefetcher, address));
    bool is_size_only = lfs_policy_note_size(&column->policy);
    pthread_mutex_unlock(&prefetcher->lock);
    if (prefetcher->source->options.store.never_guesses)
        return true;
    if (is_size_only && size_needs_request(column, address->row))
        learn_sizes_from(prefetcher, column, address->row);
    return is_size_only;
}

lfs_prefetcher *lfs_prefetcher_new(lfs_source *source)
{
    if (!source->store->traits.has_block_cache)
        return NULL;
    const lfs_store_options *options = &source->options.store;
    lfs_prefetcher *prefetcher = lfs_alloc(1, sizeof *prefetcher);
    *prefetcher = (lfs_prefetcher){
        .observer = {.before_size = before_size, .before_open = before_open, .before_read = before_read},
        .source = source};
    prefetcher->limits.window_bytes = LFS_MIN(options->memory_budget / 4, LARGEST_WINDOW);
    /* A full disk cache is cut down to seven eighths. */
    prefetcher->limits.cache_bytes = LFS_MAX(lfs_disk_room_for_blocks(options) / 8 * 7, options->memory_budget / 2);
    pthread_mutex_init(&prefetcher->lock, NULL);
    pthread_cond_init(&prefetcher->has_work, NULL);
    for (size_t queue = 0; queue < QUEUES; queue++)
        STAILQ_INIT(&prefetcher->queues[queue]);
    source->observer = &prefetcher->observer;
    return prefetcher;
}

void lfs_prefetcher_free(lfs_prefetcher *prefetcher)
{
    if (!prefetcher)
        return;
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->is_stopping = true;
    pthread_cond_broadcast(&prefetcher->has_work);
    pthread_mutex_unlock(&prefetcher->lock);
    LFS_EACH (worker, &prefetcher->workers)
        pthread_join(*worker, NULL);
    prefetcher->source->observer = NULL;
    for (struct task_queue *queue = prefetcher->queues; queue < prefetcher->queues + QUEUES; queue++) {
        while (!STAILQ_EMPTY(queue)) {
            task *first = STAILQ_FIRST(queue);
            STAILQ_REMOVE_HEAD(queue, link);
            task_free(first);
        }
    }
    LFS_EACH (column, &prefetcher->columns)
        lfs_unref(*column);
    lfs_free(prefetcher->columns.items);
    lfs_free(prefetcher->workers.items);
    lfs_free(prefetcher);
}

void lfs_prefetcher_note_listed(lfs_prefetcher *prefetcher, const lfs_blob_address *address)
{
    if (!prefetcher)
        return;
    LFS_LOCK_SCOPE(&prefetcher->lock);
    lfs_policy_note_listed(&watch_column(prefetcher, address)->policy, address->row);
}

void lfs_prefetcher_evict_idle(lfs_prefetcher *prefetcher)
{
    if (!prefetcher)
        return;
    LFS_LOCK_SCOPE(&prefetcher->lock);
    for (size_t i = prefetcher->columns.count; i--;)
        if (lfs_clock_steady() - prefetcher->columns.items[i]->used_at >= IDLE_AFTER)
            evict_column(prefetcher, &prefetcher->columns.items[i]);
}
