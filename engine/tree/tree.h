/* A snapshot as directories, one for each layout. A tree is a shared object that never changes. */
#pragma once

#include "engine/query/view.h"
#include "engine/tree/layout.h"

#define LFS_COLUMNS_NAME ".columns"
#define LFS_SAMPLES_NAME ".samples"
#define LFS_FILES_KEY "lancefs.files"

enum {
    LFS_MAX_FILES_LENGTH = 4096
};

typedef LFS_VEC(const lfs_layout *) lfs_layouts;

struct lfs_tree {
    lfs_snapshot *snapshot;
    const char *name_option;  /* as -o name= gave it, or NULL */
    lfs_layout *file_layouts; /* one for each file column, in the order of the schema */
    size_t file_layout_count;
    lfs_layout bare_rows;       /* has no members: it names the rows of a table that has no file column */
    lfs_layouts listed;         /* at the top: the file layouts, then some of the columns' */
    lfs_layouts column_layouts; /* in .columns/: the file columns, then every other field outside lists */
    lfs_map column_layouts_by_name;
    lfs_layout samples;  /* a member for each that is listed, and last STEM.json */
    lfs_layouts layouts; /* all that are directories, by number */
    int64_t time;
    /* A tree that shows only some rows has the layouts of the `whole` one, and one of the next two. */
    const lfs_tree *whole;
    const lfs_view *view;
    const lfs_row_set *part; /* as if the table had no other rows */
    lfs_arena arena;
};

int lfs_tree_open(lfs_tree **out, lfs_dataset *dataset, const char *branch, const lfs_version *version, lfs_error *err);
int lfs_tree_of(lfs_tree **out, lfs_snapshot *snapshot, lfs_error *err);
/* As if -o name= were `name_option`; NULL stands for the table's own rule. */
int lfs_tree_under(lfs_tree **out, lfs_snapshot *snapshot, const char *name_option, lfs_error *err);
/* The newest version, asking the storage. */
int lfs_tree_open_head(lfs_tree **out, lfs_dataset *dataset, const char *branch, lfs_error *err);

/* `view` is all that leads from the whole table to the rows, whatever `tree` shows. This reads no rows. */
int lfs_tree_in_view(lfs_tree **out, const lfs_tree *tree, const lfs_view *view, lfs_error *err);
/* Takes over the rows. */
int lfs_tree_of_part(lfs_tree **out, const lfs_tree *whole, lfs_row_set *rows, lfs_error *err);
/* The live rows that the tree shows. */
int lfs_tree_row_count(uint64_t *out, const lfs_tree *tree, lfs_error *err);

/* Each may return NULL. The first three look among the file layouts. */
const lfs_layout *lfs_tree_layout(const lfs_tree *tree, const char *name);
const lfs_layout *lfs_tree_layout_of(const lfs_tree *tree, int32_t leaf_id);
/* Where files go that are put beside the columns: the first one that is not a list. */
const lfs_layout *lfs_tree_first_layout(const lfs_tree *tree);
const lfs_layout *lfs_tree_listed_layout(const lfs_tree *tree, const char *name);
/* In .columns/: by the directory's name, by the field, or by a column's as a person may type it. */
const lfs_layout *lfs_tree_column_layout(const lfs_tree *tree, const char *name);
const lfs_layout *lfs_tree_column_layout_of(const lfs_tree *tree, const lfs_field *field);
const lfs_layout *lfs_tree_find_column(const lfs_tree *tree, const char *path);

/* EINVAL unless all of a list such as `text:title` are columns. */
int lfs_tree_check_listed(const lfs_tree *tree, const char *list, lfs_error *err);
/* The layout whose names are those of the rows themselves. */
const lfs_layout *lfs_tree_naming_layout(const lfs_tree *tree);
/* The one that names a row which is met by its number. */
const lfs_layout *lfs_layout_for_rows(const lfs_tree *tree);
