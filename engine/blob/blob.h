/* The bytes of one stored value, wherever and however they are kept. */
#pragma once

#include "engine/table/snapshot.h"

#define LFS_MAX_VALUE_BYTES ((uint64_t)1 << 50)

/* A cell of a leaf that holds bytes or, on a server, strings. Under a list, `item` counts the leaf's slots within the
 * row. */
typedef struct {
    const lfs_snapshot *snapshot;
    const lfs_field *leaf;
    uint64_t row;
    uint64_t item;
} lfs_blob_address;

typedef enum {
    LFS_BLOB_RAW,     /* `size` bytes at `position` of the object */
    LFS_BLOB_ZSTD,    /* a frame of `stored_size` bytes there */
    LFS_BLOB_ENCODED, /* somewhere in the object's pages */
    LFS_BLOB_MEMORY,  /* generated, and in no object */
} lfs_blob_form;

/* A shared object. Only an encoded blob keeps its snapshot alive. */
typedef struct {
    uint64_t size;
    lfs_blob_form form;
    lfs_location object;
    uint64_t position, stored_size;
    bool is_external;
    bool is_generated; /* it is no value of a file column */
    uint64_t identity; /* equal for the same stored cell, in any version or branch */
    bool is_observed;  /* by the source's observer, which knows it by these: */
    uint64_t column, row, item, item_count;
    lfs_dataset *dataset;
    lfs_version version; /* to tell cleanup from damage */
    char *branch;
    lfs_blob_address address;
    const uint8_t *memory;
    const void *holder; /* the shared object that `memory` is in */
} lfs_blob;

/* Owns its location. */
typedef struct {
    lfs_location object;
    uint64_t start, end;
} lfs_stored_range;

typedef LFS_VEC(lfs_stored_range) lfs_ranges;

/* These give ENOENT for a null. Where a size must be fetched, the value's first bytes come with it, unless `size_only`
 * says that they will not be read. Where the source has an observer, that says so instead. */
int lfs_blob_size(uint64_t *out, const lfs_blob_address *address, bool size_only, lfs_error *err);
/* For the observer, which does not hear of it. */
int lfs_blob_learn_size(const lfs_blob_address *address, lfs_error *err);
/* Adds all that reading the row's value, or each of its items, would fetch, unless finding that out has fetched it. */
int lfs_blob_stored_ranges(lfs_ranges *out, const lfs_blob_address *address, lfs_error *err);
/* Whether learning its size fetches all of that. */
int lfs_blob_is_measured_whole(bool *out, const lfs_blob_address *address, lfs_error *err);
int lfs_blob_open(lfs_blob **out, const lfs_blob_address *address, lfs_error *err);
/* Takes a reference to `holder`. */
lfs_blob *lfs_blob_in_memory(const lfs_snapshot *snapshot, lfs_span bytes, const void *holder, uint64_t identity);
uint64_t lfs_blob_identity(const lfs_blob_address *address);

/* The range must lie within the blob. */
int lfs_blob_read(const lfs_blob *blob, lfs_range range, lfs_error *err);
/* A hash of all the bytes; never 0. */
int lfs_blob_hash(uint64_t *out, const lfs_blob *blob, lfs_error *err);
