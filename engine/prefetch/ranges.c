#include "engine/prefetch/ranges.h"

#include "engine/base/parallel.h"

enum {
    BYTES_UNDER_WAY = 16 * LFS_RANGE_BYTES,
    MERGE_GAP = 64 << 10 /* less than a block of the cache, so nearly free */
};

void lfs_ranges_clear(lfs_ranges *ranges)
{
    LFS_EACH (range, ranges)
        lfs_location_clear(&range->object);
    lfs_free(LFS_MOVE(*ranges).items);
}

static int compare_objects(const lfs_location *a, const lfs_location *b)
{
    return a->store == b->store ? strcmp(a->key, b->key) : LFS_COMPARE((uintptr_t)a->store, (uintptr_t)b->store);
}

static bool joins(const lfs_stored_range *last, const lfs_stored_range *next)
{
    return next->start >= last->start && next->start <= last->end + MERGE_GAP &&
           compare_objects(&last->object, &next->object) == 0;
}

void lfs_ranges_add(lfs_ranges *ranges, lfs_stored_range range)
{
    if (range.start == range.end || !range.object.store->traits.has_block_cache) {
        lfs_location_clear(&range.object);
    } else if (ranges->count && joins(&ranges->items[ranges->count - 1], &range)) {
        lfs_stored_range *last = &ranges->items[ranges->count - 1];
        last->end = LFS_MAX(last->end, range.end);
        lfs_location_clear(&range.object);
    } else {
        LFS_PUSH(ranges, range);
    }
}

static int compare_ranges(const void *left, const void *right)
{
    const lfs_stored_range *a = left, *b = right;
    int order = compare_objects(&a->object, &b->object);
    return order ? order : LFS_COMPARE(a->start, b->start);
}

uint64_t lfs_ranges_coalesce(lfs_ranges *ranges)
{
    LFS_AUTOFREE lfs_ranges sorted = LFS_MOVE(*ranges);
    LFS_SORT(&sorted, compare_ranges);
    LFS_EACH (range, &sorted)
        lfs_ranges_add(ranges, *range);
    uint64_t bytes = 0;
    LFS_EACH (range, ranges)
        bytes += range->end - range->start;
    return bytes;
}

void lfs_ranges_split(lfs_ranges *ranges)
{
    LFS_AUTO(lfs_ranges) whole = LFS_MOVE(*ranges);
    LFS_EACH (range, &whole) {
        for (uint64_t start = range->start; start < range->end;) {
            /* Cut where blocks end, so that no two requests want the same one. */
            uint64_t end = LFS_MIN(start - start % MERGE_GAP + LFS_RANGE_BYTES, range->end);
            LFS_PUSH(ranges,
                     (lfs_stored_range){.object = lfs_location_join(&range->object, ""), .start = start, .end = end});
            start = end;
        }
    }
}

int lfs_range_prefetch(const lfs_stored_range *range, lfs_prefetch_goal goal, lfs_error *err)
{
    lfs_prefetch_request request = {.offset = range->start, .length = range->end - range->start, .goal = goal};
    return lfs_store_prefetch(range->object.store, range->object.key, request, err);
}

typedef struct {
    const lfs_ranges *ranges;
    lfs_prefetch_goal goal;
    lfs_progress *progress;
} fetching;

static int fetch_range(size_t index, void *context, lfs_error *err)
{
    const fetching *all = context;
    const lfs_stored_range *range = &all->ranges->items[index];
    LFS_TRY(lfs_range_prefetch(range, all->goal, err));
    lfs_progress_add(all->progress, 0, range->end - range->start);
    return 0;
}

int lfs_ranges_fetch(const lfs_ranges *ranges, lfs_prefetch_goal goal, lfs_progress *progress, lfs_error *err)
{
    if (!ranges->count)
        return 0;
    /* What is under way waits in memory for the disk, so long ranges go fewer at a time. */
    uint64_t bytes = 0;
    LFS_EACH (range, ranges)
        bytes += range->end - range->start;
    size_t threads = lfs_store_threads(ranges->items[0].object.store, LFS_WAITING);
    threads = LFS_MIN(threads, BYTES_UNDER_WAY / LFS_MAX(bytes / ranges->count, 1));
    fetching all = {.ranges = ranges, .goal = goal, .progress = progress};
    LFS_TRY(lfs_parallel(ranges->count, threads, fetch_range, &all, err));
    for (size_t i = 0; goal == LFS_PREFETCH_KEEP && i < ranges->count; i++)
        LFS_TRY(lfs_store_await_prefetched(ranges->items[i].object.store, err));
    return 0;
}
