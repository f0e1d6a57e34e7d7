#include "engine/file/read/builder.h"

lfs_keep lfs_builder_keeps(const lfs_field *field, lfs_read_mode mode)
{
    if (mode == LFS_READ_VALIDITY || field->type == LFS_TYPE_NULL)
        return LFS_KEEP_SLOTS;
    if (field->type == LFS_TYPE_STRUCT || field->type == LFS_TYPE_FIXED_LIST)
        return LFS_KEEP_CHILDREN;
    if (field->type == LFS_TYPE_LIST || field->type == LFS_TYPE_MAP)
        return LFS_KEEP_LISTS;
    if (lfs_field_holds_bytes(field) && (field->type != LFS_TYPE_BINARY || mode == LFS_READ_EXTENTS))
        return LFS_KEEP_EXTENTS;
    if (mode == LFS_READ_PLACES && (field->type == LFS_TYPE_BINARY || field->type == LFS_TYPE_STRING))
        return LFS_KEEP_EXTENTS;
    return field->width ? LFS_KEEP_FIXED : LFS_KEEP_BYTES;
}

void lfs_builder_init(lfs_builder *builder, const lfs_field *field, lfs_read_mode mode, lfs_budget *budget)
{
    *builder = (lfs_builder){.field = field, .keeps = lfs_builder_keeps(field, mode), .budget = budget};
    if (builder->keeps == LFS_KEEP_SLOTS || !field->child_count)
        return;
    builder->children = lfs_alloc(field->child_count, sizeof *builder->children);
    for (size_t i = 0; i < field->child_count; i++)
        lfs_builder_init(&builder->children[i], field->children[i], mode, budget);
}

void lfs_builder_init_parent(lfs_builder *builder, const lfs_field *field, lfs_budget *budget)
{
    bool is_list = field->type == LFS_TYPE_LIST || field->type == LFS_TYPE_MAP;
    *builder = (lfs_builder){.field = field, .keeps = is_list ? LFS_KEEP_LISTS : LFS_KEEP_SLOTS, .budget = budget};
}

void lfs_builder_clear(lfs_builder *builder)
{
    for (size_t i = 0; builder->children && i < builder->field->child_count; i++)
        lfs_builder_clear(&builder->children[i]);
    lfs_free(builder->children);
    lfs_buf_clear(&builder->valid);
    lfs_buf_clear(&builder->data);
    lfs_buf_clear(&builder->starts);
    lfs_buf_clear(&builder->extents);
}

static void *copy_out(const lfs_buf *buf, size_t extra, lfs_arena *arena)
{
    void *copy = lfs_arena_alloc(arena, buf->len + extra, 1);
    return buf->len ? memcpy(copy, buf->ptr, buf->len) : copy;
}

void lfs_builder_finish(lfs_array *out, const lfs_builder *builder, uint64_t items, lfs_arena *arena)
{
    *out = (lfs_array){.field = builder->field, .length = builder->length};
    if (builder->valid.len)
        out->valid = copy_out(&builder->valid, 0, arena);
    if (builder->keeps == LFS_KEEP_FIXED || builder->keeps == LFS_KEEP_BYTES)
        out->data = copy_out(&builder->data, 0, arena);
    if (builder->keeps == LFS_KEEP_BYTES || builder->keeps == LFS_KEEP_LISTS) {
        out->offsets = copy_out(&builder->starts, sizeof(uint64_t), arena);
        out->offsets[out->length] = builder->keeps == LFS_KEEP_BYTES ? builder->data.len : items;
    }
    if (builder->keeps == LFS_KEEP_EXTENTS) {
        out->extents = copy_out(&builder->extents, 0, arena);
        const char *uris = copy_out(&builder->data, 0, arena);
        for (size_t i = 0; builder->data.len && i < out->length; i++)
            if (out->extents[i].uri)
                out->extents[i].uri = uris + ((uintptr_t)out->extents[i].uri - 1);
    }
    if (builder->field->child_count)
        out->children = lfs_arena_alloc(arena, builder->field->child_count, sizeof *out->children);
    for (size_t i = 0; builder->children && i < builder->field->child_count; i++)
        lfs_builder_finish(&out->children[i], &builder->children[i], 0, arena);
}

int lfs_fail_misfit(const lfs_builder *builder, lfs_error *err)
{
    return lfs_fail(err, EIO, "the stored values do not fit the type %s of %s", builder->field->logical_type,
                    builder->field->path);
}

/* Room is paid for as it is allocated. It doubles, but leaves most of the budget to the other buffers. */
static int grow(lfs_builder *builder, lfs_buf *buf, uint64_t count, uint64_t size, lfs_error *err)
{
    lfs_budget *budget = builder->budget;
    uint64_t room = buf->capacity - buf->len, wanted;
    if (__builtin_mul_overflow(count, size, &wanted))
        wanted = UINT64_MAX;
    int64_t affordable = budget->output / 8;
    uint64_t more = LFS_MAX(wanted - room, LFS_MIN(buf->capacity + 8, (uint64_t)LFS_MAX(affordable, 1)));
    LFS_TRY(lfs_budget_spend(budget, &budget->output, more, 1, err));
    buf->capacity += more;
    buf->ptr = lfs_realloc(buf->ptr, buf->capacity, 1);
    return 0;
}

/* `out` is the address of a pointer, which receives the uninitialised items. */
static inline int extend(void *out, lfs_builder *builder, lfs_buf *buf, uint64_t count, uint64_t size, lfs_error *err)
{
    uint64_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > buf->capacity - buf->len || !buf->ptr)
        LFS_TRY(grow(builder, buf, count, size, err));
    uint8_t *items = buf->ptr + buf->len;
    memcpy(out, &items, sizeof items);
    buf->len += bytes;
    return 0;
}

/* Makes room for the validity of `count` more slots, writing out that of the earlier ones if it was implied. */
static int extend_valid(uint8_t **out, lfs_builder *builder, size_t count, lfs_error *err)
{
    size_t implied = builder->length - builder->valid.len;
    LFS_TRY(extend(out, builder, &builder->valid, implied + count, 1, err));
    memset(*out, 1, implied);
    *out += implied;
    builder->length += count;
    return 0;
}

int lfs_builder_add_slots(lfs_builder *builder, size_t count, const uint8_t *valid, lfs_error *err)
{
    if (!builder->valid.len && (!valid || !memchr(valid, 0, count))) {
        builder->length += count;
        return 0;
    }
    uint8_t *to;
    LFS_TRY(extend_valid(&to, builder, count, err));
    if (valid)
        memcpy(to, valid, count);
    else
        memset(to, 1, count);
    return 0;
}

static inline int add_slot(lfs_builder *builder, bool valid, lfs_error *err)
{
    if (valid && !builder->valid.len) {
        builder->length++;
        return 0;
    }
    return lfs_builder_add_slots(builder, 1, &(uint8_t){valid}, err);
}

int lfs_builder_add_parent(lfs_builder *builder, bool valid, uint64_t first_item, lfs_error *err)
{
    if (builder->keeps == LFS_KEEP_LISTS) {
        uint64_t *start;
        LFS_TRY(extend(&start, builder, &builder->starts, 1, sizeof *start, err));
        *start = first_item;
    }
    return add_slot(builder, valid, err);
}

static int add_zeros(lfs_builder *builder, lfs_buf *buf, size_t count, size_t size, lfs_error *err)
{
    uint8_t *to;
    LFS_TRY(extend(&to, builder, buf, count, size, err));
    memset(to, 0, count * size);
    return 0;
}

int lfs_builder_add_nulls(lfs_builder *builder, size_t count, lfs_error *err)
{
    if (!count)
        return 0;
    uint8_t *valid;
    LFS_TRY(extend_valid(&valid, builder, count, err));
    memset(valid, 0, count);
    if (builder->keeps == LFS_KEEP_FIXED)
        return add_zeros(builder, &builder->data, count, builder->field->width, err);
    if (builder->keeps == LFS_KEEP_EXTENTS)
        return add_zeros(builder, &builder->extents, count, sizeof(lfs_extent), err);
    if (builder->keeps == LFS_KEEP_BYTES || builder->keeps == LFS_KEEP_LISTS) {
        uint64_t *starts;
        LFS_TRY(extend(&starts, builder, &builder->starts, count, sizeof *starts, err));
        for (size_t i = 0; i < count; i++)
            starts[i] = builder->data.len;
    }
    for (size_t i = 0; builder->keeps == LFS_KEEP_CHILDREN && i < builder->field->child_count; i++)
        LFS_TRY(lfs_builder_add_nulls(&builder->children[i], count * LFS_MAX(builder->field->dimension, 1), err));
    return 0;
}

int lfs_builder_add_extent(lfs_builder *builder, const lfs_extent *extent, lfs_span uri, lfs_error *err)
{
    if (builder->keeps == LFS_KEEP_SLOTS)
        return add_slot(builder, true, err);
    if (builder->keeps != LFS_KEEP_EXTENTS)
        return lfs_fail_misfit(builder, err);
    lfs_extent *to;
    LFS_TRY(extend(&to, builder, &builder->extents, 1, sizeof *to, err));
    *to = (lfs_extent){.position = extent->position,
                       .size = extent->size,
                       .uri = NULL,
                       .blob_id = extent->blob_id,
                       .kind = extent->kind};
    if (uri.len) {
        char *text;
        if (memchr(uri.ptr, 0, uri.len))
            return lfs_fail(err, EIO, "the URI of a blob goes on after a NUL");
        to->uri = (const char *)(builder->data.len + 1);
        LFS_TRY(extend(&text, builder, &builder->data, uri.len + 1, 1, err));
        memcpy(text, uri.ptr, uri.len);
        text[uri.len] = '\0';
    }
    return add_slot(builder, true, err);
}

static inline uint64_t start_of(const lfs_values *values, size_t index)
{
    return values->offsets ? values->offsets[index] : index * values->width;
}

/* The bytes that a value takes when its leaves lie side by side, or 0 if they cannot. */
static uint64_t flat_width(const lfs_field *field)
{
    uint64_t width = field->width;
    for (size_t i = 0; i < field->child_count; i++) {
        uint64_t child = flat_width(field->children[i]);
        if (!child || field->type == LFS_TYPE_LIST || field->type == LFS_TYPE_MAP)
            return 0;
        width += child * LFS_MAX(field->dimension, 1);
        if (width > UINT32_MAX)
            return 0;
    }
    return width;
}

static int add_side_by_side(lfs_builder *builder, const uint8_t *bytes, lfs_error *err)
{
    size_t count = LFS_MAX(builder->field->dimension, 1);
    for (size_t i = 0; i < builder->field->child_count; i++) {
        lfs_values child = {.count = count, .width = flat_width(builder->field->children[i]), .data = bytes};
        LFS_TRY(lfs_builder_add_values(&builder->children[i], &child, 0, count, NULL, err));
        bytes += count * child.width;
    }
    return add_slot(builder, true, err);
}

static int add_value(lfs_builder *builder, const lfs_values *values, size_t index, lfs_error *err)
{
    uint64_t start = start_of(values, index), size = start_of(values, index + 1) - start;
    uint8_t *to;
    uint64_t *slot;
    switch (builder->keeps) {
    case LFS_KEEP_EXTENTS: {
        lfs_extent extent = {.position = values->is_in_file ? values->position + start : 0,
                             .size = size,
                             .kind = values->is_in_file ? LFS_EXTENT_INLINE : LFS_EXTENT_ENCODED};
        return lfs_builder_add_extent(builder, &extent, (lfs_span){0}, err);
    }
    case LFS_KEEP_CHILDREN:
        return add_side_by_side(builder, values->data + start, err);
    case LFS_KEEP_BYTES:
        LFS_TRY(extend(&slot, builder, &builder->starts, 1, sizeof *slot, err));
        *slot = builder->data.len;
        break;
    case LFS_KEEP_FIXED:
        break;
    default:
        return add_slot(builder, true, err);
    }
    LFS_TRY(extend(&to, builder, &builder->data, size, 1, err));
    if (size)
        memcpy(to, values->data + start, size);
    return add_slot(builder, true, err);
}

static int check_fit(const lfs_builder *builder, const lfs_values *values, lfs_error *err)
{
    const lfs_field *field = builder->field;
    bool fits = builder->keeps != LFS_KEEP_LISTS && field->type != LFS_TYPE_NULL;
    if (builder->keeps == LFS_KEEP_FIXED || builder->keeps == LFS_KEEP_CHILDREN)
        fits = !values->offsets && values->width && values->width == flat_width(field);
    else if (builder->keeps != LFS_KEEP_SLOTS)
        fits &= values->offsets && field->type != LFS_TYPE_BLOB_V2;
    return fits ? 0 : lfs_fail_misfit(builder, err);
}

static int add_fixed(lfs_builder *builder, const uint8_t *data, size_t count, const uint8_t *valid, lfs_error *err)
{
    size_t width = builder->field->width;
    uint8_t *to;
    LFS_TRY(extend(&to, builder, &builder->data, count, width, err));
    memcpy(to, data, count * width);
    for (size_t i = 0; valid && i < count; i++)
        if (!valid[i])
            memset(to + i * width, 0, width);
    return lfs_builder_add_slots(builder, count, valid, err);
}

static bool nulls_are_empty(const uint64_t *offsets, size_t count, const uint8_t *valid)
{
    for (size_t i = 0; valid && i < count; i++)
        if (!valid[i] && offsets[i] != offsets[i + 1])
            return false;
    return true;
}

static int add_bytes(lfs_builder *builder, const uint8_t *data, const uint64_t *offsets, size_t count,
                     const uint8_t *valid, lfs_error *err)
{
    uint64_t *starts, shift = builder->data.len - offsets[0], size = offsets[count] - offsets[0];
    uint8_t *to;
    LFS_TRY(extend(&starts, builder, &builder->starts, count, sizeof *starts, err));
    LFS_TRY(extend(&to, builder, &builder->data, size, 1, err));
    for (size_t i = 0; i < count; i++)
        starts[i] = offsets[i] + shift;
    if (size)
        memcpy(to, data + offsets[0], size);
    return lfs_builder_add_slots(builder, count, valid, err);
}

int lfs_builder_add_values(lfs_builder *builder, const lfs_values *values, size_t first, size_t count,
                           const uint8_t *valid, lfs_error *err)
{
    if (first > values->count || count > values->count - first)
        return lfs_fail(err, EIO, "values %zu+%zu exceed the %zu that are stored", first, count, values->count);
    if (!count)
        return 0;
    LFS_TRY(check_fit(builder, values, err));
    if (builder->keeps == LFS_KEEP_FIXED)
        return add_fixed(builder, values->data + first * values->width, count, valid, err);
    if (builder->keeps == LFS_KEEP_BYTES && nulls_are_empty(values->offsets + first, count, valid))
        return add_bytes(builder, values->data, values->offsets + first, count, valid, err);
    for (size_t i = 0; i < count; i++)
        LFS_TRY(!valid || valid[i] ? add_value(builder, values, first + i, err)
                                   : lfs_builder_add_nulls(builder, 1, err));
    return 0;
}

static inline uint64_t index_at(const lfs_values *indices, size_t i)
{
    if (indices->width == 1)
        return indices->data[i];
    return indices->width == 4 ? lfs_load_le(indices->data + 4 * i, 4)
                               : lfs_load_le(indices->data + indices->width * i, indices->width);
}

int lfs_builder_add_indexed(lfs_builder *builder, const lfs_values *dictionary, const lfs_values *indices, size_t first,
                            size_t count, const uint8_t *valid, lfs_error *err)
{
    if (indices && (indices->offsets || indices->width > 8 || first > indices->count || count > indices->count - first))
        return lfs_fail(err, EIO, "the indices of a dictionary are malformed");
    if (dictionary->count)
        LFS_TRY(check_fit(builder, dictionary, err));
    for (size_t i = 0; i < count; i++) {
        uint64_t index = indices ? index_at(indices, first + i) : 0;
        bool is_valid = !valid || valid[i];
        if (is_valid && index >= dictionary->count)
            return lfs_fail(err, EIO, "index %" PRIu64 " exceeds a dictionary of %zu", index, dictionary->count);
        if (is_valid && (!dictionary->valid || dictionary->valid[index]))
            LFS_TRY(add_value(builder, dictionary, index, err));
        else
            LFS_TRY(lfs_builder_add_nulls(builder, 1, err));
    }
    return 0;
}

int lfs_valid_spread(const uint8_t **out, const uint8_t *valid, size_t count, size_t dimension, lfs_scratch *scratch,
                     lfs_error *err)
{
    uint8_t *items = NULL;
    if (valid) {
        LFS_TRY(lfs_scratch_alloc(&items, scratch, count, dimension, err));
        for (size_t i = 0; i < count; i++)
            memset(items + i * dimension, valid[i], dimension);
    }
    *out = items;
    return 0;
}

void lfs_valid_mask(uint8_t *valid, const uint8_t *outer, size_t count)
{
    for (size_t i = 0; outer && i < count; i++)
        valid[i] &= outer[i];
}
