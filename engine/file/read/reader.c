/* Each stored column is read by itself, with its own view of the structs and lists above it. The views are then merged
 * into one tree of arrays, and what no column covers is filled with nulls. */
#include "engine/base/parallel.h"
#include "engine/file/read/column_read.h"
#include "engine/file/read/read_plan.h"

typedef struct {
    const lfs_read_request *request;
    lfs_read_plan plan;
    lfs_budget budget;
    lfs_column_read *reads; /* one per planned column */
} field_read;

static void field_read_clear(field_read *all)
{
    for (size_t i = 0; all->reads && i < all->plan.columns.count; i++) {
        for (size_t node = 0; node < all->reads[i].depth; node++)
            lfs_builder_clear(&all->reads[i].nodes[node].builder);
        lfs_free(all->reads[i].nodes);
    }
    lfs_free(all->reads);
    lfs_read_plan_clear(&all->plan);
}

static size_t depth_of(const lfs_field *field)
{
    return field->parent ? depth_of(field->parent) + 1 : 1;
}

static void prepare_column(field_read *all, size_t index)
{
    const lfs_read_request *request = all->request;
    const lfs_column_to_read *column = &all->plan.columns.items[index];
    lfs_column_read *read = &all->reads[index];
    *read = (lfs_column_read){.part = &request->parts[column->part],
                              .budget = &all->budget,
                              .depth = depth_of(column->field),
                              .validity_only = request->mode == LFS_READ_VALIDITY,
                              .places_only = request->mode == LFS_READ_PLACES,
                              .row_place = column->is_wanted ? request->row_place : NULL};
    read->target = LFS_MIN(depth_of(request->field), read->depth) - 1;
    read->nodes = lfs_alloc(read->depth, sizeof *read->nodes);
    lfs_read_mode mode = column->is_wanted || read->validity_only ? request->mode : LFS_READ_EXTENTS;
    const lfs_field *field = column->field;
    for (lfs_path_node *node = read->nodes + read->depth; node-- != read->nodes; field = field->parent) {
        node->field = field;
        node->column = lfs_read_plan_column(&all->plan, field, column->part);
        if (field == column->field || read->validity_only)
            lfs_builder_init(&node->builder, field, mode, &all->budget);
        else
            lfs_builder_init_parent(&node->builder, field, &all->budget);
    }
}

static int check_types(const lfs_field *field, lfs_error *err)
{
    if (field->type == LFS_TYPE_UNKNOWN)
        return lfs_fail(err, ENOTSUP, "the type '%s' is not supported", field->logical_type);
    for (size_t i = 0; i < field->child_count; i++)
        LFS_TRY(check_types(field->children[i], err));
    return 0;
}

/* A struct with no children cannot be null, and neither can what is above it; its pages mean nothing.
 * Only format 2.0 can have one in a list. */
static int add_empty_structs(lfs_column_read *read, uint64_t count, lfs_error *err)
{
    for (size_t node = 0; node < read->depth; node++) {
        if (read->nodes[node].field->type != LFS_TYPE_STRUCT)
            return lfs_fail(err, ENOTSUP, "a list of empty structs is not supported");
        LFS_TRY(lfs_builder_add_slots(&read->nodes[node].builder, count, NULL, err));
    }
    return 0;
}

/* Keeps the first of the slots that each row is stored as. */
static int thin_validity(lfs_column_read *read, lfs_error *err)
{
    lfs_builder *builder = &read->nodes[read->target].builder;
    uint64_t factor;
    LFS_TRY(lfs_column_stored_rows(&factor, read, err));
    builder->length /= factor;
    builder->valid.len /= factor;
    for (size_t i = 0; factor > 1 && i < builder->valid.len; i++)
        builder->valid.ptr[i] = builder->valid.ptr[i * factor];
    return 0;
}

static int read_rows(lfs_column_read *read, uint64_t first, uint64_t count, lfs_error *err)
{
    const lfs_field *leaf = read->nodes[read->depth - 1].field;
    LFS_TRY(check_types(leaf, err));
    if (leaf->type == LFS_TYPE_STRUCT && !leaf->child_count && read->part->file->format != LFS_FORMAT_2_0)
        return add_empty_structs(read, count, err);
    if (read->part->file->format == LFS_FORMAT_0_1)
        return lfs_read_column_0_1(read, first, count, err);
    if (read->part->file->format == LFS_FORMAT_2_0)
        return lfs_read_column_2_0(read, first, count, err);
    LFS_TRY(lfs_read_column_2_1(read, first, count, err));
    return read->validity_only ? thin_validity(read, err) : 0;
}

/* Damaged levels can leave a struct or fixed list with the wrong number of items. */
static int check_lengths(const lfs_column_read *read, uint64_t rows, lfs_error *err)
{
    size_t first = read->validity_only ? read->target : 0, end = read->validity_only ? first + 1 : read->depth;
    for (size_t node = first; node < end; node++) {
        const lfs_builder *builder = &read->nodes[node].builder;
        if (builder->length != rows)
            return lfs_fail(err, EIO, "%s has %zu values instead of %" PRIu64, builder->field->path, builder->length,
                            rows);
        bool is_list = builder->keeps == LFS_KEEP_LISTS && node + 1 < end;
        rows = is_list ? read->nodes[node + 1].builder.length : rows * LFS_MAX(builder->field->dimension, 1);
    }
    return 0;
}

static int read_column(size_t index, void *context, lfs_error *err)
{
    field_read *all = context;
    lfs_column_read *read = &all->reads[index];
    if (read_rows(read, all->request->first_row, all->request->row_count, err) < 0 ||
        (!read->row_place && check_lengths(read, all->request->row_count, err) < 0))
        return lfs_error_wrap(err, "data file %s, column %s", read->part->file->key,
                              read->nodes[read->depth - 1].field->path);
    return 0;
}

static int read_columns(field_read *all, lfs_error *err)
{
    size_t count = all->plan.columns.count;
    size_t threads = 1;
    if (count > LFS_MAX_READ_COLUMNS)
        return lfs_fail(err, EIO, "%s has %zu columns, over the limit of %d", all->request->field->path, count,
                        LFS_MAX_READ_COLUMNS);
    all->reads = lfs_alloc(count, sizeof *all->reads);
    for (size_t i = 0; i < count; i++) {
        prepare_column(all, i);
        if (!all->reads[i].part->file)
            return lfs_fail(err, EINVAL, "the file that holds %s is not open", all->plan.columns.items[i].field->path);
        threads = LFS_MAX(threads, lfs_store_threads(all->reads[i].part->file->store, LFS_WAITING));
    }
    if (threads > 1 && count > 1)
        return lfs_parallel(count, threads, read_column, all, err);
    for (size_t i = 0; i < count; i++)
        LFS_TRY(read_column(i, all, err));
    return 0;
}

/* Columns that were written apart may disagree about a struct. As in Lance, it is present if any of them says so. */
static int merge_node(lfs_array *array, const lfs_builder *builder, uint64_t items, lfs_arena *arena, lfs_error *err)
{
    if (!array->field) {
        lfs_builder_finish(array, builder, items, arena);
        return 0;
    }
    if (array->length != builder->length ||
        (array->offsets && (array->offsets[array->length] != items ||
                            !lfs_span_equal(lfs_span_of(array->offsets, array->length * sizeof *array->offsets),
                                            lfs_buf_span(&builder->starts)))))
        return lfs_fail(err, EIO, "the columns below %s disagree about its items", array->field->path);
    if (!builder->valid.len)
        array->valid = NULL;
    for (size_t i = 0; array->valid && i < array->length; i++)
        array->valid[i] |= builder->valid.ptr[i];
    if (array->valid && !memchr(array->valid, 0, array->length))
        array->valid = NULL;
    return 0;
}

/* Columns come in the order of the schema, so the search goes on from the previous answer, `*index`. */
static lfs_array *child_for(const lfs_array *parent, const lfs_field *field, size_t *index)
{
    size_t count = parent->field->child_count;
    for (*index %= count; parent->field->children[*index] != field;)
        *index = (*index + 1) % count;
    return &parent->children[*index];
}

/* `root` stands for the target. */
static int merge_column(lfs_array *root, const lfs_column_read *read, size_t *children, lfs_arena *arena,
                        lfs_error *err)
{
    size_t end = read->validity_only ? read->target + 1 : read->depth;
    lfs_array *array = root;
    for (size_t node = read->target; node < end; node++) {
        if (node > read->target)
            array = child_for(array, read->nodes[node].field, &children[node]);
        uint64_t items = node + 1 < end ? read->nodes[node + 1].builder.length : 0;
        if (merge_node(array, &read->nodes[node].builder, items, arena, err) < 0)
            return lfs_error_wrap(err, "data file %s", read->part->file->key);
    }
    return 0;
}

static int alloc_output(void *out, field_read *all, uint64_t count, size_t size, lfs_arena *arena, lfs_error *err)
{
    LFS_TRY(lfs_budget_spend(&all->budget, &all->budget.output, count, size, err));
    *(void **)out = lfs_arena_alloc(arena, count, size);
    return 0;
}

static int make_nulls(lfs_array *out, field_read *all, const lfs_field *field, uint64_t length, lfs_arena *arena,
                      lfs_error *err)
{
    lfs_keep keeps = lfs_builder_keeps(field, all->request->mode);
    *out = (lfs_array){.field = field, .length = length};
    if (length)
        LFS_TRY(alloc_output(&out->valid, all, length, 1, arena, err));
    if (keeps == LFS_KEEP_FIXED || keeps == LFS_KEEP_BYTES)
        LFS_TRY(alloc_output(&out->data, all, length, field->width, arena, err));
    if (keeps == LFS_KEEP_BYTES || keeps == LFS_KEEP_LISTS)
        LFS_TRY(alloc_output(&out->offsets, all, length + 1, sizeof *out->offsets, arena, err));
    if (keeps == LFS_KEEP_EXTENTS)
        LFS_TRY(alloc_output(&out->extents, all, length, sizeof *out->extents, arena, err));
    if (field->child_count)
        out->children = lfs_arena_alloc(arena, field->child_count, sizeof *out->children);
    return 0;
}

/* Each item of a fixed list of structs has levels of its own, and damaged ones can disagree about the list. */
static int check_null_lists_are_empty(const lfs_array *lists, lfs_error *err)
{
    const lfs_array *items = lists->children;
    for (size_t item = 0; lists->valid && items->field && item < items->length; item++)
        if (!lists->valid[item / lists->field->dimension] && lfs_array_is_valid(items, item))
            return lfs_fail(err, EIO, "a null value of %s has items", lists->field->path);
    return 0;
}

/* Makes what is wanted and not stored null, and drops what is not wanted. */
static int complete(lfs_array *array, field_read *all, const lfs_field *field, uint64_t length, lfs_arena *arena,
                    lfs_error *err)
{
    if (!lfs_request_wants(all->request, field)) {
        *array = (lfs_array){0};
        return 0;
    }
    if (!array->field)
        LFS_TRY(make_nulls(array, all, field, length, arena, err));
    if (all->request->mode == LFS_READ_VALIDITY)
        return 0;
    uint64_t items = array->offsets ? array->offsets[length] : length * LFS_MAX(field->dimension, 1);
    for (size_t i = 0; i < field->child_count; i++)
        LFS_TRY(complete(&array->children[i], all, field->children[i], items, arena, err));
    bool is_fixed_list_of_structs = field->type == LFS_TYPE_FIXED_LIST && field->children[0]->id >= 0;
    return is_fixed_list_of_structs ? check_null_lists_are_empty(array, err) : 0;
}

/* The field may be a member of the packed struct that was read. */
static lfs_array descend(const lfs_array *root, const lfs_field *field)
{
    if (!root->field || root->field == field)
        return *root;
    lfs_array parent = descend(root, field->parent);
    lfs_array member = *child_for(&parent, field, &(size_t){0});
    return member.field ? member : (lfs_array){.field = field, .length = parent.length, .valid = parent.valid};
}

int lfs_read_field(lfs_array *out, const lfs_read_request *request, lfs_arena *arena, lfs_error *err)
{
    if (lfs_field_list_ancestor(request->field))
        return lfs_fail(err, EINVAL, "%s is inside a list", request->field->path);
    LFS_AUTO(field_read) all = {.request = request};
    lfs_array root = {0};
    size_t children[LFS_MAX_FIELD_DEPTH] = {0};
    lfs_budget_init(&all.budget, request->row_count);
    LFS_TRY(lfs_budget_spend(&all.budget, &all.budget.work, request->row_count, 1, err));
    lfs_read_plan_make(&all.plan, request);
    LFS_TRY(read_columns(&all, err));
    if (request->row_place)
        return 0;
    for (size_t i = 0; i < all.plan.columns.count; i++)
        LFS_TRY(merge_column(&root, &all.reads[i], children, arena, err));
    root = descend(&root, request->field);
    LFS_TRY(complete(&root, &all, request->field, request->row_count, arena, err));
    *out = root;
    return 0;
}
