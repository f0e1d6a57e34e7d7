/* A full-zip page stores its entries one after another: a control word with the levels, then the value. Unless all
 * rows are equally long, a second buffer has their offsets. That is often enough to tell where a value is and whether
 * it is null, so the values are fetched only when they have to be decoded. */
#include "engine/file/read/page.h"

enum {
    DATA_BUFFER,
    INDEX_BUFFER,
    MAX_HEADER = 4 + 8 /* a control word and a length */
};

typedef struct {
    const lfs_page_read *page;
    const lfs_layers *layers;
    lfs_scratch scratch;
    lfs_region data;
    unsigned definition_bits;
    size_t control_size;
    size_t length_size; /* 0 if values have a fixed size */
    size_t value_size;
    lfs_region index;   /* empty if all rows are equally long */
    size_t offset_size; /* in the index */

    /* The entries that have been found; `values` are within `data`, and empty where there is none. */
    uint16_t *repetition, *definition;
    lfs_region *values;
    size_t count, capacity;
} zip_reader;

static void zip_reader_clear(zip_reader *zip)
{
    lfs_scratch_clear(&zip->scratch);
}

static int describe(zip_reader *zip, lfs_error *err)
{
    const Pb__FullZip *message = zip->page->layout->message->full_zip;
    const lfs_page_rows *rows = zip->page->rows;
    uint32_t bits = message->repetition_bits + message->definition_bits;
    if (message->repetition_bits > 16 || message->definition_bits > 16 || message->value_bits % 8 ||
        message->length_bits % 8 || message->length_bits > 64 || !message->repetition_bits != !zip->layers->lists)
        return lfs_fail(err, EIO, "a full-zip page has impossible widths");
    zip->definition_bits = message->definition_bits;
    zip->control_size = bits > 16 ? 4 : (bits + 7) / 8;
    zip->length_size = message->length_bits / 8;
    zip->value_size = message->value_bits / 8;
    LFS_TRY(lfs_page_buffer(&zip->data, rows, DATA_BUFFER, err));
    if (!zip->length_size && !zip->layers->lists)
        return 0;
    LFS_TRY(lfs_page_buffer(&zip->index, rows, INDEX_BUFFER, err));
    zip->offset_size = zip->index.size / (rows->page_rows + 1);
    if (!zip->offset_size || zip->offset_size > 8 || zip->index.size % (rows->page_rows + 1))
        return lfs_fail(err, EIO, "%" PRIu64 " bytes are not the offsets of %" PRIu64 " rows", zip->index.size,
                        rows->page_rows);
    return 0;
}

static inline uint64_t load_word(const uint8_t *bytes, size_t size)
{
    /* The usual sizes are spelt out, so that they compile to one load. */
    if (size == 4)
        return lfs_load_le(bytes, 4);
    if (size == 1)
        return *bytes;
    return size ? lfs_load_le(bytes, size) : 0;
}

/* Where each row starts within the data, and where the last ends. */
static int find_rows(uint64_t **out, zip_reader *zip, lfs_error *err)
{
    const lfs_page_rows *rows = zip->page->rows;
    uint64_t *starts, stride = zip->control_size + zip->value_size;
    lfs_region region;
    LFS_TRY(lfs_scratch_alloc(&starts, &zip->scratch, rows->count + 1, sizeof *starts, err));
    *out = starts;
    if (!zip->offset_size) {
        for (size_t i = 0; i <= rows->count; i++)
            starts[i] = (rows->first + i) * stride;
        return lfs_region_items(&region, zip->data, rows->first, rows->count, stride, err);
    }
    lfs_span index;
    LFS_TRY(lfs_region_items(&region, zip->index, rows->first, rows->count + 1, zip->offset_size, err));
    LFS_TRY(lfs_page_gather_offsets(rows, INDEX_BUFFER, zip->scratch.budget, err));
    LFS_TRY(lfs_file_fetch_within(&index, rows->file, region, zip->index, &zip->scratch, err));
    for (size_t i = 0; i <= rows->count; i++) {
        starts[i] = load_word(index.ptr + i * zip->offset_size, zip->offset_size);
        if (starts[i] > zip->data.size || (i && starts[i] < starts[i - 1] + zip->control_size))
            return lfs_fail(err, EIO, "the offset of row %" PRIu64 " is out of order or range", rows->first + i);
    }
    return 0;
}

static int reserve_entries(zip_reader *zip, size_t capacity, lfs_error *err)
{
    uint16_t *repetition, *definition;
    lfs_region *values;
    LFS_TRY(lfs_scratch_alloc(&repetition, &zip->scratch, capacity, sizeof *repetition, err));
    LFS_TRY(lfs_scratch_alloc(&definition, &zip->scratch, capacity, sizeof *definition, err));
    LFS_TRY(lfs_scratch_alloc(&values, &zip->scratch, capacity, sizeof *values, err));
    if (zip->count) {
        memcpy(repetition, zip->repetition, zip->count * sizeof *repetition);
        memcpy(definition, zip->definition, zip->count * sizeof *definition);
        memcpy(values, zip->values, zip->count * sizeof *values);
    }
    zip->repetition = repetition;
    zip->definition = definition;
    zip->values = values;
    zip->capacity = capacity;
    return 0;
}

static inline uint16_t definition_of(const zip_reader *zip, uint64_t control)
{
    return control & ((1U << zip->definition_bits) - 1);
}

/* Notes the entry at *offset and moves past it. `header` has its first MAX_HEADER bytes, or all before `end`. */
static inline int take_entry(zip_reader *zip, const uint8_t *header, uint64_t *offset, uint64_t end, lfs_error *err)
{
    if (zip->count == zip->capacity)
        LFS_TRY(reserve_entries(zip, 2 * zip->capacity, err));
    uint64_t room = end - *offset, skipped = zip->control_size, size = 0;
    uint64_t control = skipped <= room ? load_word(header, zip->control_size) : 0;
    uint16_t definition = definition_of(zip, control);
    if (!zip->length_size) {
        size = definition <= zip->layers->max_visible ? zip->value_size : 0;
    } else if (!definition) {
        skipped += zip->length_size;
        size = skipped <= room ? load_word(header + zip->control_size, zip->length_size) : 0;
    }
    if (skipped > room || size > room - skipped)
        return lfs_fail(err, EIO, "a value at offset %" PRIu64 " runs past its row", *offset);
    zip->repetition[zip->count] = control >> zip->definition_bits;
    zip->definition[zip->count] = definition;
    zip->values[zip->count++] = (lfs_region){.position = *offset + skipped, .size = size};
    *offset += skipped + size;
    return 0;
}

/* `bytes` holds the rows. If it is NULL, each entry's header is fetched by itself. */
static int walk_rows(zip_reader *zip, const uint64_t *starts, const uint8_t *bytes, lfs_error *err)
{
    for (size_t row = 0; row < zip->page->rows->count; row++) {
        uint64_t offset = starts[row], end = starts[row + 1];
        do {
            lfs_span header = {.ptr = bytes ? bytes + (offset - starts[0]) : NULL};
            if (!bytes) {
                lfs_region region = {.position = zip->data.position + offset,
                                     .size = LFS_MIN(end - offset, MAX_HEADER)};
                LFS_TRY(lfs_file_fetch(&header, zip->page->rows->file, region, &zip->scratch, err));
            }
            bool starts_row = offset == starts[row];
            LFS_TRY(take_entry(zip, header.ptr, &offset, end, err));
            if (starts_row != (zip->repetition[zip->count - 1] == zip->layers->max_repetition))
                return lfs_fail(err, EIO, "the levels do not match the offset of row %" PRIu64,
                                zip->page->rows->first + row);
        } while (offset < end);
    }
    return 0;
}

/* Fetches the control words of the rows that are marked with a definition level. */
static int fetch_definitions(zip_reader *zip, const uint64_t *starts, lfs_error *err)
{
    lfs_region *regions;
    lfs_span *runs;
    size_t count = 0;
    LFS_TRY(lfs_scratch_alloc(&regions, &zip->scratch, zip->count, sizeof *regions, err));
    for (size_t row = 0; row < zip->count; row++) {
        uint64_t position = zip->data.position + starts[row];
        if (zip->definition[row] && count && regions[count - 1].position + regions[count - 1].size == position)
            regions[count - 1].size += zip->control_size;
        else if (zip->definition[row])
            regions[count++] = (lfs_region){.position = position, .size = zip->control_size};
    }
    LFS_TRY(lfs_scratch_alloc(&runs, &zip->scratch, count, sizeof *runs, err));
    LFS_TRY(lfs_file_fetch_all(runs, zip->page->rows->file, regions, count, &zip->scratch, err));
    for (size_t row = 0; row < zip->count; row++) {
        if (!zip->definition[row])
            continue;
        lfs_span control;
        runs += !runs->len;
        LFS_TRY(lfs_span_take(&control, runs, zip->control_size, err));
        zip->definition[row] = definition_of(zip, load_word(control.ptr, control.len));
        if (!zip->definition[row] && zip->length_size)
            return lfs_fail(err, EIO, "row %" PRIu64 " lacks its value", zip->page->rows->first + row);
    }
    return 0;
}

/* Takes each row as one entry, going by its length: a null row is a bare control word, unless rows are equally long. */
static int infer_rows(zip_reader *zip, const uint64_t *starts, lfs_error *err)
{
    const lfs_column_read *read = zip->page->read;
    size_t header_size = zip->control_size + zip->length_size;
    zip->count = zip->page->rows->count;
    for (size_t row = 0; row < zip->count; row++) {
        uint64_t size = starts[row + 1] - starts[row];
        zip->repetition[row] = zip->layers->max_repetition;
        zip->definition[row] = zip->control_size && (size == zip->control_size || !zip->offset_size);
        if (zip->definition[row] || read->validity_only)
            continue;
        if (size < header_size)
            return lfs_fail(err, EIO, "row %" PRIu64 " is cut short", zip->page->rows->first + row);
        zip->values[row] = (lfs_region){.position = starts[row] + header_size, .size = size - header_size};
    }
    bool any_null_will_do = zip->layers->max_definition == 1 || read->target == read->depth - 1;
    return zip->offset_size && any_null_will_do ? 0 : fetch_definitions(zip, starts, err);
}

/* How the values can be found in the file without being decoded; LFS_EXTENT_ENCODED if they cannot. */
static lfs_extent_kind extent_kind(const zip_reader *zip, const lfs_builder *leaf)
{
    const lfs_codec *codec = zip->page->layout->values;
    if (leaf->keeps != LFS_KEEP_EXTENTS || leaf->field->type == LFS_TYPE_BLOB_V2 || !zip->length_size)
        return LFS_EXTENT_ENCODED;
    if (codec->kind == LFS_CODEC_FSST && !codec->table->is_enabled)
        codec = codec->inner;
    if (codec->kind == LFS_CODEC_VARIABLE)
        return LFS_EXTENT_INLINE;
    bool is_zstd = codec->kind == LFS_CODEC_GENERAL && codec->scheme == LFS_SCHEME_ZSTD;
    if (is_zstd && codec->inner->kind == LFS_CODEC_VARIABLE)
        return LFS_EXTENT_ZSTD;
    bool is_compressed = codec->kind == LFS_CODEC_FSST || codec->kind == LFS_CODEC_GENERAL;
    return is_compressed && zip->page->read->places_only ? LFS_EXTENT_COMPRESSED : LFS_EXTENT_ENCODED;
}

/* `bytes` is the data from `offset` on, or NULL if only extents of the given kind are wanted. */
static int add_values(zip_reader *zip, const uint8_t *bytes, uint64_t offset, lfs_extent_kind kind, lfs_error *err)
{
    lfs_builder *leaf = lfs_column_leaf(zip->page->read);
    const lfs_codec *codec = zip->page->layout->values;
    bool are_descriptors = lfs_codec_holds_descriptors(codec, leaf);
    LFS_AUTO(lfs_scratch) scratch = {.budget = zip->scratch.budget};
    for (size_t i = 0; i < zip->count; i++) {
        lfs_region value = zip->values[i];
        if (zip->definition[i]) {
            LFS_TRY(lfs_builder_add_nulls(leaf, zip->definition[i] <= zip->layers->max_visible, err));
        } else if (!bytes) {
            lfs_extent extent = {.position = zip->data.position + value.position,
                                 .size = value.size,
                                 .kind = value.size ? kind : LFS_EXTENT_INLINE};
            LFS_TRY(lfs_builder_add_extent(leaf, &extent, (lfs_span){0}, err));
        } else {
            lfs_span stored = lfs_span_of(bytes + (value.position - offset), value.size);
            LFS_TRY(are_descriptors ? lfs_codec_add_descriptor(leaf, codec, stored, &scratch, err)
                                    : lfs_codec_add_zipped(leaf, codec, stored, zip->data.position + value.position,
                                                           &scratch, err));
        }
        if (scratch.arena.bytes > 64 << 10)
            lfs_scratch_clear(&scratch);
    }
    return 0;
}

int lfs_full_zip_read(const lfs_page_read *page, lfs_error *err)
{
    lfs_column_read *read = page->read;
    LFS_AUTO(zip_reader) zip = {.page = page, .layers = &page->layout->layers, .scratch = {.budget = read->budget}};
    uint64_t *starts;
    LFS_TRY(describe(&zip, err));
    LFS_TRY(find_rows(&starts, &zip, err));
    lfs_region region = {.position = zip.data.position + starts[0], .size = starts[page->rows->count] - starts[0]};
    if (read->row_place) {
        *read->row_place = (lfs_extent){.position = region.position, .size = region.size};
        return 0;
    }
    LFS_TRY(reserve_entries(&zip, page->rows->count, err));

    lfs_extent_kind kind = extent_kind(&zip, lfs_column_leaf(read));
    lfs_span bytes = {0};
    /* One request for a short list costs less than one for the header of each item. */
    bool is_short_list =
        read->places_only && zip.layers->lists && region.size <= page->rows->file->store->traits.request_bytes;
    if (!read->validity_only && (kind == LFS_EXTENT_ENCODED || is_short_list)) {
        LFS_TRY(page->rows->count == 1 ? lfs_file_fetch_alone(&bytes, page->rows->file, region, &zip.scratch, err)
                                       : lfs_file_fetch(&bytes, page->rows->file, region, &zip.scratch, err));
    }
    bool walks = bytes.ptr || (zip.layers->lists && !read->validity_only);
    LFS_TRY(walks ? walk_rows(&zip, starts, bytes.ptr, err) : infer_rows(&zip, starts, err));

    lfs_leaf_slots slots;
    lfs_levels levels = {.repetition = zip.layers->lists ? zip.repetition : NULL,
                         .definition = zip.control_size ? zip.definition : NULL,
                         .count = zip.count};
    LFS_TRY(lfs_levels_add(&slots, read, zip.layers, levels, &zip.scratch, err));
    return slots.count ? add_values(&zip, kind == LFS_EXTENT_ENCODED ? bytes.ptr : NULL, starts[0], kind, err) : 0;
}
