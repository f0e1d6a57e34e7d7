/* Reading one stored column, together with what it says about the structs and lists above it. */
#pragma once

#include "engine/file/read/builder.h"
#include "engine/file/read/container.h"

/* A field on the way from the top of the schema down to the column. */
typedef struct {
    const lfs_field *field;
    int32_t column; /* negative if it has none */
    lfs_builder builder;
} lfs_path_node;

typedef struct {
    const lfs_file_part *part;
    lfs_budget *budget;
    lfs_path_node *nodes;
    size_t depth;
    /* The node that was asked for, or the last if that is below it. Nulls at and above it need not be told apart. */
    size_t target;
    /* Only the target's builder is filled, with a slot per row; from 2.1 on, per stored row. */
    bool validity_only;
    bool places_only;
    lfs_extent *row_place; /* the request's */
    /* How many more items each fixed list of structs awaits. */
    uint32_t pending[LFS_MAX_FIELD_DEPTH];
    /* The lists at nodes above this one may get more items. */
    size_t open_depth;
} lfs_column_read;

static inline lfs_builder *lfs_column_leaf(const lfs_column_read *read)
{
    return &read->nodes[read->depth - 1].builder;
}

static inline bool lfs_field_is_list(const lfs_field *field)
{
    return field->type == LFS_TYPE_LIST || field->type == LFS_TYPE_MAP;
}

int lfs_read_column_0_1(lfs_column_read *read, uint64_t first, uint64_t count, lfs_error *err);
int lfs_read_column_2_0(lfs_column_read *read, uint64_t first, uint64_t count, lfs_error *err);
/* Also 2.2. */
int lfs_read_column_2_1(lfs_column_read *read, uint64_t first, uint64_t count, lfs_error *err);
/* From 2.1 on, a row is stored as this many: the product of the dimensions of the fixed lists above the column. */
int lfs_column_stored_rows(uint64_t *out, const lfs_column_read *read, lfs_error *err);
