/* The input is a data file. It is read by the schema that it holds itself, as a manifest would list it. */
#include "engine/file/read/container.h"
#include "engine/file/read/read_plan.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/memory_store.h"
#include "tests/tools/array_check.h"

enum {
    MOST_FIELDS = 64,
    MOST_ROWS = 1500
};

static int load_schema(lfs_schema *out, lfs_file *file, lfs_scratch *scratch, lfs_error *err)
{
    Pb__FileSchema *schema;
    Pb__FileSummary *summary;
    if (file->legacy) {
        LFS_TRY(lfs_file_fetch_message(&schema, &pb__file_schema__descriptor, file, file->legacy->manifest_position,
                                       scratch, err));
    } else {
        LFS_TRY(
            lfs_file_fetch_listed(&summary, &pb__file_summary__descriptor, file, file->global_table, 0, scratch, err));
        LFS_TRY(
            lfs_pb_parse(&schema, &pb__file_schema__descriptor, lfs_pb_span(summary->schema), &scratch->arena, err));
    }
    /* A blob v2 field is listed as its descriptor, whose members have no id. */
    size_t count = 0;
    for (size_t i = 0; i < schema->n_fields && count < MOST_FIELDS; i++) {
        if (schema->fields[i]->id != -1)
            schema->fields[count++] = schema->fields[i];
        else if (count)
            LFS_PB_SET_STR(schema->fields[count - 1], extension_name, "lance.blob.v2");
    }
    return lfs_schema_build(out, schema->fields, count, &scratch->arena, err);
}

static bool is_packed(const lfs_field *field)
{
    return field && lfs_field_metadata(field, "lance-encoding:packed").ptr;
}

static void read_rows(const lfs_file_part *part, const lfs_field *field, uint64_t first, size_t count)
{
    static const lfs_read_mode modes[] = {LFS_READ_VALUES, LFS_READ_EXTENTS, LFS_READ_PLACES, LFS_READ_VALIDITY};
    for (size_t i = 0; i < LFS_COUNT(modes); i++) {
        lfs_read_request request = {part, 1, field, .first_row = first, .row_count = count, .mode = modes[i]};
        LFS_AUTO(lfs_arena) arena = {0};
        lfs_array array;
        lfs_error err = {0};
        if (fuzz_passed(lfs_read_field(&array, &request, &arena, &err), &err))
            check_array(&array, count, modes[i]);
    }
}

static int read_everything(lfs_store *store, lfs_cache *cache, lfs_error *err)
{
    LFS_AUTOUNREF lfs_file *file = NULL;
    lfs_budget budget;
    lfs_budget_init(&budget, 1);
    LFS_AUTO(lfs_scratch) scratch = {&budget};
    lfs_schema schema;
    uint64_t rows;
    LFS_TRY(lfs_file_open(&file, store, "file", 0, cache, err));
    LFS_TRY(lfs_file_row_count(&rows, file, err));
    LFS_TRY(load_schema(&schema, file, &scratch, err));

    int32_t ids[MOST_FIELDS];
    lfs_file_part part = {.file = file, .field_ids = ids};
    for (size_t i = 0; i < schema.field_count; i++) {
        const lfs_field *field = schema.fields[i];
        if (!is_packed(field->parent) &&
            (file->format < LFS_FORMAT_2_1 || lfs_field_is_stored_leaf(field) || is_packed(field)))
            ids[part.field_count++] = field->id;
    }
    for (size_t i = 0; i < schema.field_count; i++) {
        const lfs_field *field = schema.fields[i];
        if (lfs_field_list_ancestor(field))
            continue;
        if (!field->parent)
            read_rows(&part, field, 0, LFS_MIN(rows, MOST_ROWS));
        read_rows(&part, field, rows - rows / 2, LFS_MIN(rows / 2, 1 + i % 3));
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    lfs_store *store = memory_store_new();
    lfs_cache *cache = lfs_cache_new(1 << 20);
    lfs_error err = {0};
    memory_store_add(store, "file", lfs_span_of(data, size));
    fuzz_passed(read_everything(store, cache, &err), &err);
    lfs_cache_free(cache);
    lfs_store_close(store);
    return 0;
}
