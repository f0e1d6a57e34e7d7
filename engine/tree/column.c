#include "engine/tree/column.h"

#include <sys/stat.h>

#include "engine/table/fragment.h"
#include "engine/table/scan/cell.h"
#include "engine/tree/generated.h"
#include "engine/tree/tree.h"

enum {
    MAX_SYMLINK = 4095,
    LONG_TEXT_BYTES = 256 /* from here on Lance stores each value by itself */
};

bool lfs_field_is_file(const lfs_field *field)
{
    for (const lfs_field *above = field->parent; above; above = above->parent)
        if (above->type == LFS_TYPE_MAP)
            return false;
    return lfs_field_holds_bytes(field);
}

bool lfs_field_contains_file(const lfs_field *field)
{
    for (size_t i = 0; i < field->child_count; i++)
        if (lfs_field_contains_file(field->children[i]))
            return true;
    return lfs_field_is_file(field);
}

bool lfs_field_has_values(const lfs_field *field, const void *unused)
{
    for (size_t i = 0; i < field->child_count; i++)
        if (lfs_field_has_values(field->children[i], unused))
            return true;
    return !field->child_count && !lfs_field_is_file(field);
}

int lfs_column_is_blob(bool *out, const lfs_column *column, uint64_t row, lfs_error *err)
{
    const lfs_snapshot *snapshot = column->tree->snapshot;
    *out = column->form == LFS_FORM_BLOB;
    if (column->form != LFS_FORM_TEXT || !snapshot->root.store->traits.latency)
        return 0;
    const lfs_fragment *fragment = lfs_snapshot_fragment_of(snapshot, row);
    uint64_t size;
    LFS_TRY(lfs_fragment_column_size(&size, snapshot, fragment, column->leaf, err));
    *out = size / fragment->rows >= LONG_TEXT_BYTES;
    return 0;
}

lfs_blob_address lfs_column_address(const lfs_column *column, uint64_t row, uint64_t item)
{
    assert(column->form == LFS_FORM_BLOB || column->form == LFS_FORM_TEXT);
    return (lfs_blob_address){.snapshot = column->tree->snapshot, .leaf = column->leaf, .row = row, .item = item};
}

int lfs_column_item_count(uint64_t *out, const lfs_column *column, uint64_t row, lfs_error *err)
{
    LFS_AUTO(lfs_cell) items = {.array.length = 1};
    if (lfs_column_is_list(column))
        LFS_TRY(lfs_cell_read(&items, column->tree->snapshot, column->leaf, row, LFS_READ_EXTENTS, err));
    *out = items.array.length;
    return 0;
}

int lfs_column_open(lfs_blob **out, const lfs_column *column, uint64_t row, uint64_t item, lfs_error *err)
{
    bool is_blob;
    LFS_TRY(lfs_column_is_blob(&is_blob, column, row, err));
    if (!is_blob)
        return lfs_generated_open(out, column, row, err);
    lfs_blob_address address = lfs_column_address(column, row, item);
    return lfs_blob_open(out, &address, err);
}

/* Returns 1 if the companion has a value for the row. */
static int read_companion(int64_t *out, const lfs_column *column, const lfs_field *field, uint64_t row, lfs_error *err)
{
    LFS_AUTO(lfs_cell) cell = {0};
    if (!field || row == LFS_NO_ROW)
        return 0;
    LFS_TRY(lfs_cell_read(&cell, column->tree->snapshot, field, row, LFS_READ_VALUES, err));
    if (!lfs_array_is_valid(&cell.array, cell.slot))
        return 0;
    int64_t value = lfs_array_integer(&cell.array, cell.slot);
    if (__builtin_mul_overflow(value, field->unit ?: 1, out))
        *out = value < 0 ? INT64_MIN : INT64_MAX;
    return 1;
}

static int data_file_mtime(int64_t *out, const lfs_column *column, uint64_t row, lfs_error *err)
{
    const lfs_snapshot *snapshot = column->tree->snapshot;
    const lfs_fragment *fragment = lfs_snapshot_fragment_of(snapshot, row);
    const Pb__FragmentFile *file = lfs_fragment_file_of(fragment, column->leaf);
    *out = column->tree->time;
    return file ? lfs_fragment_file_mtime(out, snapshot, fragment, file, err) : 0;
}

static int measure(uint64_t *out, const lfs_column *column, uint64_t row, uint64_t item, bool size_only, lfs_error *err)
{
    bool is_blob;
    LFS_TRY(lfs_column_is_blob(&is_blob, column, row, err));
    if (!is_blob)
        return lfs_generated_size(out, column, row, err);
    lfs_blob_address address = lfs_column_address(column, row, item);
    return lfs_blob_size(out, &address, size_only, err);
}

int lfs_column_stat_file(lfs_stat *out, const lfs_column *column, uint64_t row, uint64_t item, bool size_only,
                         lfs_error *err)
{
    LFS_TRY(measure(&out->size, column, row, item, size_only, err));
    if (column->form != LFS_FORM_BLOB) {
        out->mode = S_IFREG | 0644;
        return lfs_generated_mtime(&out->mtime, column, row, err);
    }
    int64_t mode = 0644;
    LFS_TRY(read_companion(&mode, column, column->mode, row, err));
    bool is_link = S_ISLNK(mode) && out->size && out->size <= MAX_SYMLINK;
    out->mode = is_link ? S_IFLNK | 0777 : S_IFREG | (uint32_t)(mode & 01777);
    int has_mtime = read_companion(&out->mtime, column, column->mtime, row, err);
    return has_mtime ? LFS_MIN(has_mtime, 0) : data_file_mtime(&out->mtime, column, row, err);
}

int lfs_column_stat_directory(lfs_stat *out, const lfs_column *column, uint64_t row, lfs_error *err)
{
    int64_t mode = 0755;
    *out = (lfs_stat){.mtime = column->tree->time};
    LFS_TRY(read_companion(&mode, column, column->mode, row, err));
    LFS_TRY(read_companion(&out->mtime, column, column->mtime, row, err));
    out->mode = S_IFDIR | (uint32_t)(mode & 01777);
    return 0;
}

int lfs_column_has_file(bool *out, const lfs_column *column, uint64_t row, lfs_error *err)
{
    if (column->form != LFS_FORM_BLOB)
        return lfs_generated_exists(out, column, row, err);
    LFS_AUTO(lfs_cell) cell = {0};
    /* Extents come from cached blocks, which the size will be wanted from next. But those of plain binary are spread
     * over its pages, each a request away on a server. */
    bool is_spread = column->leaf->type == LFS_TYPE_BINARY && column->tree->snapshot->root.store->traits.latency;
    lfs_read_mode mode = lfs_column_is_list(column) || is_spread ? LFS_READ_VALIDITY : LFS_READ_EXTENTS;
    LFS_TRY(lfs_cell_read(&cell, column->tree->snapshot, column->cell, row, mode, err));
    *out = lfs_array_is_valid(&cell.array, cell.slot);
    return 0;
}

int lfs_column_has_item(bool *out, const lfs_column *column, uint64_t row, uint64_t item, lfs_error *err)
{
    if (!lfs_column_is_list(column))
        return lfs_column_has_file(out, column, row, err);
    LFS_AUTO(lfs_cell) items = {0};
    LFS_TRY(lfs_cell_read(&items, column->tree->snapshot, column->leaf, row, LFS_READ_EXTENTS, err));
    *out = item < items.array.length && lfs_array_is_valid(&items.array, item);
    return 0;
}
