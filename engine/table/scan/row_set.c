#include "engine/table/scan/row_set.h"

#include "engine/table/fragment.h"

void lfs_row_set_clear(lfs_row_set *rows)
{
    LFS_EACH (part, &rows->parts)
        lfs_bitmap_clear(&part->offsets);
    lfs_free(rows->parts.items);
    *rows = (lfs_row_set){.snapshot = rows->snapshot};
}

lfs_row_set lfs_row_set_all(const lfs_snapshot *snapshot)
{
    lfs_row_set rows = {.snapshot = snapshot};
    lfs_row_set_add(&rows, 0, snapshot->physical_rows);
    return rows;
}

lfs_row_set lfs_row_set_of_fragment(const lfs_snapshot *snapshot, const lfs_fragment *fragment)
{
    lfs_row_set rows = {.snapshot = snapshot};
    lfs_row_set_add(&rows, fragment->first_row, fragment->rows);
    return rows;
}

/* Where the fragment's part is, or would go. */
static size_t position_of(const lfs_row_set *rows, const lfs_fragment *fragment)
{
    size_t low = 0;
    size_t high = rows->parts.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (rows->parts.items[middle].fragment < fragment)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const lfs_bitmap *lfs_row_set_offsets(const lfs_row_set *rows, const lfs_fragment *fragment)
{
    size_t at = position_of(rows, fragment);
    bool is_there = at < rows->parts.count && rows->parts.items[at].fragment == fragment;
    return is_there ? &rows->parts.items[at].offsets : NULL;
}

static lfs_bitmap *offsets_to_fill(lfs_row_set *rows, const lfs_fragment *fragment)
{
    size_t at = position_of(rows, fragment);
    if (at == rows->parts.count || rows->parts.items[at].fragment != fragment) {
        LFS_PUSH(&rows->parts, (lfs_fragment_rows){0});
        lfs_fragment_rows *parts = rows->parts.items;
        memmove(&parts[at + 1], &parts[at], (rows->parts.count - 1 - at) * sizeof *parts);
        parts[at] = (lfs_fragment_rows){.fragment = fragment};
    }
    return &rows->parts.items[at].offsets;
}

void lfs_row_set_add(lfs_row_set *rows, uint64_t first_row, uint64_t count)
{
    assert(first_row + count <= rows->snapshot->physical_rows);
    while (count) {
        const lfs_fragment *fragment = lfs_snapshot_fragment_of(rows->snapshot, first_row);
        uint64_t offset = first_row - fragment->first_row;
        uint64_t taken = LFS_MIN(count, fragment->rows - offset);
        lfs_bitmap_add(offsets_to_fill(rows, fragment), (uint32_t)offset, (uint32_t)(offset + taken - 1));
        first_row += taken;
        count -= taken;
    }
}

void lfs_row_set_add_offsets(lfs_row_set *rows, const lfs_fragment *fragment, const lfs_bitmap *offsets)
{
    if (!offsets->count)
        return;
    assert(offsets->items[offsets->count - 1].last < fragment->rows);
    lfs_bitmap *present = offsets_to_fill(rows, fragment);
    lfs_bitmap both = lfs_bitmap_union(present, offsets);
    lfs_bitmap_clear(present);
    *present = both;
}

int lfs_row_set_drop_deleted(lfs_row_set *rows, lfs_error *err)
{
    LFS_AUTO(lfs_row_set) live = {.snapshot = rows->snapshot};
    LFS_EACH (part, &rows->parts) {
        LFS_AUTOUNREF const lfs_bitmap *deleted = NULL;
        LFS_TRY(lfs_fragment_deletions(&deleted, rows->snapshot, part->fragment, err));
        LFS_AUTO(lfs_bitmap) offsets = lfs_bitmap_subtract(&part->offsets, deleted);
        lfs_row_set_add_offsets(&live, part->fragment, &offsets);
    }
    lfs_row_set_clear(rows);
    *rows = LFS_MOVE(live);
    return 0;
}

bool lfs_row_set_contains(const lfs_row_set *rows, uint64_t row)
{
    const lfs_fragment *fragment = lfs_snapshot_fragment_of(rows->snapshot, row);
    const lfs_bitmap *offsets = lfs_row_set_offsets(rows, fragment);
    return offsets && lfs_bitmap_contains(offsets, (uint32_t)(row - fragment->first_row));
}

uint64_t lfs_row_set_count(const lfs_row_set *rows)
{
    uint64_t count = 0;
    LFS_EACH (part, &rows->parts)
        count += lfs_bitmap_count(&part->offsets);
    return count;
}

lfs_row_set lfs_row_set_of_rows(const lfs_snapshot *snapshot, const uint64_t *rows, size_t count)
{
    lfs_row_set set = {.snapshot = snapshot};
    LFS_AUTOFREE uint64_t *sorted = lfs_alloc(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = rows[i];
    lfs_sort(sorted, count, sizeof *sorted, lfs_compare_u64);
    for (size_t i = 0; i < count; i++)
        lfs_row_set_add(&set, sorted[i], 1);
    return set;
}

uint64_t *lfs_row_set_list(const lfs_row_set *rows)
{
    uint64_t *list = lfs_alloc(lfs_row_set_count(rows), sizeof *list);
    size_t count = 0;
    LFS_EACH (part, &rows->parts)
        LFS_EACH (interval, &part->offsets)
            for (uint64_t offset = interval->first; offset <= interval->last; offset++)
                list[count++] = part->fragment->first_row + offset;
    return list;
}

void lfs_row_set_unite(lfs_row_set *rows, const lfs_row_set *other)
{
    LFS_EACH (part, &other->parts)
        lfs_row_set_add_offsets(rows, part->fragment, &part->offsets);
}

void lfs_row_set_subtract(lfs_row_set *rows, const lfs_row_set *other)
{
    size_t kept = 0;
    LFS_EACH (part, &rows->parts) {
        const lfs_bitmap *unwanted = lfs_row_set_offsets(other, part->fragment);
        if (unwanted) {
            LFS_AUTO(lfs_bitmap) before = part->offsets;
            part->offsets = lfs_bitmap_subtract(&before, unwanted);
        }
        if (part->offsets.count)
            rows->parts.items[kept++] = *part;
    }
    rows->parts.count = kept;
}

void lfs_row_set_intersect(lfs_row_set *rows, const lfs_row_set *other)
{
    LFS_AUTO(lfs_row_set) outside = {.snapshot = rows->snapshot};
    lfs_row_set_unite(&outside, rows);
    lfs_row_set_subtract(&outside, other);
    lfs_row_set_subtract(rows, &outside);
}

lfs_row_set lfs_row_set_slice(const lfs_row_set *rows, uint64_t skipped, uint64_t count)
{
    lfs_row_set slice = {.snapshot = rows->snapshot};
    LFS_EACH (part, &rows->parts) {
        LFS_EACH (interval, &part->offsets) {
            uint64_t length = (uint64_t)interval->last - interval->first + 1;
            uint64_t passed = LFS_MIN(skipped, length);
            uint64_t taken = LFS_MIN(count, length - passed);
            lfs_row_set_add(&slice, part->fragment->first_row + interval->first + passed, taken);
            skipped -= passed;
            count -= taken;
        }
    }
    return slice;
}

void lfs_row_sets_clear(lfs_row_sets *sets)
{
    LFS_EACH (set, sets)
        lfs_row_set_clear(set);
    lfs_free(sets->items);
    *sets = (lfs_row_sets){0};
}

lfs_row_sets lfs_row_set_split(const lfs_row_set *rows, uint64_t most_rows)
{
    lfs_row_sets pieces = {0};
    LFS_EACH (part, &rows->parts) {
        uint64_t room = 0;
        LFS_EACH (interval, &part->offsets) {
            for (uint64_t offset = interval->first; offset <= interval->last;) {
                if (!room) {
                    LFS_PUSH(&pieces, (lfs_row_set){.snapshot = rows->snapshot});
                    room = most_rows;
                }
                uint64_t taken = LFS_MIN(room, interval->last - offset + 1);
                lfs_row_set_add(&pieces.items[pieces.count - 1], part->fragment->first_row + offset, taken);
                offset += taken;
                room -= taken;
            }
        }
    }
    return pieces;
}
