/* The names in a layout, with clashes resolved: a directory wins, then the first row in scan order, and the others get
 * ~ROWID. Paths are relative to the layout, whose own directory is "". */
#pragma once

#include "engine/tree/tree.h"

#define LFS_METADATA_NAME "metadata.jsonl"

typedef enum {
    LFS_ENTRY_NONE,
    LFS_ENTRY_FILE, /* a symlink too, and the directory of items that a row has in a list column */
    LFS_ENTRY_DIRECTORY,
    LFS_ENTRY_METADATA, /* in .samples: see metadata.h */
} lfs_entry_kind;

typedef struct {
    lfs_entry_kind kind;
    uint64_t row;       /* LFS_NO_ROW, unless it is a file or a row stands for the directory */
    uint64_t first_row; /* of a directory below the column's own: the first whose name leads to or through it */
    size_t member;
    uint64_t item; /* where a list's items stand beside each other, as they do under stems */
} lfs_entry;

/* A name that is absent is no failure. */
int lfs_layout_lookup(lfs_entry *out, const lfs_layout *layout, const char *path, lfs_error *err);
/* The reverse: appends the path of a file that is there. */
int lfs_layout_path_of_file(lfs_buf *out, const lfs_layout *layout, const lfs_entry *file, lfs_error *err);
/* The same for a row's file in a layout of one member. */
int lfs_layout_path_of(lfs_buf *out, const lfs_layout *layout, uint64_t row, lfs_error *err);
/* Appends the path of the directory, `depth` components long, that the row's name leads to or through. */
int lfs_layout_directory_of(lfs_buf *out, const lfs_layout *layout, uint64_t row, size_t depth, lfs_error *err);
/* A lookup among the names that the first release gave, where they differ. */
int lfs_layout_lookup_released(lfs_entry *out, const lfs_layout *layout, const char *path, lfs_error *err);
/* What a name in .columns/ or .samples/ stands for, whether or not the value is null: the row and member that a file
 * written there would set. LFS_ENTRY_NONE if no stored row has a stem that fits. */
int lfs_layout_find_cell(lfs_entry *out, const lfs_layout *layout, const char *path, lfs_error *err);

/* The calls up to the listing are for a file column's own layout. */

/* Whether more than one row with a file claims the path. */
int lfs_layout_is_contested(bool *out, const lfs_layout *layout, const char *path, lfs_error *err);
/* The first row that has no file in the column, but would have this path if it had; or LFS_NO_ROW. */
int lfs_layout_find_fileless_row(uint64_t *out, const lfs_layout *layout, const char *path, lfs_error *err);
/* The first two rows, with a file or without, that the rule gives this name; LFS_NO_ROW for each that there is not. */
int lfs_layout_rows_named(uint64_t rows[2], const lfs_layout *layout, const char *name, lfs_error *err);
/* The first row with a file whose name is `stem` and an extension, or LFS_NO_ROW. */
int lfs_layout_find_file_by_stem(uint64_t *out, const lfs_layout *layout, lfs_span stem, lfs_error *err);
/* Whether the name of any file ends in the column's extension for want of one of its own. */
int lfs_layout_uses_extension(bool *out, const lfs_layout *layout, lfs_error *err);
/* Appends the path under which a row's file shows. `name` is what the rule gave it. */
int lfs_layout_disambiguate(lfs_buf *out, const lfs_layout *layout, uint64_t row, lfs_span name, lfs_error *err);

/* A directory's entries, roughly in scan order. A shared object for one thread at a time. */
typedef struct lfs_listing lfs_listing;

int lfs_listing_open(lfs_listing **out, const lfs_layout *layout, const char *path, lfs_error *err);
/* Returns 1 with an entry, whose name lasts until the next call, or 0 at the end. */
int lfs_listing_next(lfs_entry *entry, const char **name, lfs_listing *listing, lfs_error *err);
/* Equal for listings of a directory that come in the same order. */
uint64_t lfs_listing_order(const lfs_listing *listing);

/* Roughly how many entries a listing would give, at the cost of a lookup. */
int lfs_layout_estimate_entries(uint64_t *out, const lfs_layout *layout, const char *path, lfs_error *err);

/* Returns 0 to go on, 1 to stop, or a failure. */
typedef int lfs_entry_visitor(const char *path, const lfs_entry *entry, void *context, lfs_error *err);
/* Visits all that is below a directory, each directory before its contents. Returns what the last visit did. */
int lfs_layout_walk(const lfs_layout *layout, const char *path, lfs_entry_visitor *visit, void *context,
                    lfs_error *err);
