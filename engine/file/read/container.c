/* Opens a data file by its footer, and fetches its bytes. */
#include "engine/file/read/container.h"

enum {
    FOOTER_SIZE = 40,
    LEGACY_FOOTER_SIZE = 16,
    SMALLEST_TAIL = 16 << 10,
    LARGEST_TAIL = 4 << 20, /* more metadata than this is fetched column by column */
};

int lfs_region_slice(lfs_region *out, lfs_region region, uint64_t offset, uint64_t size, lfs_error *err)
{
    if (offset > region.size || size > region.size - offset)
        return lfs_fail(err, EIO, "range %" PRIu64 "+%" PRIu64 " exceeds %" PRIu64 " bytes", offset, size, region.size);
    *out = (lfs_region){.position = region.position + offset, .size = size};
    return 0;
}

int lfs_region_items(lfs_region *out, lfs_region region, uint64_t first, uint64_t count, uint64_t width, lfs_error *err)
{
    uint64_t offset, size;
    if (__builtin_mul_overflow(first, width, &offset) || __builtin_mul_overflow(count, width, &size))
        return lfs_fail(err, EIO, "items %" PRIu64 "+%" PRIu64 " are out of range", first, count);
    return lfs_region_slice(out, region, offset, size, err);
}

int lfs_file_check_region(const lfs_file *file, lfs_region region, lfs_error *err)
{
    return lfs_region_slice(&region, (lfs_region){.position = 0, .size = file->size}, region.position, region.size,
                            err);
}

static uint64_t tail_start(const lfs_file *file)
{
    return file->size - file->tail.len;
}

static int fetch_regions(lfs_span *out, lfs_file *file, const lfs_region *regions, size_t count, uint64_t limit,
                         lfs_scratch *scratch, lfs_error *err)
{
    lfs_range *ranges;
    size_t range_count = 0;
    LFS_TRY(lfs_scratch_alloc(&ranges, scratch, count, sizeof *ranges, err));
    for (size_t i = 0; i < count; i++) {
        lfs_region region = regions[i];
        LFS_TRY(lfs_file_check_region(file, region, err));
        if (!region.size || region.position >= tail_start(file)) {
            out[i] = lfs_span_of(file->tail.ptr + (region.size ? region.position - tail_start(file) : 0), region.size);
            continue;
        }
        void *bytes;
        LFS_TRY(lfs_scratch_alloc(&bytes, scratch, region.size, 1, err));
        ranges[range_count++] =
            (lfs_range){.offset = region.position, .length = region.size, .out = bytes, .limit = limit};
        out[i] = lfs_span_of(bytes, region.size);
    }
    return range_count ? lfs_store_read_ranges(file->store, file->key, ranges, range_count, err) : 0;
}

int lfs_file_fetch_all(lfs_span *out, lfs_file *file, const lfs_region *regions, size_t count, lfs_scratch *scratch,
                       lfs_error *err)
{
    return fetch_regions(out, file, regions, count, 0, scratch, err);
}

int lfs_file_fetch_within(lfs_span *out, lfs_file *file, lfs_region region, lfs_region buffer, lfs_scratch *scratch,
                          lfs_error *err)
{
    return fetch_regions(out, file, &region, 1, buffer.position + buffer.size, scratch, err);
}

int lfs_file_fetch(lfs_span *out, lfs_file *file, lfs_region region, lfs_scratch *scratch, lfs_error *err)
{
    return fetch_regions(out, file, &region, 1, 0, scratch, err);
}

int lfs_file_fetch_alone(lfs_span *out, lfs_file *file, lfs_region region, lfs_scratch *scratch, lfs_error *err)
{
    lfs_range range = {.offset = region.position, .length = region.size};
    LFS_TRY(lfs_file_check_region(file, region, err));
    LFS_TRY(lfs_scratch_alloc(&range.out, scratch, region.size, 1, err));
    *out = lfs_span_of(range.out, range.length);
    return lfs_store_read_alone(file->store, file->key, range, err);
}

static int fetch_and_parse(void *out, const ProtobufCMessageDescriptor *type, lfs_file *file, lfs_region region,
                           lfs_scratch *scratch, lfs_error *err)
{
    LFS_AUTO(lfs_scratch) raw = {.budget = scratch->budget};
    lfs_span bytes;
    if (region.size > LFS_MAX_METADATA_BYTES)
        return lfs_fail(err, EIO, "a %s message has %" PRIu64 " bytes, over the limit of %d", type->short_name,
                        region.size, LFS_MAX_METADATA_BYTES);
    LFS_TRY(lfs_file_fetch(&bytes, file, region, &raw, err));
    return lfs_pb_parse(out, type, bytes, &scratch->arena, err);
}

int lfs_file_fetch_message(void *out, const ProtobufCMessageDescriptor *type, lfs_file *file, uint64_t position,
                           lfs_scratch *scratch, lfs_error *err)
{
    lfs_span length;
    LFS_TRY(lfs_file_fetch(&length, file, (lfs_region){.position = position, .size = 4}, scratch, err));
    return fetch_and_parse(out, type, file, (lfs_region){.position = position + 4, .size = lfs_load_le(length.ptr, 4)},
                           scratch, err);
}

int lfs_file_fetch_listed(void *out, const ProtobufCMessageDescriptor *type, lfs_file *file, uint64_t table,
                          uint32_t index, lfs_scratch *scratch, lfs_error *err)
{
    lfs_span entry;
    lfs_region region = {.position = table + index * sizeof region, .size = sizeof region};
    LFS_TRY(lfs_file_fetch(&entry, file, region, scratch, err));
    memcpy(&region, entry.ptr, sizeof region);
    return fetch_and_parse(out, type, file, region, scratch, err);
}

/* Makes the tail start at `start`, unless that is too far back. */
static int move_tail(lfs_file *file, uint64_t start, lfs_error *err)
{
    if (start >= file->size)
        return lfs_fail(err, EIO, "the metadata is said to start at %" PRIu64 ", past the end", start);
    if (file->size - start > LARGEST_TAIL)
        return 0;
    LFS_AUTO(lfs_buf) tail = {0};
    size_t size = file->size - start, kept = LFS_MIN(size, file->tail.len);
    lfs_buf_extend(&tail, size);
    memcpy(tail.ptr + size - kept, file->tail.ptr + file->tail.len - kept, kept);
    if (kept < size)
        LFS_TRY(lfs_store_read(file->store, file->key,
                               (lfs_range){.offset = start, .length = size - kept, .out = tail.ptr}, err));
    lfs_buf_clear(&file->tail);
    file->tail = LFS_MOVE(tail);
    return 0;
}

static uint64_t from_end(const lfs_file *file, size_t distance, size_t width)
{
    return lfs_load_le(file->tail.ptr + file->tail.len - distance, width);
}

static int open_legacy(lfs_file *file, lfs_error *err)
{
    lfs_budget budget;
    lfs_budget_init(&budget, 1);
    LFS_AUTO(lfs_scratch) scratch = {.budget = &budget};
    Pb__LegacySummary *summary;
    LFS_TRY(lfs_file_fetch_message(&summary, &pb__legacy_summary__descriptor, file,
                                   from_end(file, LEGACY_FOOTER_SIZE, 8), &scratch, err));
    for (size_t i = 0; i < summary->n_batch_starts; i++)
        if (i ? summary->batch_starts[i] < summary->batch_starts[i - 1] : summary->batch_starts[i] != 0)
            return lfs_fail(err, EIO, "batch %zu starts at row %" PRId32, i, summary->batch_starts[i]);
    file->legacy = summary;
    file->arena = LFS_MOVE(scratch.arena);
    return move_tail(file, summary->page_table_position, err);
}

static int open_modern(lfs_file *file, lfs_error *err)
{
    if (file->size < FOOTER_SIZE)
        return lfs_fail(err, EIO, "the footer is cut short");
    uint64_t start = from_end(file, 40, 8);
    file->column_table = from_end(file, 32, 8);
    file->global_table = from_end(file, 24, 8);
    file->global_count = from_end(file, 16, 4);
    file->column_count = from_end(file, 12, 4);
    LFS_TRY(lfs_file_check_region(
        file, (lfs_region){.position = file->column_table, .size = file->column_count * sizeof(lfs_region)}, err));
    LFS_TRY(lfs_file_check_region(
        file, (lfs_region){.position = file->global_table, .size = file->global_count * sizeof(lfs_region)}, err));
    return move_tail(file, LFS_MIN(start, file->size - FOOTER_SIZE), err);
}

static int fail_without_footer(const lfs_file *file, lfs_error *err)
{
    lfs_error_set(err, EIO,
                  "it does not end as a Lance file does; it may be cut short by an unfinished download or copy");
    return lfs_store_blame_stand_in(file->store, file->key, err);
}

static int read_footer(lfs_file *file, lfs_error *err)
{
    if (!file->size) {
        lfs_object_info info;
        LFS_TRY(lfs_store_stat_immutable(&info, file->store, file->key, err));
        file->size = info.size;
    }
    if (file->size < LEGACY_FOOTER_SIZE)
        return lfs_fail(err, EIO,
                        "%" PRIu64 " bytes are too few for a Lance file; its download or copy may be unfinished",
                        file->size);
    size_t size = LFS_MIN(file->size, LFS_MAX(file->store->traits.request_bytes, SMALLEST_TAIL));
    lfs_range tail = {.offset = file->size - size, .length = size, .out = lfs_buf_extend(&file->tail, size)};
    LFS_TRY(lfs_store_read(file->store, file->key, tail, err));
    if (memcmp(file->tail.ptr + file->tail.len - 4, "LANC", 4) != 0)
        return fail_without_footer(file, err);
    unsigned major = from_end(file, 8, 2), minor = from_end(file, 6, 2);
    if (major == 0 && (minor == 1 || minor == 2))
        return open_legacy(file, err);
    if ((major != 0 || minor != 3) && (major != 2 || minor > 2))
        return lfs_fail(err, ENOTSUP,
                        "file format %u.%u is not supported; rewrite the dataset with data_storage_version=\"2.2\"",
                        major, minor);
    file->format = LFS_FORMAT_2_0 + (major ? minor : 0);
    return open_modern(file, err);
}

static void file_clear(void *object)
{
    lfs_file *file = object;
    lfs_free(file->key);
    lfs_buf_clear(&file->tail);
    lfs_arena_clear(&file->arena);
}

int lfs_file_open(lfs_file **out, lfs_store *store, const char *key, uint64_t size, lfs_cache *cache, lfs_error *err)
{
    static _Atomic uint64_t last_serial;
    LFS_AUTOUNREF lfs_file *file = lfs_shared_new(sizeof *file, file_clear);
    *file = (lfs_file){.store = store, .cache = cache, .key = lfs_strdup(key), .size = size, .serial = ++last_serial};
    if (read_footer(file, err) < 0)
        return lfs_error_wrap(err, "data file %s", key);
    *out = LFS_MOVE(file);
    return 0;
}

lfs_format_version lfs_file_format(const lfs_file *file)
{
    return file->format;
}

size_t lfs_file_memory(const lfs_file *file)
{
    return sizeof *file + strlen(file->key) + file->tail.capacity + file->arena.bytes;
}

int lfs_file_row_count(uint64_t *out, lfs_file *file, lfs_error *err)
{
    if (file->legacy) {
        *out = file->legacy->n_batch_starts ? file->legacy->batch_starts[file->legacy->n_batch_starts - 1] : 0;
        return 0;
    }
    *out = file->rows;
    if (*out)
        return 0;
    lfs_budget budget;
    lfs_budget_init(&budget, 1);
    LFS_AUTO(lfs_scratch) scratch = {.budget = &budget};
    Pb__FileSummary *summary;
    if (!file->global_count)
        return lfs_fail(err, EIO, "data file %s does not state its row count", file->key);
    if (lfs_file_fetch_listed(&summary, &pb__file_summary__descriptor, file, file->global_table, 0, &scratch, err) < 0)
        return lfs_error_wrap(err, "data file %s", file->key);
    file->rows = summary->rows;
    *out = summary->rows;
    return 0;
}

typedef struct {
    lfs_cached_loader *load;
    const void *context;
    lfs_budget *budget;
} cached_load;

static void cached_clear(void *object)
{
    lfs_arena_clear(&((lfs_cached *)object)->arena);
}

/* What is cached does not depend on the rows that were asked for, so it has a budget of its own. The request pays
 * afterwards, which stops it from loading without end and still lets its first load through. */
static int load_cached(void **out, size_t *cost, void *context, lfs_error *err)
{
    const cached_load *job = context;
    lfs_budget own;
    lfs_budget_init(&own, 1);
    LFS_AUTO(lfs_scratch) scratch = {.budget = &own};
    const void *value;
    LFS_TRY(lfs_budget_spend(job->budget, &job->budget->loads, 0, 0, err));
    LFS_TRY(job->load(&value, job->context, &scratch, err));
    lfs_cached *cached = lfs_shared_new(sizeof *cached, cached_clear);
    *cached = (lfs_cached){.value = value, .arena = LFS_MOVE(scratch.arena)};
    *cost = sizeof *cached + cached->arena.bytes;
    job->budget->loads -= (int64_t)*cost;
    *out = cached;
    return 0;
}

int lfs_file_cached(lfs_cached **out, lfs_file *file, lfs_cached_key key, lfs_cached_loader *load, const void *context,
                    lfs_budget *budget, lfs_error *err)
{
    uint8_t name[1 + sizeof file->serial + sizeof key] = {'F'};
    memcpy(name + 1, &file->serial, sizeof file->serial);
    memcpy(name + 1 + sizeof file->serial, &key, sizeof key);
    cached_load job = {.load = load, .context = context, .budget = budget};
    return lfs_cache_get(out, file->cache, lfs_span_of(name, sizeof name), load_cached, &job, err);
}
