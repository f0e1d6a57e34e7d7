/* A stored column whose values show as files. It knows a value's bytes, size and time; a layout gives it a name. */
#pragma once

#include "engine/blob/blob.h"
#include "engine/value/form.h"

typedef struct lfs_tree lfs_tree;

typedef struct {
    const lfs_tree *tree;
    lfs_form form;
    const lfs_field *leaf;          /* in a generated file, any field outside lists; NULL in an object */
    const lfs_field *cell;          /* the leaf, or the list that holds it; a row has a file where this is not null */
    const lfs_field *mtime, *mode;  /* the companions; each may be NULL */
    const lfs_field *const *fields; /* what a generated file is made from */
    size_t field_count;
} lfs_column;

typedef struct {
    uint32_t mode; /* with the type: a file, a symlink or a directory */
    uint64_t size;
    int64_t mtime;
} lfs_stat;

bool lfs_field_is_file(const lfs_field *field);
/* Itself, or below it. The JSON of such a field leaves the files out, and so cannot be written back. */
bool lfs_field_contains_file(const lfs_field *field);
/* Whether any part of it is no file. As a scan's `wants_leaf`, it leaves the files out. */
bool lfs_field_has_values(const lfs_field *field, const void *unused);

/* In a list column, a row shows as a directory of numbered items. */
static inline bool lfs_column_is_list(const lfs_column *column)
{
    return column->cell != column->leaf;
}

/* Whether the row's file is read by itself, from where it is stored. Besides those of a file column, that holds for
 * long text on a server, since making it together with its neighbours would fetch far too much. */
int lfs_column_is_blob(bool *out, const lfs_column *column, uint64_t row, lfs_error *err);
/* Of such a file. */
lfs_blob_address lfs_column_address(const lfs_column *column, uint64_t row, uint64_t item);
/* How many items the row's list has, null ones included; 1 in any other column. */
int lfs_column_item_count(uint64_t *out, const lfs_column *column, uint64_t row, lfs_error *err);
/* These two give ENOENT if the cell is null. */
int lfs_column_open(lfs_blob **out, const lfs_column *column, uint64_t row, uint64_t item, lfs_error *err);
int lfs_column_stat_file(lfs_stat *out, const lfs_column *column, uint64_t row, uint64_t item, bool size_only,
                         lfs_error *err);
/* `row` is that of an empty directory, or LFS_NO_ROW. */
int lfs_column_stat_directory(lfs_stat *out, const lfs_column *column, uint64_t row, lfs_error *err);
/* Whether the row has a file, or a list, in the column. */
int lfs_column_has_file(bool *out, const lfs_column *column, uint64_t row, lfs_error *err);
/* The same for one item of the list. */
int lfs_column_has_item(bool *out, const lfs_column *column, uint64_t row, uint64_t item, lfs_error *err);
