/* A reference to a stored row, which finds that row in later versions, or else says that it cannot. */
#pragma once

#include "engine/stage/rows/baseline.h"
#include "engine/stage/rows/row_match.h"

#define LFS_NO_SIZE UINT64_MAX

typedef struct {
    lfs_row_fate fate;
    uint64_t row;        /* in the version last asked about; LFS_NO_ROW unless it was found there */
    lfs_row_place place; /* where it was last found */

    /* What is left to go by once the versions in between have been cleaned up. */
    int32_t column_id;     /* of the file column in which it was met; -1 in a table that has none */
    char *name;            /* that it has there; owned */
    uint64_t rule;         /* a hash of the rule that gave the name; 0 unless it is from values that no other row has */
    uint64_t size;         /* of its file there, or LFS_NO_SIZE */
    uint64_t content_hash; /* 0 if it was not worth reading */
} lfs_row_ref;

void lfs_row_ref_clear(lfs_row_ref *ref);
/* Refers to a row of the index's snapshot by its place alone. */
int lfs_row_ref_take(lfs_row_ref *out, lfs_place_index *index, uint64_t row, lfs_error *err);
/* Replaces the name. `shown` is the row's path in the layout, or NULL to look that up. */
int lfs_row_ref_note_name(lfs_row_ref *ref, const lfs_layout *layout, const char *shown, lfs_error *err);
/* `file` is what the row has in the column of its name. */
void lfs_row_ref_note_file(lfs_row_ref *ref, const lfs_baseline *file);

/* The layout of the name, or NULL if its column is gone. */
const lfs_layout *lfs_row_ref_layout(const lfs_row_ref *ref, const lfs_tree *tree);
/* The row that alone has the name now, which need not be the same one; or LFS_NO_ROW. */
int lfs_row_ref_namesake(uint64_t *out, const lfs_row_ref *ref, const lfs_tree *tree, lfs_error *err);
/* Whether the path that a row shows comes from its values alone, and not from its id. */
int lfs_row_is_named_by_values(bool *out, const lfs_layout *layout, uint64_t row, const char *shown, lfs_error *err);
/* Equal for rules that name rows alike, whatever their columns are called. Never 0. */
uint64_t lfs_rule_hash(const lfs_rule *rule);

/* Sets the fate, row and place of each reference for `tree`, whose snapshot `index` has. It leaves the names alone. A
 * failure leaves the references in between, so pass copies. */
int lfs_row_refs_locate(lfs_row_ref *refs, size_t count, const lfs_tree *tree, lfs_place_index *index, lfs_error *err);
/* Replaces rows of `from` by the same rows of `to`, or by LFS_NO_ROW where those cannot be told. The two may be
 * any versions of one dataset. No row may be given twice. */
int lfs_rows_follow(uint64_t *rows, lfs_row_fate *fates, size_t count, const lfs_layout *from, const lfs_tree *to,
                    lfs_error *err);
