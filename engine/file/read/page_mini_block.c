/* A mini-block page is a run of small chunks, each with its levels and values, and a table that finds them. With
 * lists a row may span chunks, and a repetition index says where rows end. */
#include "engine/file/read/page.h"

enum {
    TABLE_BUFFER,
    CHUNKS_BUFFER,
    DICTIONARY_BUFFER,
    CHUNK_ALIGNMENT = 8
};

/* Each array has an entry per chunk, and one for the end. */
typedef struct {
    size_t count;
    uint64_t *offsets;
    uint64_t *items_before;
    uint64_t *rows_before; /* that start in earlier chunks */
    bool *continues_row;
} chunk_table;

static size_t word_size(const lfs_page_read *page)
{
    return page->layout->message->mini_block->large_chunks ? 4 : 2;
}

static int parse_chunk_words(chunk_table *table, lfs_span words, const lfs_page_read *page, lfs_error *err)
{
    uint64_t items = page->layout->message->mini_block->items;
    for (size_t i = 0; i < table->count; i++) {
        uint64_t word = lfs_load_le(words.ptr + i * word_size(page), word_size(page));
        uint64_t left = items - table->items_before[i];
        uint64_t chunk_items = i + 1 < table->count ? UINT64_C(1) << (word & 15) : left;
        if (chunk_items > left || chunk_items > LFS_MAX_CHUNK_ITEMS)
            return lfs_fail(err, EIO, "chunk %zu claims %" PRIu64 " of %" PRIu64 " items", i, chunk_items, items);
        table->offsets[i + 1] = table->offsets[i] + ((word >> 4) + 1) * CHUNK_ALIGNMENT;
        table->items_before[i + 1] = table->items_before[i] + chunk_items;
    }
    return 0;
}

/* A chunk's entry starts with the number of rows that end in it, and the number of items left over after them. */
static int parse_repetition_index(chunk_table *table, lfs_span index, const lfs_page_read *page, lfs_scratch *scratch,
                                  lfs_error *err)
{
    size_t stride = (page->layout->message->mini_block->repetition_index_depth + UINT64_C(1)) * sizeof(uint64_t);
    if (stride < 2 * sizeof(uint64_t) || index.len / stride != table->count)
        return lfs_fail(err, EIO, "the repetition index does not match the %zu chunks", table->count);
    LFS_TRY(lfs_scratch_alloc(&table->rows_before, scratch, table->count + 1, sizeof(uint64_t), err));
    for (size_t i = 0; i < table->count; i++) {
        uint64_t ends = lfs_load_le(index.ptr + i * stride, 8);
        table->continues_row[i + 1] = i + 1 < table->count && lfs_load_le(index.ptr + i * stride + 8, 8);
        uint64_t starts = ends + table->continues_row[i + 1] - table->continues_row[i];
        if (starts > page->rows->page_rows - table->rows_before[i])
            return lfs_fail(err, EIO, "the repetition index has more rows than the page");
        table->rows_before[i + 1] = table->rows_before[i] + starts;
    }
    return 0;
}

static int load_table(const void **out, const void *context, lfs_scratch *scratch, lfs_error *err)
{
    const lfs_page_read *page = context;
    LFS_AUTO(lfs_scratch) raw = {.budget = scratch->budget};
    bool has_lists = page->layout->repetition;
    lfs_region regions[2];
    lfs_span bytes[2];
    LFS_TRY(lfs_page_buffer(&regions[0], page->rows, TABLE_BUFFER, err));
    if (has_lists)
        LFS_TRY(lfs_page_buffer(&regions[1], page->rows, DICTIONARY_BUFFER + !!page->layout->dictionary, err));
    LFS_TRY(lfs_file_fetch_all(bytes, page->rows->file, regions, 1 + has_lists, &raw, err));

    chunk_table *table = lfs_arena_alloc(&scratch->arena, 1, sizeof *table);
    table->count = bytes[0].len / word_size(page);
    LFS_TRY(lfs_scratch_alloc(&table->offsets, scratch, table->count + 1, sizeof(uint64_t), err));
    LFS_TRY(lfs_scratch_alloc(&table->items_before, scratch, table->count + 1, sizeof(uint64_t), err));
    LFS_TRY(lfs_scratch_alloc(&table->continues_row, scratch, table->count + 1, sizeof(bool), err));
    LFS_TRY(parse_chunk_words(table, bytes[0], page, err));
    table->rows_before = table->items_before;
    if (has_lists)
        LFS_TRY(parse_repetition_index(table, bytes[1], page, scratch, err));
    if (table->rows_before[table->count] != page->rows->page_rows)
        return lfs_fail(err, EIO, "the chunks hold %" PRIu64 " rows instead of %" PRIu64,
                        table->rows_before[table->count], page->rows->page_rows);
    *out = table;
    return 0;
}

static int load_dictionary(const void **out, const void *context, lfs_scratch *scratch, lfs_error *err)
{
    const lfs_page_read *page = context;
    lfs_region region;
    LFS_TRY(lfs_page_buffer(&region, page->rows, DICTIONARY_BUFFER, err));
    lfs_encoded encoded = {.buffer_count = 1,
                           .count = page->layout->message->mini_block->dictionary_count,
                           .is_block = true,
                           .is_in_file = true,
                           .position = region.position};
    LFS_TRY(lfs_file_fetch(&encoded.buffers[0], page->rows->file, region, scratch, err));
    lfs_values *values = lfs_arena_alloc(&scratch->arena, 1, sizeof *values);
    *out = values;
    return lfs_codec_decode(values, page->layout->dictionary, &encoded, scratch, err);
}

typedef struct {
    lfs_span bytes;
    uint64_t position; /* in the file */
    lfs_span header;   /* what is left of it */
    size_t next;       /* where the last buffer ended */
} chunk_cursor;

/* Takes a size off the header, and gives the next buffer. */
static int next_buffer(lfs_span *out, chunk_cursor *chunk, size_t size_width, lfs_error *err)
{
    lfs_span size;
    size_t start = (chunk->next + CHUNK_ALIGNMENT - 1) / CHUNK_ALIGNMENT * CHUNK_ALIGNMENT;
    LFS_TRY(lfs_span_take(&size, &chunk->header, size_width, err));
    LFS_TRY(lfs_span_slice(out, chunk->bytes, start, lfs_load_le(size.ptr, size_width), err));
    chunk->next = start + out->len;
    return 0;
}

static int next_levels(const uint16_t **out, chunk_cursor *chunk, const lfs_codec *codec, size_t count,
                       lfs_scratch *scratch, lfs_error *err)
{
    lfs_span block;
    if (!codec)
        return 0;
    LFS_TRY(next_buffer(&block, chunk, sizeof(uint16_t), err));
    return lfs_codec_decode_levels(out, codec, block, count, scratch, err);
}

/* `values->count` is set already. */
static int split_chunk(lfs_levels *levels, lfs_encoded *values, chunk_cursor chunk, const lfs_page_read *page,
                       lfs_scratch *scratch, lfs_error *err)
{
    const lfs_page_layout *layout = page->layout;
    lfs_span level_count;
    values->buffer_count = layout->message->mini_block->value_buffers;
    chunk.header = chunk.bytes;
    chunk.next = 2 * (1 + !!layout->repetition + !!layout->definition) + values->buffer_count * word_size(page);
    LFS_TRY(lfs_span_take(&level_count, &chunk.header, sizeof(uint16_t), err));
    *levels = (lfs_levels){.count = layout->repetition ? lfs_load_le(level_count.ptr, 2) : values->count};
    LFS_TRY(next_levels(&levels->repetition, &chunk, layout->repetition, levels->count, scratch, err));
    LFS_TRY(next_levels(&levels->definition, &chunk, layout->definition, levels->count, scratch, err));
    for (size_t i = 0; i < values->buffer_count; i++)
        LFS_TRY(next_buffer(&values->buffers[i], &chunk, word_size(page), err));
    values->is_in_file = values->buffer_count;
    if (values->is_in_file)
        values->position = chunk.position + (values->buffers[0].ptr - chunk.bytes.ptr);
    return 0;
}

static int add_values(const lfs_page_read *page, const lfs_values *dictionary, lfs_encoded *values, size_t first,
                      lfs_leaf_slots slots, lfs_scratch *scratch, lfs_error *err)
{
    lfs_builder *leaf = lfs_column_leaf(page->read);
    if (!dictionary)
        return lfs_codec_add(leaf, page->layout->values, values, first, slots.count, slots.valid, scratch, err);
    lfs_values indices;
    LFS_TRY(lfs_codec_decode(&indices, page->layout->values, values, scratch, err));
    return lfs_builder_add_indexed(leaf, dictionary, &indices, first, slots.count, slots.valid, err);
}

static int read_chunk(const lfs_page_read *page, const chunk_table *table, size_t index, chunk_cursor chunk,
                      const lfs_values *dictionary, lfs_error *err)
{
    LFS_AUTO(lfs_scratch) scratch = {.budget = page->read->budget};
    const lfs_layers *layers = &page->layout->layers;
    lfs_levels levels;
    lfs_encoded values = {.count = table->items_before[index + 1] - table->items_before[index]};
    LFS_TRY(split_chunk(&levels, &values, chunk, page, &scratch, err));
    uint64_t before = table->rows_before[index], first = page->rows->first, end = first + page->rows->count;
    if (lfs_levels_count_rows(levels, layers) != table->rows_before[index + 1] - before ||
        lfs_levels_count_visible(levels, layers) != values.count)
        return lfs_fail(err, EIO, "the levels do not match the chunk table");

    /* Entries before the chunk's first row belong to the row before it. */
    size_t from = first < before ? 0 : lfs_levels_skip_rows(levels, layers, 0, first - before);
    size_t to = lfs_levels_skip_rows(levels, layers, from, end - LFS_MAX(first, before));
    lfs_leaf_slots slots;
    LFS_TRY(lfs_levels_add(&slots, page->read, layers, lfs_levels_slice(levels, from, to), &scratch, err));
    if (!slots.count)
        return 0;
    size_t skipped = lfs_levels_count_visible(lfs_levels_slice(levels, 0, from), layers);
    return add_values(page, dictionary, &values, skipped, slots, &scratch, err);
}

int lfs_mini_block_read(const lfs_page_read *page, lfs_error *err)
{
    const lfs_page_rows *rows = page->rows;
    lfs_budget *budget = page->read->budget;
    LFS_AUTOUNREF lfs_cached *chunks = NULL;
    LFS_AUTOUNREF lfs_cached *dictionary = NULL;
    LFS_TRY(lfs_page_cached(&chunks, rows, LFS_CACHED_CHUNKS, load_table, page, budget, err));
    if (page->layout->dictionary && !page->read->validity_only)
        LFS_TRY(lfs_page_cached(&dictionary, rows, LFS_CACHED_DICTIONARY, load_dictionary, page, budget, err));

    const chunk_table *table = chunks->value;
    uint64_t end_row = rows->first + rows->count;
    size_t first = lfs_find_start(table->rows_before, table->count, rows->first);
    size_t end = lfs_find_start(table->rows_before, table->count, end_row - 1) + 1;
    while (!page->read->validity_only && table->continues_row[end] && table->rows_before[end] == end_row)
        end++;

    LFS_AUTO(lfs_scratch) scratch = {.budget = budget};
    lfs_region buffer, region;
    lfs_span bytes;
    LFS_TRY(lfs_page_buffer(&buffer, rows, CHUNKS_BUFFER, err));
    LFS_TRY(lfs_region_slice(&region, buffer, table->offsets[first], table->offsets[end] - table->offsets[first], err));
    LFS_TRY(lfs_file_fetch_within(&bytes, rows->file, region, buffer, &scratch, err));
    for (size_t i = first; i < end; i++) {
        uint64_t offset = table->offsets[i] - table->offsets[first];
        chunk_cursor chunk = {.bytes = lfs_span_of(bytes.ptr + offset, table->offsets[i + 1] - table->offsets[i]),
                              .position = region.position + offset};
        if (read_chunk(page, table, i, chunk, dictionary ? dictionary->value : NULL, err) < 0)
            return lfs_error_wrap(err, "chunk %zu", i);
    }
    return 0;
}
