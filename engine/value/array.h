/* Decoded values of one field, laid out much as in Arrow, with dictionaries expanded. */
#pragma once

#include "engine/value/schema.h"

/* Where a byte value is. The kinds up to LFS_EXTENT_MANAGED_BASE are the numbers stored in blob v2 descriptors. */
typedef enum {
    LFS_EXTENT_INLINE = 0,       /* raw, at `position` of the data file; also blob v1 and plain binary */
    LFS_EXTENT_PACKED = 1,       /* at `position` of sidecar `blob_id` */
    LFS_EXTENT_DEDICATED = 2,    /* all of sidecar `blob_id` */
    LFS_EXTENT_EXTERNAL = 3,     /* at `uri`, under base `blob_id` unless that is 0; size 0 means the whole object */
    LFS_EXTENT_MANAGED = 4,      /* at `uri` under the root that holds the data file */
    LFS_EXTENT_MANAGED_BASE = 5, /* at `uri` under base `blob_id` */
    /* `size` stored bytes at `position` of the data file: the value's size as a u64, then a zstd frame. Old files have
     * the bare frame. */
    LFS_EXTENT_ZSTD = 16,
    LFS_EXTENT_ENCODED = 17,    /* of `size` bytes, which only LFS_READ_VALUES can give */
    LFS_EXTENT_CONTENT = 18,    /* not stored yet: `position` is the address of an lfs_content */
    LFS_EXTENT_COMPRESSED = 19, /* `size` stored bytes at `position`, which only LFS_READ_VALUES can give or measure */
} lfs_extent_kind;

typedef struct {
    uint64_t position, size;
    const char *uri; /* NULL if there is none */
    uint32_t blob_id;
    lfs_extent_kind kind;
} lfs_extent;

typedef struct lfs_array lfs_array;

/* A null slot holds zeros, no bytes or no items. A struct's children have one slot for each of its own, and a fixed
 * list's child has `dimension`; they are null wherever it is. */
struct lfs_array {
    const lfs_field *field;
    size_t length;
    uint8_t *valid;      /* a byte per slot, 0 for null; NULL if no slot is null */
    uint8_t *data;       /* `field->width` bytes per slot, or what `offsets` point into */
    uint64_t *offsets;   /* length + 1: into `data`, or into the child of a list or map */
    lfs_extent *extents; /* for blobs always, and for binary under LFS_READ_EXTENTS, instead of data */
    lfs_array *children; /* as many as the field has; those that were not asked for have a NULL `field` */
};

static inline bool lfs_array_is_valid(const lfs_array *array, size_t slot)
{
    return !array->valid || array->valid[slot];
}

/* The bytes of a slot of a leaf that has `data`. */
static inline lfs_span lfs_array_value(const lfs_array *array, size_t slot)
{
    if (array->offsets)
        return lfs_span_of(array->data + array->offsets[slot], array->offsets[slot + 1] - array->offsets[slot]);
    return lfs_span_of(array->data + slot * array->field->width, array->field->width);
}

/* A slot of an integer or temporal leaf. */
static inline int64_t lfs_array_integer(const lfs_array *array, size_t slot)
{
    unsigned unused_bits = 64 - 8 * array->field->width;
    uint64_t raw = lfs_load_le(array->data + slot * array->field->width, array->field->width);
    return array->field->type == LFS_TYPE_UINT ? (int64_t)raw : (int64_t)(raw << unused_bits) >> unused_bits;
}
