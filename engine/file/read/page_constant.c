/* A constant page has at most one value, in its description or in a first buffer. If two more buffers follow, they
 * are the levels of the whole page. */
#include "engine/file/read/page.h"

enum {
    ROWS_PER_MARK = 256,
    /* A value in a buffer is its Arrow buffers after their count and sizes: the bytes, or two offsets and the bytes. */
    MAX_VALUE_HEADER = 3 * 4 + 2 * 8
};

typedef struct {
    lfs_levels levels;
    uint64_t *marks; /* with lists: the first entry of every ROWS_PER_MARK-th row */
} page_levels;

static bool has_value_buffer(const lfs_page_read *page)
{
    return lfs_page_buffer_count(page->rows) % 2;
}

static bool has_value(const lfs_page_read *page)
{
    return has_value_buffer(page) || page->layout->message->constant->has_inline_value;
}

/* Both are empty if the page has none. */
static int find_levels(lfs_region out[2], const lfs_page_read *page, lfs_error *err)
{
    size_t count = lfs_page_buffer_count(page->rows);
    out[0] = (lfs_region){0};
    out[1] = (lfs_region){0};
    if (count > 3)
        return lfs_fail(err, EIO, "a constant page has %zu buffers", count);
    for (size_t i = 0; count >= 2 && i < 2; i++)
        LFS_TRY(lfs_page_buffer(&out[i], page->rows, count - 2 + i, err));
    return 0;
}

static int mark_rows(page_levels *all, const lfs_page_read *page, lfs_scratch *scratch, lfs_error *err)
{
    const lfs_layers *layers = &page->layout->layers;
    uint64_t rows = page->rows->page_rows;
    if (lfs_levels_count_rows(all->levels, layers) != rows)
        return lfs_fail(err, EIO, "the levels do not hold the page's %" PRIu64 " rows", rows);
    LFS_TRY(lfs_scratch_alloc(&all->marks, scratch, rows / ROWS_PER_MARK + 1, sizeof *all->marks, err));
    for (size_t i = 1; i <= rows / ROWS_PER_MARK; i++)
        all->marks[i] = lfs_levels_skip_rows(all->levels, layers, all->marks[i - 1], ROWS_PER_MARK);
    return 0;
}

static int load_levels(const void **out, const void *context, lfs_scratch *scratch, lfs_error *err)
{
    const lfs_page_read *page = context;
    const lfs_page_layout *layout = page->layout;
    lfs_region regions[2];
    lfs_span blocks[2];
    LFS_TRY(find_levels(regions, page, err));
    LFS_TRY(lfs_file_fetch_all(blocks, page->rows->file, regions, 2, scratch, err));
    page_levels *all = lfs_arena_alloc(&scratch->arena, 1, sizeof *all);
    lfs_levels *levels = &all->levels;
    levels->count = page->rows->page_rows;
    if (layout->layers.lists) {
        levels->count = layout->repetition ? layout->message->constant->repetition_count : blocks[0].len / 2;
        LFS_TRY(
            lfs_codec_decode_levels(&levels->repetition, layout->repetition, blocks[0], levels->count, scratch, err));
    }
    if (blocks[1].len || layout->definition)
        LFS_TRY(
            lfs_codec_decode_levels(&levels->definition, layout->definition, blocks[1], levels->count, scratch, err));
    *out = all;
    return mark_rows(all, page, scratch, err);
}

/* `holder` may be set to something that has to outlive the levels. */
static int read_levels(lfs_levels *out, lfs_cached **holder, const lfs_page_read *page, lfs_region definitions,
                       lfs_scratch *scratch, lfs_error *err)
{
    const lfs_page_rows *rows = page->rows;
    const lfs_layers *layers = &page->layout->layers;
    if (layers->lists || page->layout->definition) {
        LFS_TRY(lfs_page_cached(holder, rows, LFS_CACHED_LEVELS, load_levels, page, scratch->budget, err));
        const page_levels *all = (*holder)->value;
        size_t mark = all->marks[rows->first / ROWS_PER_MARK];
        size_t from = lfs_levels_skip_rows(all->levels, layers, mark, rows->first % ROWS_PER_MARK);
        *out = lfs_levels_slice(all->levels, from, lfs_levels_skip_rows(all->levels, layers, from, rows->count));
        return 0;
    }
    *out = (lfs_levels){.count = rows->count};
    if (!definitions.size)
        return 0;
    lfs_span block;
    LFS_TRY(lfs_region_items(&definitions, definitions, rows->first, rows->count, sizeof(uint16_t), err));
    LFS_TRY(lfs_file_fetch(&block, rows->file, definitions, scratch, err));
    return lfs_codec_decode_levels(&out->definition, NULL, block, rows->count, scratch, err);
}

/* Gives the value without its bytes, which are at `position`. */
static int load_value_place(const void **out, const void *context, lfs_scratch *scratch, lfs_error *err)
{
    const lfs_page_read *page = context;
    lfs_region buffer, bytes;
    lfs_span header, words;
    LFS_TRY(lfs_page_buffer(&buffer, page->rows, 0, err));
    lfs_region start = {.position = buffer.position, .size = LFS_MIN(buffer.size, MAX_VALUE_HEADER)};
    LFS_TRY(lfs_file_fetch_within(&header, page->rows->file, start, start, scratch, err));
    LFS_TRY(lfs_span_take(&words, &header, 8, err));
    uint64_t count = lfs_load_le(words.ptr, 4), size = lfs_load_le(words.ptr + 4, 4);
    lfs_values *value = lfs_arena_alloc(&scratch->arena, 1, sizeof *value);
    if (count == 1) {
        LFS_TRY(lfs_region_slice(&bytes, buffer, 8, size, err));
        value->width = size;
    } else if (count == 2 && (size == 8 || size == 16)) {
        LFS_TRY(lfs_span_take(&words, &header, 4 + size, err));
        uint64_t from = lfs_load_le(words.ptr + 4, size / 2), to = lfs_load_le(words.ptr + 4 + size / 2, size / 2);
        LFS_TRY(lfs_region_slice(&bytes, buffer, 12 + size, lfs_load_le(words.ptr, 4), err));
        LFS_TRY(lfs_region_slice(&bytes, bytes, from, to - from, err));
        value->offsets = lfs_arena_alloc(&scratch->arena, 2, sizeof *value->offsets);
        value->offsets[1] = bytes.size;
    } else {
        return lfs_fail(err, EIO, "a constant value is malformed");
    }
    value->count = 1;
    value->is_in_file = true;
    value->position = bytes.position;
    *out = value;
    return 0;
}

static int add_value(const lfs_page_read *page, lfs_leaf_slots slots, lfs_scratch *scratch, lfs_error *err)
{
    lfs_builder *leaf = lfs_column_leaf(page->read);
    ProtobufCBinaryData bytes = page->layout->message->constant->inline_value;
    lfs_values value = {.count = 1, .width = bytes.len, .data = bytes.data};
    LFS_AUTOUNREF lfs_cached *place = NULL;
    if (has_value_buffer(page)) {
        LFS_TRY(lfs_page_cached(&place, page->rows, LFS_CACHED_VALUE, load_value_place, page, scratch->budget, err));
        value = *(const lfs_values *)place->value;
    }
    if (place && leaf->keeps != LFS_KEEP_EXTENTS) {
        lfs_span stored;
        lfs_region region = {.position = value.position, .size = value.offsets ? value.offsets[1] : value.width};
        LFS_TRY(lfs_file_fetch(&stored, page->rows->file, region, scratch, err));
        value.data = stored.ptr;
    }
    return lfs_builder_add_indexed(leaf, &value, NULL, 0, slots.count, slots.valid, err);
}

/* Every row is null at the innermost layer that can be, or else at the leaf: such a page need not list its layers. */
static int add_null_rows(const lfs_page_read *page, lfs_scratch *scratch, lfs_error *err)
{
    lfs_column_read *read = page->read;
    size_t count = page->rows->count;
    if (read->target == read->depth - 1 && (read->validity_only || read->depth == 1))
        return lfs_builder_add_nulls(lfs_column_leaf(read), count, err);
    lfs_layers layers = page->layout->layers;
    if (layers.depth != read->depth || !layers.max_definition) {
        uint32_t codes[LFS_MAX_FIELD_DEPTH];
        for (size_t i = 0; i < read->depth; i++)
            codes[i] = i ? LFS_LAYER_ITEM : LFS_LAYER_NULLABLE_ITEM;
        LFS_TRY(lfs_layers_parse(&layers, codes, read->depth, err));
    }
    LFS_TRY(lfs_layers_check(&layers, read, err));
    uint16_t *definition;
    LFS_TRY(lfs_scratch_alloc(&definition, scratch, count, sizeof *definition, err));
    for (size_t i = 0; i < count; i++)
        definition[i] = 1;
    lfs_leaf_slots slots;
    LFS_TRY(lfs_levels_add(&slots, read, &layers,
                           (lfs_levels){.repetition = NULL, .definition = definition, .count = count}, scratch, err));
    return lfs_builder_add_nulls(lfs_column_leaf(read), slots.count, err);
}

int lfs_constant_page_read(const lfs_page_read *page, lfs_error *err)
{
    lfs_column_read *read = page->read;
    const lfs_layers *layers = &page->layout->layers;
    LFS_AUTO(lfs_scratch) scratch = {.budget = read->budget};
    lfs_region regions[2];
    LFS_TRY(find_levels(regions, page, err));
    bool any_null_will_do = layers->max_definition == 1 || read->target == read->depth - 1;
    if (!has_value(page) && !layers->lists && (any_null_will_do || !(regions[1].size || page->layout->definition)))
        return add_null_rows(page, &scratch, err);
    LFS_TRY(lfs_layers_check(layers, read, err));
    if (read->validity_only && read->target < layers->first_nullable)
        return lfs_builder_add_slots(&read->nodes[read->target].builder, page->rows->count, NULL, err);

    LFS_AUTOUNREF lfs_cached *holder = NULL;
    lfs_levels levels;
    lfs_leaf_slots slots;
    LFS_TRY(read_levels(&levels, &holder, page, regions[1], &scratch, err));
    LFS_TRY(lfs_levels_add(&slots, read, layers, levels, &scratch, err));
    if (!slots.count || !has_value(page))
        return lfs_builder_add_nulls(lfs_column_leaf(read), slots.count, err);
    return add_value(page, slots, &scratch, err);
}
