/* A column of a snapshot, by name or by row id: its directories, its files, and the items of its lists. */
#pragma once

#include "fs/vfs/snapshot/version_node.h"

/* `parent` gives the version. With `by_row_id` the files are named by their row ids. */
lfs_node *lfs_column_node_new(const lfs_version_node *parent, const lfs_layout *layout, bool by_row_id);
/* The value of a file in a column. */
int lfs_column_node_blob(lfs_blob **out, const lfs_node_ref *ref, lfs_error *err);
/* Whether the file is made from values, and so lies nowhere as it is. False in doubt. */
bool lfs_column_node_is_generated(const lfs_node_ref *ref);
/* For a directory that holds the files of rows. */
int lfs_column_node_estimate_entries(uint64_t *out, const lfs_node_ref *ref, lfs_error *err);
