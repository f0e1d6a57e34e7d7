/* A staged change belongs to a stored row, so that row keeps its partner unless it is removed. A new row can only take
 * the place of one that had its name. */
#include "engine/ops/compare/pairing.h"
#include "engine/table/fragment.h"

static void add_part(lfs_comparison *comparison, lfs_paired_range range, uint64_t start, uint64_t end,
                     lfs_range_kind kind)
{
    lfs_paired_range part = {
        .first = {range.first[LFS_FROM] + start, range.first[LFS_TO] + start}, .count = end - start, .kind = kind};
    if (part.count)
        LFS_PUSH(&comparison->ranges[LFS_FROM], part);
}

/* Cuts the rows that have changes out of some live ones of the range. */
static void split_rows(lfs_comparison *comparison, lfs_paired_range range, uint64_t start, uint64_t end)
{
    for (uint64_t at = start; at < end; at++) {
        const lfs_row_change *change = lfs_changes_find(comparison->changes, range.first[LFS_TO] + at);
        if (!change)
            continue;
        add_part(comparison, range, start, at, LFS_RANGE_LIVE);
        if (change->removed)
            LFS_PUSH(&comparison->unpaired[LFS_FROM], range.first[LFS_FROM] + at);
        else
            add_part(comparison, range, at, at + 1, LFS_RANGE_STAGED);
        start = at + 1;
    }
    add_part(comparison, range, start, end, LFS_RANGE_LIVE);
}

static int split_range(lfs_comparison *comparison, lfs_paired_range range, const bool *is_touched, lfs_error *err)
{
    const lfs_snapshot *head = lfs_comparison_snapshot(comparison, LFS_TO);
    const lfs_fragment *fragment = lfs_snapshot_fragment_of(head, range.first[LFS_TO]);
    if (!is_touched[fragment - head->fragments]) {
        LFS_PUSH(&comparison->ranges[LFS_FROM], range);
    } else if (range.kind == LFS_RANGE_LIVE) {
        split_rows(comparison, range, 0, range.count);
    } else {
        LFS_AUTO(lfs_bitmap) live = {0};
        LFS_TRY(lfs_fragment_live(&live, head, fragment, err));
        LFS_EACH (interval, &live)
            split_rows(comparison, range, interval->first, (uint64_t)interval->last + 1);
    }
    return 0;
}

static void list_unpaired(lfs_comparison *comparison)
{
    const lfs_compared *head = comparison->versions[LFS_TO];
    lfs_row_list *unpaired = &comparison->unpaired[LFS_TO];
    size_t kept = 0;
    LFS_EACH (row, unpaired) {
        const lfs_row_change *change = lfs_compared_change(head, *row);
        if (!change || !change->removed)
            unpaired->items[kept++] = *row;
    }
    unpaired->count = kept;
    for (size_t i = 0; i < head->added_rows.count; i++)
        LFS_PUSH(unpaired, lfs_compared_snapshot(head)->physical_rows + i);
}

int lfs_pair_staged_rows(lfs_comparison *comparison, lfs_error *err)
{
    const lfs_snapshot *head = lfs_comparison_snapshot(comparison, LFS_TO);
    lfs_compared_overlay(comparison->versions[LFS_TO], comparison->changes);
    LFS_AUTOFREE bool *is_touched = lfs_alloc(head->fragment_count, sizeof *is_touched);
    LFS_EACH (change, &comparison->changes->rows)
        if ((*change)->row != LFS_NO_ROW)
            is_touched[lfs_snapshot_fragment_of(head, (*change)->row) - head->fragments] = true;

    LFS_AUTOFREE lfs_paired_ranges stored = LFS_MOVE(comparison->ranges[LFS_FROM]);
    LFS_EACH (range, &stored)
        LFS_TRY(split_range(comparison, *range, is_touched, err));
    LFS_SORT(&comparison->unpaired[LFS_FROM], lfs_compare_u64);
    list_unpaired(comparison);
    return lfs_pair_rows_by_name(comparison, err);
}
