#include "engine/tree/view_rows.h"

#include <stdlib.h>

#include "engine/base/text.h"
#include "engine/table/scan/scan.h"
#include "engine/tree/filename.h"
#include "engine/value/value_text.h"

#define NULL_GROUP "_none"
#define EMPTY_GROUP "_empty"

enum {
    MAX_PLACES = 4096 /* of one row, under lists within lists */
};

static void view_rows_clear(void *object)
{
    lfs_view_rows *view = object;
    lfs_unref(view->selection);
    lfs_free(view->rows);
    lfs_free(view->ranks);
    lfs_free(view->group_starts);
    lfs_free(view->groups.items);
    lfs_arena_clear(&view->arena);
}

uint64_t lfs_view_row_number(const lfs_view_rows *view, uint64_t row)
{
    const uint64_t *found = bsearch(&row, view->rows, view->selection->count, sizeof row, lfs_compare_u64);
    return found ? (uint64_t)(found - view->rows) : LFS_NO_ROW;
}

size_t lfs_view_place_count(const lfs_view_rows *view, uint64_t number)
{
    return view->group_starts ? view->group_starts[number + 1] - view->group_starts[number] : 1;
}

void lfs_view_add_path(lfs_buf *out, const lfs_view_rows *view, uint64_t number, size_t place, const char *path)
{
    size_t start = out->len;
    if (view->group_starts)
        lfs_buf_add_str(out, view->groups.items[view->group_starts[number] + place]);
    if (view->rank_width)
        lfs_buf_printf(out, "%0*" PRIu64 "_", (int)view->rank_width, view->ranks[number]);
    lfs_buf_add_str(out, view->rank_width ? lfs_path_leaf(path) : path);
    if (out->len - start <= LFS_MAX_COMPONENT)
        return;
    LFS_AUTOFREE char *long_name = lfs_strdup(lfs_buf_str(out) + start);
    out->len = start;
    lfs_name_make_presentable(out, lfs_span_str(long_name));
}

static bool needs_escape(lfs_span text, size_t at)
{
    uint8_t c = text.ptr[at];
    if (c == '/' || c == '%' || c < ' ' || c == 0x7F)
        return true;
    return at == 0 && (c == '.' || lfs_span_is(text, NULL_GROUP) || lfs_span_is(text, EMPTY_GROUP));
}

/* Appends the value's directory, and a slash. */
static int add_group(lfs_buf *out, lfs_value value, lfs_error *err)
{
    LFS_AUTO(lfs_buf) text = {0};
    if (!value.array || lfs_value_is_null(value)) {
        lfs_buf_add_str(out, NULL_GROUP "/");
        return 0;
    }
    LFS_TRY(lfs_value_to_text(&text, value, err));
    for (size_t at = 0; at < text.len; at++) {
        if (needs_escape(lfs_buf_span(&text), at))
            lfs_buf_printf(out, "%%%02X", text.ptr[at]);
        else
            lfs_buf_add(out, text.ptr + at, 1);
    }
    lfs_buf_add_str(out, text.len ? "/" : EMPTY_GROUP "/");
    return 0;
}

int lfs_view_group_value(lfs_value *out, const lfs_field *field, lfs_span directory, lfs_arena *arena, lfs_error *err)
{
    LFS_AUTO(lfs_buf) text = {0};
    /* A name is cut at a whole character, so it may be a few bytes short of the limit. */
    if (directory.len > LFS_MAX_COMPONENT - 4)
        return lfs_fail(err, ENAMETOOLONG, "the name of the directory may have been cut, and does not tell the value");
    if (lfs_span_is(directory, NULL_GROUP))
        return lfs_value_from_text(out, field, (lfs_span){0}, arena, err);
    if (!lfs_span_is(directory, EMPTY_GROUP))
        lfs_percent_decode(&text, directory);
    return lfs_value_from_text(out, field, lfs_span_of(lfs_buf_str(&text), text.len), arena, err);
}

typedef struct {
    lfs_view_rows *view;
    const lfs_batch *batch;
    size_t index;
    size_t first_group; /* of the row in hand */
    lfs_buf path;
    lfs_map known; /* the paths so far, which rows share */
} grouping;

static void grouping_clear(grouping *work)
{
    lfs_buf_clear(&work->path);
    lfs_map_clear(&work->known);
}

static int add_place(grouping *work, lfs_error *err)
{
    lfs_view_rows *view = work->view;
    char *path = lfs_map_get(&work->known, lfs_buf_span(&work->path));
    if (!path) {
        path = lfs_arena_str(&view->arena, lfs_buf_span(&work->path));
        lfs_map_put(&work->known, lfs_span_str(path), path);
    }
    for (size_t i = work->first_group; i < view->groups.count; i++)
        if (view->groups.items[i] == path)
            return 0;
    if (view->groups.count - work->first_group == MAX_PLACES)
        return lfs_reject(err, EINVAL, ".by would put a row into more than %d directories", MAX_PLACES);
    LFS_PUSH(&view->groups, path);
    return 0;
}

/* Goes on from the directories in `path` with each value of the first `fields_left` fields, the last of them first. */
static int add_places(grouping *work, size_t fields_left, lfs_error *err)
{
    if (!fields_left)
        return add_place(work, err);
    lfs_value value = lfs_batch_value(work->batch, fields_left - 1, work->index);
    bool is_list = lfs_value_field(value)->type == LFS_TYPE_LIST;
    size_t item_count = is_list ? lfs_value_item_count(value) : 0;
    size_t length = work->path.len;
    for (size_t i = 0; i < LFS_MAX(item_count, 1); i++) {
        lfs_value item = item_count ? lfs_value_item(value, i) : (lfs_value){0};
        work->path.len = length;
        LFS_TRY(add_group(&work->path, is_list ? item : value, err));
        LFS_TRY(add_places(work, fields_left - 1, err));
    }
    work->path.len = length;
    return 0;
}

static int group_rows(lfs_view_rows *view, const lfs_view *description, lfs_error *err)
{
    const lfs_selection *selection = view->selection;
    LFS_AUTOVEC(lfs_scan_field) fields = {0};
    LFS_EACH (column, &description->groups) {
        const lfs_field *field = lfs_schema_find(&selection->snapshot->schema, *column);
        if (!field || !lfs_field_can_group(field))
            return lfs_reject(err, EINVAL, "there is no column %s to group by", *column);
        LFS_PUSH(&fields, (lfs_scan_field){.field = field});
    }
    view->group_starts = lfs_alloc(selection->count + 1, sizeof *view->group_starts);
    LFS_AUTO(lfs_scan) scan = {.rows = &selection->rows, .fields = fields.items, .field_count = fields.count};
    lfs_batch batch;
    LFS_AUTO(grouping) work = {.view = view, .batch = &batch};
    uint64_t number = 0;
    while (LFS_TRY_NEXT(lfs_scan_next(&batch, &scan, err))) {
        for (work.index = 0; work.index < batch.count; work.index++) {
            work.first_group = view->groups.count;
            LFS_TRY(add_places(&work, fields.count, err));
            view->group_starts[++number] = view->groups.count;
        }
    }
    return 0;
}

static void rank_rows(lfs_view_rows *view, const lfs_view *description)
{
    const lfs_selection *selection = view->selection;
    view->ranks = lfs_alloc(selection->count, sizeof *view->ranks);
    for (uint64_t rank = 0; rank < selection->count; rank++)
        view->ranks[lfs_view_row_number(view, selection->order[rank])] = rank;
    if (description->keeps_names)
        return;
    view->rank_width = 1;
    for (uint64_t last = selection->count ? selection->count - 1 : 0; last >= 10; last /= 10)
        view->rank_width++;
}

static int load_view_rows(void **out, size_t *cost, void *context, lfs_error *err)
{
    const lfs_tree *tree = context;
    LFS_AUTOUNREF lfs_view_rows *view = lfs_shared_new(sizeof *view, view_rows_clear);
    LFS_TRY(lfs_view_select(&view->selection, tree->view, tree->snapshot, err));
    view->rows = lfs_row_set_list(&view->selection->rows);
    if (view->selection->order)
        rank_rows(view, tree->view);
    if (tree->view->groups.count)
        LFS_TRY(group_rows(view, tree->view, err));
    size_t arrays = 1 + (view->ranks != NULL) + (view->group_starts != NULL);
    *cost =
        sizeof *view + (arrays * view->selection->count + view->groups.capacity) * sizeof(uint64_t) + view->arena.bytes;
    *out = LFS_MOVE(view);
    return 0;
}

int lfs_view_rows_open(lfs_view_rows **out, const lfs_tree *tree, lfs_error *err)
{
    lfs_span key = LFS_CACHE_KEY('R', (uintptr_t)tree->snapshot, tree->view->identity);
    return lfs_cache_get(out, tree->snapshot->dataset->source->snapshots, key, load_view_rows, (void *)tree, err);
}
