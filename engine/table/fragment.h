/* The rows of a fragment: which are deleted, and what they hold. */
#pragma once

#include "engine/table/snapshot.h"

/* The deleted offsets, as a shared object. */
int lfs_fragment_deletions(const lfs_bitmap **out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                           lfs_error *err);
/* The offsets that are not deleted. */
int lfs_fragment_live(lfs_bitmap *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment, lfs_error *err);
int lfs_fragment_live_rows(uint64_t *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment, lfs_error *err);

int lfs_fragment_open_file(lfs_file **out, const lfs_snapshot *snapshot, const Pb__FragmentFile *file, lfs_error *err);
/* The same, and fails unless the file has as many rows as the fragment. */
int lfs_fragment_open_part(lfs_file **out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                           const Pb__FragmentFile *file, lfs_error *err);
/* `file` is one of the fragment's. */
int lfs_fragment_file_mtime(int64_t *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                            const Pb__FragmentFile *file, lfs_error *err);
/* The data file that holds a leaf, or NULL if it is null throughout the fragment. */
const Pb__FragmentFile *lfs_fragment_file_of(const lfs_fragment *fragment, const lfs_field *leaf);
/* Equal wherever the leaf is the same stored column, in any version or branch; 0 if it is not stored. */
uint64_t lfs_fragment_column_identity(const lfs_fragment *fragment, const lfs_field *leaf);
/* The bytes that the leaf takes in its data file; 0 where that is not known. */
int lfs_fragment_column_size(uint64_t *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                             const lfs_field *leaf, lfs_error *err);

/* `request` needs no parts, and its rows are offsets. E2BIG asks for fewer rows at a time. */
int lfs_fragment_read(lfs_array *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                      lfs_read_request request, lfs_arena *arena, lfs_error *err);
