#include "engine/tree/attributes.h"

#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/table/row_ids.h"
#include "engine/table/scan/cell.h"
#include "engine/value/value_text.h"

enum {
    MAX_ATTRIBUTE_NAME = 250
};

const lfs_field *lfs_attribute_field(const lfs_tree *tree, const char *name)
{
    const lfs_field *field = lfs_schema_find(&tree->snapshot->schema, name);
    return field && !lfs_field_list_ancestor(field) && !lfs_field_contains_file(field) ? field : NULL;
}

bool lfs_attribute_is_listed(const lfs_layout *layout, const lfs_field *field)
{
    const lfs_tree *tree = layout->tree;
    /* Editors copy attributes to the file that they save, which would undo the edit of a value that is a file too. */
    if (lfs_layout_is_samples(layout) || (layout->column && layout->column->leaf == field))
        return false;
    for (size_t i = 0; i < tree->file_layout_count; i++)
        if (field == tree->file_layouts[i].column->mtime || field == tree->file_layouts[i].column->mode)
            return false;
    return !field->parent && !field->child_count && field->type != LFS_TYPE_STRUCT && field->type > LFS_TYPE_NULL &&
           !lfs_field_is_file(field) && !lfs_rule_uses(&layout->rule, field) && !lfs_field_is_primary_key(field) &&
           *field->name && strlen(field->name) <= MAX_ATTRIBUTE_NAME;
}

int lfs_attribute_list(lfs_strings *out, const lfs_layout *layout, uint64_t row, lfs_error *err)
{
    const lfs_snapshot *snapshot = layout->tree->snapshot;
    for (size_t i = 0; i < snapshot->schema.column_count; i++) {
        const lfs_field *field = snapshot->schema.columns[i];
        if (!lfs_attribute_is_listed(layout, field))
            continue;
        LFS_AUTO(lfs_cell) cell = {0};
        LFS_TRY(lfs_cell_read(&cell, snapshot, field, row, LFS_READ_VALIDITY, err));
        if (!lfs_value_is_null(lfs_cell_value(&cell)))
            LFS_PUSH(out, lfs_strdup(field->name));
    }
    return 0;
}

static int describe_location(lfs_buf *out, const lfs_column *column, uint64_t row, uint64_t item, lfs_error *err)
{
    bool is_blob = false;
    if (column)
        LFS_TRY(lfs_column_is_blob(&is_blob, column, row, err));
    if (!is_blob)
        return lfs_fail(err, ENODATA, "it is generated, and is stored nowhere as it is");
    LFS_AUTOUNREF lfs_blob *blob = NULL;
    int result = lfs_column_open(&blob, column, row, item, err);
    if (result < 0)
        return result == -ENOENT ? lfs_fail(err, ENODATA, "it has no bytes") : result;
    LFS_AUTOFREE char *uri = lfs_location_uri(&blob->object);
    bool has_range = blob->form != LFS_BLOB_ENCODED;
    json_auto_t *location = json_pack("{s:o, s:o, s:o}", "object", lfs_json_text(uri), "offset",
                                      has_range ? json_integer((json_int_t)blob->position) : json_null(), "length",
                                      has_range ? json_integer((json_int_t)blob->stored_size) : json_null());
    if (blob->form != LFS_BLOB_RAW)
        json_object_set_new(location, "encoding", json_string(has_range ? "zstd" : "page"));
    lfs_json_dump(out, location, JSON_COMPACT);
    return 0;
}

int lfs_attribute_get(lfs_buf *out, const lfs_layout *layout, uint64_t row, uint64_t item, const char *name,
                      lfs_error *err)
{
    const lfs_snapshot *snapshot = layout->tree->snapshot;
    if (strcmp(name, "lancefs.location") == 0)
        return describe_location(out, layout->column, row, item, err);
    if (strcmp(name, "lancefs.rowid") == 0) {
        uint64_t row_id;
        LFS_TRY(lfs_snapshot_row_id(&row_id, snapshot, row, err));
        lfs_buf_add_decimal(out, row_id);
        return 0;
    }
    const lfs_field *field = lfs_attribute_field(layout->tree, name);
    LFS_AUTO(lfs_cell) cell = {0};
    if (field)
        LFS_TRY(lfs_cell_read(&cell, snapshot, field, row, LFS_READ_VALUES, err));
    if (!field || !lfs_array_is_valid(&cell.array, cell.slot))
        return lfs_fail(err, ENODATA, "the row has no value of %s", name);
    return lfs_value_to_text(out, lfs_cell_value(&cell), err);
}
