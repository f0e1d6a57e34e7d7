#include "engine/table/scan/cell.h"

#include "engine/table/fragment.h"

enum {
    TYPICAL_ROW_BYTES = 64, /* a block holds what one request is worth, since a reader may want only one row of it */
    MOST_SPANNED_BYTES = 8 << 20, /* about a page, each of which takes a request for its offsets */
    WIDEST_CACHED_VALUE = 32
};

typedef struct {
    const lfs_snapshot *snapshot;
    const lfs_fragment *fragment;
    const lfs_field *field;
    lfs_read_mode mode;
    uint64_t first_offset;
    size_t row_count;
} block_request;

static void block_clear(void *block)
{
    lfs_unref(((lfs_cell_block *)block)->notes_keeper);
    lfs_arena_clear(&((lfs_cell_block *)block)->arena);
}

void lfs_cell_clear(lfs_cell *cell)
{
    lfs_unref(LFS_MOVE(cell->block));
}

static bool is_within(const lfs_field *leaf, const void *field)
{
    return lfs_field_within(leaf, field);
}

/* The part of a list's array that is `field`'s. */
static lfs_array descend(lfs_array array, const lfs_field *field)
{
    while (array.field != field) {
        size_t child = 0;
        while (!lfs_field_within(field, array.field->children[child]))
            child++;
        const lfs_array *below = lfs_value_child(lfs_value_at(&array, 0), child).array;
        array = below ? *below : (lfs_array){.field = field};
    }
    return array;
}

static bool needs_notes(const lfs_array *array)
{
    for (size_t i = 0; array->extents && i < array->length; i++) {
        lfs_extent_kind kind = array->extents[i].kind;
        if (kind == LFS_EXTENT_ZSTD || kind == LFS_EXTENT_COMPRESSED || kind == LFS_EXTENT_EXTERNAL)
            return true;
    }
    return false;
}

static int load_block(void **out, size_t *cost, void *context, lfs_error *err)
{
    const block_request *request = context;
    const lfs_field *list = lfs_field_list_ancestor(request->field);
    lfs_read_request read = {.field = list ? list : request->field,
                             .wants_leaf = list ? is_within : NULL,
                             .context = request->field,
                             .first_row = request->first_offset,
                             .row_count = request->row_count,
                             .mode = request->mode};
    LFS_AUTOUNREF lfs_cell_block *block = lfs_shared_new(sizeof *block, block_clear);
    LFS_TRY(lfs_fragment_read(&block->array, request->snapshot, request->fragment, read, &block->arena, err));
    block->array = descend(block->array, request->field);
    block->array.field = NULL; /* a cached block outlives the schema */
    if (needs_notes(&block->array))
        block->notes = lfs_arena_alloc(&block->arena, block->array.length, sizeof *block->notes);
    *cost = 256 + block->arena.bytes;
    *out = LFS_MOVE(block);
    return 0;
}

/* Makes the request that of the cached block of up to `block_rows` that holds its row. */
static int find_block(void **out, block_request *request, size_t block_rows, lfs_error *err)
{
    request->first_offset -= request->first_offset % block_rows;
    request->row_count = LFS_MIN(block_rows, request->fragment->rows - request->first_offset);
    lfs_dataset *dataset = request->snapshot->dataset;
    uint64_t identity = lfs_fragment_column_identity(request->fragment, request->field);
    identity ^= lfs_hash_u64((uintptr_t)dataset, (uint64_t)request->field->id << 8 | request->field->type);
    lfs_span key = LFS_CACHE_KEY('b', identity, request->first_offset << 32 | request->row_count);
    return lfs_cache_get(out, dataset->source->pages, key, load_block, request, err);
}

static size_t rows_in_block(const block_request *request)
{
    if (lfs_field_list_ancestor(request->field))
        return 1;
    size_t rows = request->snapshot->root.store->traits.request_bytes / TYPICAL_ROW_BYTES;
    const Pb__FragmentFile *file =
        request->mode == LFS_READ_PLACES ? lfs_fragment_file_of(request->fragment, request->field) : NULL;
    while (file && rows > 1 && file->size / request->fragment->rows > MOST_SPANNED_BYTES / rows)
        rows /= 2;
    return rows;
}

static int find_small_block(void **out, block_request *request, lfs_error *err)
{
    uint64_t offset = request->first_offset;
    int result = find_block(out, request, rows_in_block(request), err);
    if (result != -E2BIG)
        return result;
    request->first_offset = offset;
    return find_block(out, request, 1, err);
}

/* Whether each slot takes a few bytes, whatever the row holds. */
static bool is_small(const lfs_field *field, lfs_read_mode mode)
{
    return lfs_field_holds_bytes(field) || field->type == LFS_TYPE_STRING
               ? mode == LFS_READ_EXTENTS
               : field->width && field->width <= WIDEST_CACHED_VALUE && mode == LFS_READ_VALUES;
}

int lfs_cell_read(lfs_cell *out, const lfs_snapshot *snapshot, const lfs_field *field, uint64_t row, lfs_read_mode mode,
                  lfs_error *err)
{
    const lfs_fragment *fragment = lfs_snapshot_fragment_of(snapshot, row);
    uint64_t offset = row - fragment->first_row;
    block_request request = {.snapshot = snapshot,
                             .fragment = fragment,
                             .field = field,
                             .mode = mode,
                             .first_offset = offset,
                             .row_count = 1};
    if (mode == LFS_READ_EXTENTS && snapshot->root.store->traits.latency)
        request.mode = LFS_READ_PLACES;
    void *found;
    if (is_small(field, mode))
        LFS_TRY(find_small_block(&found, &request, err));
    else
        LFS_TRY(load_block(&found, &(size_t){0}, &request, err));
    lfs_cell_block *block = found;
    *out =
        (lfs_cell){.block = block, .array = block->array, .slot = offset - request.first_offset, .fragment = fragment};
    out->array.field = field;
    return 0;
}

int lfs_cell_find_items(lfs_extent *out, const lfs_snapshot *snapshot, const lfs_field *leaf, uint64_t row,
                        lfs_error *err)
{
    const lfs_fragment *fragment = lfs_snapshot_fragment_of(snapshot, row);
    lfs_read_request read = {.field = lfs_field_list_ancestor(leaf),
                             .wants_leaf = is_within,
                             .context = leaf,
                             .first_row = row - fragment->first_row,
                             .row_count = 1,
                             .mode = LFS_READ_PLACES,
                             .row_place = out};
    LFS_AUTO(lfs_arena) arena = {0};
    *out = (lfs_extent){0};
    return lfs_fragment_read(&(lfs_array){0}, snapshot, fragment, read, &arena, err);
}
