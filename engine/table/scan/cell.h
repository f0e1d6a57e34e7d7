/* One field of one row. Small values come from cached blocks of neighbouring rows, which all versions share. */
#pragma once

#include "engine/table/snapshot.h"
#include "engine/value/value.h"

typedef struct {
    lfs_arena arena;
    lfs_array array;
    _Atomic uint64_t *notes;    /* one per slot of a block of extents, for what the blob layer learns; 0 at first */
    void *_Atomic notes_keeper; /* a shared object of that layer's, which is dropped before the notes are */
} lfs_cell_block;

typedef struct {
    lfs_cell_block *block; /* shared */
    lfs_array array;       /* the block's */
    size_t slot;
    const lfs_fragment *fragment;
} lfs_cell;

void lfs_cell_clear(lfs_cell *cell);
/* A leaf below a list has any number of slots in a row: then `array` holds just those, and `slot` is 0.
 * From a server, extents are read as LFS_READ_PLACES. */
int lfs_cell_read(lfs_cell *out, const lfs_snapshot *snapshot, const lfs_field *field, uint64_t row, lfs_read_mode mode,
                  lfs_error *err);

/* Where all of a row's items of a leaf lie in its data file; empty unless they are stored in one piece. */
int lfs_cell_find_items(lfs_extent *out, const lfs_snapshot *snapshot, const lfs_field *leaf, uint64_t row,
                        lfs_error *err);

/* Lasts while the cell does, and stays where it is. */
static inline lfs_value lfs_cell_value(const lfs_cell *cell)
{
    return lfs_value_at(&cell->array, cell->slot);
}
