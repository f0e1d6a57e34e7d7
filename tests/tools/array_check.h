/* Checks what array.h promises of any array that the reader returns, and aborts otherwise. */
#pragma once

#include "engine/file/read/reader.h"
#include "tests/tools/expect.h"

static inline void check_slot(const lfs_array *array, size_t slot)
{
    bool is_valid = lfs_array_is_valid(array, slot);
    if (array->offsets)
        EXPECT(is_valid ? array->offsets[slot] <= array->offsets[slot + 1]
                        : array->offsets[slot] == array->offsets[slot + 1]);
    if (array->extents)
        EXPECT(is_valid ? !array->extents[slot].uri || *array->extents[slot].uri : !array->extents[slot].size);
    if (array->data) {
        lfs_span value = lfs_array_value(array, slot);
        /* Reads the ends of every value, which a sanitizer checks. */
        EXPECT(!value.len || (value.ptr[0] | value.ptr[value.len - 1]) == 0 || is_valid);
    }
}

static inline void check_array(const lfs_array *array, size_t length, lfs_read_mode mode)
{
    const lfs_field *field = array->field;
    EXPECT(array->length == length);
    EXPECT(!array->valid || memchr(array->valid, 0, length));
    if (mode == LFS_READ_VALIDITY)
        return;
    bool is_list = field->type == LFS_TYPE_LIST || field->type == LFS_TYPE_MAP;
    bool has_extents = lfs_field_holds_bytes(field) && (field->type != LFS_TYPE_BINARY || mode == LFS_READ_EXTENTS);
    has_extents |= mode == LFS_READ_PLACES && (field->type == LFS_TYPE_BINARY || field->type == LFS_TYPE_STRING);
    EXPECT(has_extents == (array->extents != NULL));
    EXPECT(!field->width || array->data);
    EXPECT(!is_list || (array->offsets && array->offsets[0] == 0));
    for (size_t slot = 0; slot < length; slot++)
        check_slot(array, slot);
    size_t each = LFS_MAX(field->dimension, 1);
    for (const lfs_array *child = array->children; child && child < array->children + field->child_count; child++) {
        if (!child->field)
            continue;
        check_array(child, is_list ? array->offsets[length] : length * each, mode);
        for (size_t item = 0; !is_list && item < child->length; item++)
            EXPECT(lfs_array_is_valid(array, item / each) || !lfs_array_is_valid(child, item));
    }
}
