/* Sizes that a cell does not state: that of a compressed value, which is in the eight bytes before a zstd frame and
 * otherwise takes decoding, and that of an external file. Each costs a request, so it is noted in the cell's block. A
 * block's compressed sizes also go to the disk cache, where the next process finds them all at once. */
#pragma once

#include "engine/blob/blob.h"
#include "engine/table/scan/cell.h"

enum {
    LFS_SIZE_PREFIX = 8
};

bool lfs_extent_states_size(const lfs_extent *extent);
/* Whether its size is best learnt by fetching all of it. */
bool lfs_extent_is_measured_whole(const lfs_extent *extent);
/* For a cell that does not state it. `object` holds its value. */
int lfs_size_learn(const lfs_cell *cell, const lfs_blob_address *address, const lfs_location *object, bool size_only,
                   lfs_error *err);
/* False until it has been learnt. */
bool lfs_size_recall(uint64_t *out, const lfs_cell *cell);
/* Whether it was learnt by decoding the value, which is then the only way to read it too. */
bool lfs_size_took_decoding(const lfs_cell *cell);
