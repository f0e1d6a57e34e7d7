#include "engine/file/read/array_page.h"

#include "engine/codec/bitpack.h"
#include "engine/file/read/codec.h"

typedef struct {
    const lfs_page_rows *rows;
    lfs_scratch *scratch;
    bool skips_bytes; /* binary values get their offsets only */
    /* By buffer: what has been fetched ahead. */
    lfs_region fetched[LFS_MAX_BUFFERS];
    lfs_span fetched_bytes[LFS_MAX_BUFFERS];
} page_decoder;

typedef struct {
    const lfs_page_rows *rows;
    const lfs_encoding *node;
} page_node;

static int load_decompressed(const void **out, const void *context, lfs_scratch *scratch, lfs_error *err)
{
    const page_node *flat = context;
    LFS_AUTO(lfs_scratch) raw = {.budget = scratch->budget};
    lfs_region region;
    lfs_span stored, *bytes = lfs_arena_alloc(&scratch->arena, 1, sizeof *bytes);
    LFS_TRY(lfs_page_buffer(&region, flat->rows, flat->node->buffer, err));
    LFS_TRY(lfs_file_fetch(&stored, flat->rows->file, region, &raw, err));
    *out = bytes;
    return lfs_scratch_decompress(bytes, scratch, flat->node->scheme, stored, err);
}

/* The part of a flat array's bytes that holds some of its values. */
static int flat_region(lfs_region *out, const lfs_encoding *flat, lfs_region whole, uint64_t first, uint64_t count,
                       lfs_error *err)
{
    if (flat->width)
        return lfs_region_items(out, whole, first, count, flat->width, err);
    return lfs_region_slice(out, whole, first / 8, count / 8 + (first % 8 + count % 8 + 7) / 8, err);
}

static int flat_bytes(lfs_span *out, page_decoder *page, const lfs_encoding *flat, uint64_t first, uint64_t count,
                      lfs_error *err)
{
    lfs_region buffer, region;
    if (flat->scheme == LFS_SCHEME_NONE) {
        LFS_TRY(lfs_page_buffer(&buffer, page->rows, flat->buffer, err));
        LFS_TRY(flat_region(&region, flat, buffer, first, count, err));
        *out = page->fetched_bytes[flat->buffer];
        if (out->ptr && memcmp(&region, &page->fetched[flat->buffer], sizeof region) == 0)
            return 0;
        return lfs_file_fetch_within(out, page->rows->file, region, buffer, page->scratch, err);
    }
    LFS_AUTOUNREF lfs_cached *cached = NULL;
    LFS_TRY(lfs_page_cached(&cached, page->rows, LFS_CACHED_BUFFER + flat->buffer, load_decompressed,
                            &(page_node){.rows = page->rows, .node = flat}, page->scratch->budget, err));
    const lfs_span *whole = cached->value;
    uint8_t *copy;
    LFS_TRY(flat_region(&region, flat, (lfs_region){.position = 0, .size = whole->len}, first, count, err));
    LFS_TRY(lfs_scratch_alloc(&copy, page->scratch, region.size, 1, err));
    *out = lfs_span_of(memcpy(copy, whole->ptr + region.position, region.size), region.size);
    return 0;
}

static int decode_flat(lfs_values *out, page_decoder *page, const lfs_encoding *flat, uint64_t first, uint64_t count,
                       lfs_error *err)
{
    lfs_span bytes;
    LFS_TRY(flat_bytes(&bytes, page, flat, first, count, err));
    *out = (lfs_values){.count = count, .width = LFS_MAX(flat->width, 1), .data = bytes.ptr};
    if (flat->width)
        return 0;
    uint8_t *flags;
    LFS_TRY(lfs_scratch_alloc(&flags, page->scratch, count, 1, err));
    out->data = flags;
    return lfs_unpack_bits(flags, count, bytes, first % 8, err);
}

static int decode_validity(uint8_t **out, page_decoder *page, const lfs_encoding *node, uint64_t first, uint64_t count,
                           lfs_error *err)
{
    lfs_values flags;
    if (node->index->kind != LFS_ENCODING_FLAT || node->index->width)
        return lfs_fail(err, EIO, "validity is not stored as a bitmap");
    LFS_TRY(decode_flat(&flags, page, node->index, first, count, err));
    *out = (uint8_t *)flags.data;
    return 0;
}

static int decode_bounds(lfs_bounds *out, page_decoder *page, const lfs_encoding *node, uint64_t first, uint64_t count,
                         lfs_error *err)
{
    size_t before = first != 0;
    lfs_span ends;
    if (node->index->width != 8 || !node->null_adjustment)
        return lfs_fail(err, EIO, "offsets are not a flat array of 64 bits");
    LFS_TRY(lfs_page_gather_offsets(page->rows, node->index->buffer, page->scratch->budget, err));
    LFS_TRY(flat_bytes(&ends, page, node->index, first - before, count + before, err));
    LFS_TRY(lfs_scratch_alloc(&out->offsets, page->scratch, count + 1, sizeof *out->offsets, err));
    LFS_TRY(lfs_scratch_alloc(&out->valid, page->scratch, count, 1, err));
    for (size_t i = !before; i <= count; i++) {
        uint64_t end = lfs_load_le(ends.ptr + 8 * (i - !before), 8);
        bool is_valid = end < node->null_adjustment;
        out->offsets[i] = is_valid ? end : end - node->null_adjustment;
        if (i && out->offsets[i] < out->offsets[i - 1])
            return lfs_fail(err, EIO, "the offset of row %" PRIu64 " is out of order", first + i);
        if (i)
            out->valid[i - 1] = is_valid;
    }
    return 0;
}

static int decode_binary(lfs_values *out, page_decoder *page, const lfs_encoding *node, uint64_t first, uint64_t count,
                         lfs_error *err)
{
    lfs_bounds bounds;
    LFS_TRY(decode_bounds(&bounds, page, node, first, count, err));
    uint64_t start = bounds.offsets[0];
    for (size_t i = 0; i <= count; i++)
        bounds.offsets[i] -= start;
    *out = (lfs_values){.count = count, .offsets = bounds.offsets, .valid = bounds.valid};
    if (node->values->scheme == LFS_SCHEME_NONE) {
        lfs_region region;
        LFS_TRY(lfs_page_buffer(&region, page->rows, node->values->buffer, err));
        LFS_TRY(lfs_region_slice(&region, region, start, bounds.offsets[count], err));
        out->is_in_file = true;
        out->position = region.position;
    }
    if (page->skips_bytes)
        return 0;
    lfs_span bytes;
    LFS_TRY(flat_bytes(&bytes, page, node->values, start, bounds.offsets[count], err));
    out->data = bytes.ptr;
    return 0;
}

static int decode(lfs_values *out, page_decoder *page, const lfs_encoding *node, uint64_t first, uint64_t count,
                  lfs_error *err)
{
    uint8_t *valid;
    switch (node->kind) {
    case LFS_ENCODING_FLAT:
        return decode_flat(out, page, node, first, count, err);
    case LFS_ENCODING_BINARY:
        return decode_binary(out, page, node, first, count, err);
    case LFS_ENCODING_SOME_NULL:
        LFS_TRY(decode_validity(&valid, page, node, first, count, err));
        LFS_TRY(decode(out, page, node->values, first, count, err));
        lfs_valid_mask(valid, out->valid, count);
        out->valid = valid;
        return 0;
    case LFS_ENCODING_FSST:
        page->skips_bytes = false;
        LFS_TRY(decode(out, page, node->values, first, count, err));
        return lfs_values_expand(out, node->table, page->scratch, err);
    default:
        return lfs_fail(err, ENOTSUP, "this nesting of array encodings is not supported");
    }
}

static int load_dictionary(const void **out, const void *context, lfs_scratch *scratch, lfs_error *err)
{
    const page_node *dictionary = context;
    page_decoder page = {.rows = dictionary->rows, .scratch = scratch};
    lfs_values *values = lfs_arena_alloc(&scratch->arena, 1, sizeof *values);
    *out = values;
    return decode(values, &page, dictionary->node->values, 0, dictionary->node->count, err);
}

/* Combines the validity of decoded values with that of what is above them. */
static const uint8_t *combine(const lfs_values *values, const uint8_t *valid)
{
    if (values->valid)
        lfs_valid_mask((uint8_t *)values->valid, valid, values->count);
    return values->valid ? values->valid : valid;
}

/* Where Lance chose a dictionary by itself, index 0 is null and the items count from 1. */
static int shift_indices(lfs_values *indices, const uint8_t **valid, lfs_scratch *scratch, lfs_error *err)
{
    uint32_t *shifted;
    uint8_t *present;
    if (indices->offsets || indices->width > sizeof *shifted)
        return lfs_fail(err, EIO, "the indices of a dictionary are malformed");
    LFS_TRY(lfs_scratch_alloc(&shifted, scratch, indices->count, sizeof *shifted, err));
    LFS_TRY(lfs_scratch_alloc(&present, scratch, indices->count, 1, err));
    for (size_t i = 0; i < indices->count; i++) {
        uint32_t index =
            indices->width == 1 ? indices->data[i] : lfs_load_le(indices->data + i * indices->width, indices->width);
        present[i] = index != 0;
        shifted[i] = index - 1;
    }
    lfs_valid_mask(present, *valid, indices->count);
    *indices = (lfs_values){.count = indices->count, .width = sizeof *shifted, .data = (const uint8_t *)shifted};
    *valid = present;
    return 0;
}

static int add_dictionary(lfs_builder *builder, page_decoder *page, const lfs_encoding *node, uint64_t first,
                          uint64_t count, const uint8_t *valid, lfs_error *err)
{
    if (node->values->kind == LFS_ENCODING_ALL_NULL || node->index->kind == LFS_ENCODING_ALL_NULL)
        return lfs_builder_add_nulls(builder, count, err);
    LFS_AUTOUNREF lfs_cached *dictionary = NULL;
    lfs_values indices;
    LFS_TRY(lfs_page_cached(&dictionary, page->rows, LFS_CACHED_DICTIONARY, load_dictionary,
                            &(page_node){.rows = page->rows, .node = node}, builder->budget, err));
    LFS_TRY(decode(&indices, page, node->index, first, count, err));
    valid = combine(&indices, valid);
    if (!builder->field->index_width)
        LFS_TRY(shift_indices(&indices, &valid, page->scratch, err));
    return lfs_builder_add_indexed(builder, dictionary->value, &indices, 0, count, valid, err);
}

/* A descriptor of size 0 is null, unless its position is 0 too. */
static int add_blobs(lfs_builder *builder, page_decoder *page, const lfs_encoding *node, uint64_t first, uint64_t count,
                     lfs_error *err)
{
    lfs_span bytes;
    if (node->count != 2 || node->values->width != sizeof(lfs_region))
        return lfs_fail_misfit(builder, err);
    LFS_TRY(flat_bytes(&bytes, page, node->values, first, count, err));
    for (const uint8_t *next = bytes.ptr; count--; next += sizeof(lfs_region)) {
        lfs_extent extent = {.position = lfs_load_le(next, 8), .size = lfs_load_le(next + 8, 8)};
        LFS_TRY(!extent.size && extent.position ? lfs_builder_add_nulls(builder, 1, err)
                                                : lfs_builder_add_extent(builder, &extent, (lfs_span){0}, err));
    }
    return 0;
}

static int add(lfs_builder *builder, page_decoder *page, const lfs_encoding *node, uint64_t first, uint64_t count,
               const uint8_t *valid, lfs_error *err);

static int add_fixed_lists(lfs_builder *builder, page_decoder *page, const lfs_encoding *node, uint64_t first,
                           uint64_t count, const uint8_t *valid, lfs_error *err)
{
    uint64_t first_item, items;
    const uint8_t *items_valid;
    if (!node->count || node->count != builder->field->dimension ||
        __builtin_mul_overflow(first, node->count, &first_item) || __builtin_mul_overflow(count, node->count, &items))
        return lfs_fail_misfit(builder, err);
    LFS_TRY(lfs_valid_spread(&items_valid, valid, count, node->count, page->scratch, err));
    LFS_TRY(add(builder->children, page, node->values, first_item, items, items_valid, err));
    return lfs_builder_add_slots(builder, count, valid, err);
}

static int add(lfs_builder *builder, page_decoder *page, const lfs_encoding *node, uint64_t first, uint64_t count,
               const uint8_t *valid, lfs_error *err)
{
    bool validity_only = builder->keeps == LFS_KEEP_SLOTS;
    uint8_t *stored;
    lfs_values values;
    switch (node->kind) {
    case LFS_ENCODING_ALL_NULL:
        return lfs_builder_add_nulls(builder, count, err);
    case LFS_ENCODING_SOME_NULL:
        LFS_TRY(decode_validity(&stored, page, node, first, count, err));
        lfs_valid_mask(stored, valid, count);
        return add(builder, page, node->values, first, count, stored, err);
    case LFS_ENCODING_DICTIONARY:
        return add_dictionary(builder, page, node, first, count, valid, err);
    case LFS_ENCODING_PACKED_STRUCT:
        if (lfs_field_holds_bytes(builder->field))
            return add_blobs(builder, page, node, first, count, err);
        if (node->count != builder->field->child_count)
            return lfs_fail_misfit(builder, err);
        return add(builder, page, node->values, first, count, valid, err);
    case LFS_ENCODING_FIXED_LIST:
    case LFS_ENCODING_FLAT:
        if (validity_only)
            return lfs_builder_add_slots(builder, count, valid, err);
        if (node->kind == LFS_ENCODING_FIXED_LIST)
            return add_fixed_lists(builder, page, node, first, count, valid, err);
        break;
    case LFS_ENCODING_FSST:
        node = validity_only ? node->values : node;
        break;
    default:
        break;
    }
    page->skips_bytes = validity_only || builder->keeps == LFS_KEEP_EXTENTS;
    LFS_TRY(decode(&values, page, node, first, count, err));
    return lfs_builder_add_values(builder, &values, 0, count, combine(&values, valid), err);
}

/* Fetches the validity and the values of plain arrays in one round trip. */
static int fetch_ahead(page_decoder *page, const lfs_encoding *node, lfs_error *err)
{
    uint64_t first = page->rows->first, count = page->rows->count;
    for (; node; node = node->values) {
        const lfs_encoding *flat = node->kind == LFS_ENCODING_SOME_NULL ? node->index : node;
        if (flat->kind == LFS_ENCODING_FLAT && flat->scheme == LFS_SCHEME_NONE) {
            lfs_region *region = &page->fetched[flat->buffer];
            LFS_TRY(lfs_page_buffer(region, page->rows, flat->buffer, err));
            LFS_TRY(flat_region(region, flat, *region, first, count, err));
        } else if (node->kind != LFS_ENCODING_FIXED_LIST || __builtin_mul_overflow(first, node->count, &first) ||
                   __builtin_mul_overflow(count, node->count, &count)) {
            break;
        }
    }
    size_t buffers = LFS_MIN(lfs_page_buffer_count(page->rows), LFS_MAX_BUFFERS);
    return lfs_file_fetch_all(page->fetched_bytes, page->rows->file, page->fetched, buffers, page->scratch, err);
}

int lfs_array_page_add(lfs_builder *builder, const lfs_page_rows *rows, const lfs_encoding *encoding, lfs_error *err)
{
    LFS_AUTO(lfs_scratch) scratch = {.budget = builder->budget};
    page_decoder page = {.rows = rows, .scratch = &scratch};
    if (builder->keeps != LFS_KEEP_SLOTS)
        LFS_TRY(fetch_ahead(&page, encoding, err));
    return add(builder, &page, encoding, rows->first, rows->count, NULL, err);
}

int lfs_array_page_lists(lfs_bounds *out, const lfs_page_rows *rows, const lfs_encoding *encoding, lfs_scratch *scratch,
                         lfs_error *err)
{
    page_decoder page = {.rows = rows, .scratch = scratch};
    LFS_TRY(decode_bounds(out, &page, encoding, rows->first, rows->count, err));
    if (out->offsets[rows->count] > encoding->count)
        return lfs_fail(err, EIO, "lists exceed the page's %" PRIu64 " items", encoding->count);
    return 0;
}
