/* The columns of a 2.x file and their pages. A column's metadata is parsed when it is first read. */
#include "engine/base/cancel.h"
#include "engine/file/read/container.h"

enum {
    LARGEST_GATHERED = 64 << 10 /* the read may want only a part of a longer buffer */
};

typedef struct {
    lfs_file *file;
    uint32_t index;
} column_name;

static int check_buffers(const lfs_file *file, const Pb__Page *page, lfs_error *err)
{
    if (page->n_buffer_positions != page->n_buffer_sizes)
        return lfs_fail(err, EIO, "%zu buffers have %zu sizes", page->n_buffer_positions, page->n_buffer_sizes);
    for (size_t i = 0; i < page->n_buffer_sizes; i++)
        LFS_TRY(lfs_file_check_region(
            file, (lfs_region){.position = page->buffer_positions[i], .size = page->buffer_sizes[i]}, err));
    return 0;
}

static int load_column(const void **out, const void *context, lfs_scratch *scratch, lfs_error *err)
{
    const column_name *name = context;
    Pb__Column *message;
    LFS_TRY(lfs_file_fetch_listed(&message, &pb__column__descriptor, name->file, name->file->column_table, name->index,
                                  scratch, err));
    uint64_t *starts = lfs_arena_alloc(&scratch->arena, message->n_pages + 1, sizeof *starts);
    uint64_t size = 0;
    for (size_t i = 0; i < message->n_pages; i++) {
        if (check_buffers(name->file, message->pages[i], err) < 0)
            return lfs_error_wrap(err, "page %zu", i);
        if (message->pages[i]->rows > INT64_MAX - starts[i])
            return lfs_fail(err, EIO, "page %zu claims %" PRIu64 " rows", i, message->pages[i]->rows);
        starts[i + 1] = starts[i] + message->pages[i]->rows;
        for (size_t buffer = 0; buffer < message->pages[i]->n_buffer_sizes; buffer++)
            size += message->pages[i]->buffer_sizes[buffer];
    }
    lfs_column_pages *column = lfs_arena_alloc(&scratch->arena, 1, sizeof *column);
    *column = (lfs_column_pages){.index = name->index,
                                 .pages = message->pages,
                                 .page_count = message->n_pages,
                                 .page_starts = starts,
                                 .size = size};
    *out = column;
    return 0;
}

static int find_column(lfs_cached **out, lfs_file *file, uint32_t index, lfs_budget *budget, lfs_error *err)
{
    if (index >= file->column_count)
        return lfs_fail(err, EIO, "there is no column %" PRIu32, index);
    return lfs_file_cached(out, file, (lfs_cached_key){.kind = LFS_CACHED_COLUMN, .column = index}, load_column,
                           &(column_name){.file = file, .index = index}, budget, err);
}

int lfs_file_column_size(uint64_t *out, lfs_file *file, uint32_t index, lfs_error *err)
{
    *out = 0;
    if (file->format == LFS_FORMAT_0_1)
        return 0;
    lfs_budget budget;
    lfs_budget_init(&budget, 1);
    LFS_AUTOUNREF lfs_cached *cached = NULL;
    if (find_column(&cached, file, index, &budget, err) < 0)
        return lfs_error_wrap(err, "data file %s", file->key);
    *out = ((const lfs_column_pages *)cached->value)->size;
    return 0;
}

size_t lfs_find_start(const uint64_t *starts, size_t count, uint64_t value)
{
    size_t low = 0, high = count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (starts[middle] <= value)
            low = middle;
        else
            high = middle;
    }
    return low;
}

int lfs_file_visit_pages(lfs_file *file, uint32_t index, uint64_t first, uint64_t count, lfs_page_visitor *visit,
                         void *context, lfs_budget *budget, lfs_error *err)
{
    LFS_AUTOUNREF lfs_cached *cached = NULL;
    LFS_TRY(find_column(&cached, file, index, budget, err));
    const lfs_column_pages *column = cached->value;
    const uint64_t *starts = column->page_starts, total = starts[column->page_count];
    if (first > total || count > total - first)
        return lfs_fail(err, EIO, "rows %" PRIu64 "+%" PRIu64 " exceed the %" PRIu64 " that column %" PRIu32 " has",
                        first, count, total, index);
    size_t first_page = lfs_find_start(starts, column->page_count, first);
    size_t end_page = lfs_find_start(starts, column->page_count, first + count - 1) + 1;
    while (count) {
        size_t page = lfs_find_start(starts, column->page_count, first);
        lfs_page_rows rows = {.file = file,
                              .column = column,
                              .page = page,
                              .page_rows = starts[page + 1] - starts[page],
                              .first = first - starts[page],
                              .count = LFS_MIN(count, starts[page + 1] - first),
                              .first_page = first_page,
                              .end_page = end_page};
        if (lfs_cancelled())
            return lfs_fail(err, EINTR, "interrupted");
        if (visit(&rows, context, err) < 0)
            return lfs_error_wrap(err, "page %zu", page);
        first += rows.count;
        count -= rows.count;
    }
    return 0;
}

size_t lfs_page_buffer_count(const lfs_page_rows *rows)
{
    return rows->column->pages[rows->page]->n_buffer_sizes;
}

int lfs_page_buffer(lfs_region *out, const lfs_page_rows *rows, size_t index, lfs_error *err)
{
    const Pb__Page *page = rows->column->pages[rows->page];
    if (index >= page->n_buffer_sizes)
        return lfs_fail(err, EIO, "there is no buffer %zu", index);
    *out = (lfs_region){.position = page->buffer_positions[index], .size = page->buffer_sizes[index]};
    return 0;
}

int lfs_page_gather_offsets(const lfs_page_rows *rows, size_t index, lfs_budget *budget, lfs_error *err)
{
    const lfs_store_traits *traits = &rows->file->store->traits;
    if (!traits->has_block_cache || rows->page + 1 == rows->end_page ||
        (rows->page - rows->first_page) % traits->parallel_requests)
        return 0;
    LFS_AUTOFREE LFS_VEC(lfs_region) buffers = {0};
    for (size_t i = rows->page; i < LFS_MIN(rows->page + traits->parallel_requests, rows->end_page); i++) {
        const Pb__Page *page = rows->column->pages[i];
        if (index < page->n_buffer_sizes && page->buffer_sizes[index] <= LARGEST_GATHERED)
            LFS_PUSH(&buffers,
                     (lfs_region){.position = page->buffer_positions[index], .size = page->buffer_sizes[index]});
    }
    LFS_AUTO(lfs_scratch) scratch = {.budget = budget};
    LFS_AUTOFREE lfs_span *unused = lfs_alloc(buffers.count, sizeof *unused);
    return lfs_file_fetch_all(unused, rows->file, buffers.items, buffers.count, &scratch, err);
}

int lfs_page_encoding(lfs_span *out, const lfs_page_rows *rows, lfs_error *err)
{
    const Pb__EncodingHolder *holder = rows->column->pages[rows->page]->encoding;
    if (holder && holder->has_stored_elsewhere)
        return lfs_fail(err, ENOTSUP, "an encoding that is stored apart from its page is not supported");
    if (!holder || !holder->direct || !holder->direct->typed)
        return lfs_fail(err, EIO, "the encoding is missing");
    const Pb__TypedBytes *typed = holder->direct->typed;
    lfs_span type = lfs_pb_span(typed->type_url);
    if (lfs_span_is(type, "/lance.encodings.PageLayout"))
        return lfs_fail(err, ENOTSUP,
                        "the pre-release form of file format 2.1 is not supported; rewrite the dataset with the "
                        "Lance that wrote it and data_storage_version=\"2.0\"");
    if (!lfs_span_is(type, rows->file->format == LFS_FORMAT_2_0 ? "/lance.encodings.ArrayEncoding"
                                                                : "/lance.encodings21.PageLayout"))
        return lfs_fail(err, ENOTSUP, "the encoding '%.*s' is not supported", LFS_SPAN_ARGS(type));
    if (typed->value.len > LFS_MAX_ENCODING_BYTES)
        return lfs_fail(err, EIO, "the encoding has %zu bytes, over the limit of %d", typed->value.len,
                        LFS_MAX_ENCODING_BYTES);
    *out = lfs_pb_span(typed->value);
    return 0;
}

int lfs_page_cached(lfs_cached **out, const lfs_page_rows *rows, uint32_t kind, lfs_cached_loader *load,
                    const void *context, lfs_budget *budget, lfs_error *err)
{
    lfs_cached_key key = {.kind = kind, .column = rows->column->index, .page = rows->page};
    return lfs_file_cached(out, rows->file, key, load, context, budget, err);
}
