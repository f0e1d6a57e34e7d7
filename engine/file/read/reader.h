/* Reads Lance data files of formats 0.1, 2.0, 2.1 and 2.2. Everything here is thread-safe. Damage gives EIO, and a
 * format or encoding that is not supported ENOTSUP, with the file's name. */
#pragma once

#include "engine/base/cache.h"
#include "engine/file/format.h"
#include "engine/store/store.h"
#include "engine/value/array.h"

/* A shared object that holds a file's footer and no descriptor. */
typedef struct lfs_file lfs_file;

/* `size` may be 0 for unknown. `cache` keeps, by bytes, what is costly to decode again (column metadata, chunk tables,
 * dictionaries); its keys start with 'F', and it must outlive any read of the file. */
int lfs_file_open(lfs_file **out, lfs_store *store, const char *key, uint64_t size, lfs_cache *cache, lfs_error *err);
lfs_format_version lfs_file_format(const lfs_file *file);
size_t lfs_file_memory(const lfs_file *file);
int lfs_file_row_count(uint64_t *out, lfs_file *file, lfs_error *err);
/* The bytes that a column's pages take; 0 in format 0.1. */
int lfs_file_column_size(uint64_t *out, lfs_file *file, uint32_t index, lfs_error *err);
/* Appends one of the buffers that belong to no column. The first holds the schema. */
int lfs_file_read_global(lfs_buf *out, lfs_file *file, uint64_t index, lfs_error *err);

/* One data file of a fragment, as its manifest lists it. */
typedef struct {
    lfs_file *file; /* may be NULL if it holds nothing that is asked for */
    const int32_t *field_ids;
    size_t field_count;
    const int32_t *column_indices; /* fewer than the fields in format 0.1 and some old manifests */
    size_t column_count;
} lfs_file_part;

typedef enum {
    LFS_READ_VALUES,
    LFS_READ_EXTENTS,  /* binary leaves give extents, and their payload is not read where the format allows */
    LFS_READ_PLACES,   /* as extents, but for strings too, and a value that is compressed by itself is never read */
    LFS_READ_VALIDITY, /* only the outermost `valid` is set, with no I/O for pages that can hold no null */
} lfs_read_mode;

typedef struct {
    const lfs_file_part *parts;
    size_t part_count;
    /* Not inside a list. If it is inside structs, it is null wherever one of them is. */
    const lfs_field *field;
    /* Optional: which leaves below `field` to read. */
    bool (*wants_leaf)(const lfs_field *leaf, const void *context);
    const void *context;
    uint64_t first_row;
    size_t row_count;
    lfs_read_mode mode;
    /* Optional, for one row of one leaf. If the row is stored in one piece, this gets its position and size in the data
     * file, and it is not read. There is no array either way. */
    lfs_extent *row_place;
} lfs_read_request;

/* True if the part holds something that the request needs, so that its file must be open. */
bool lfs_read_needs_part(const lfs_read_request *request, const lfs_file_part *part);
/* Reads physical rows into the arena, fetching little more than those rows occupy. A leaf that is in no part is null,
 * and so is a struct or list with no leaf in any. Several rows that are too much for one request (see limits.h) give
 * E2BIG: ask for fewer. Under LFS_READ_EXTENTS any value that is stored raw may be INLINE, and rows may share bytes. */
int lfs_read_field(lfs_array *out, const lfs_read_request *request, lfs_arena *arena, lfs_error *err);
