#include "engine/tree/namer.h"

#include "engine/base/text.h"
#include "engine/table/scan/cell.h"
#include "engine/tree/extension.h"
#include "engine/tree/filename.h"
#include "engine/tree/generated.h"
#include "engine/tree/tree.h"
#include "engine/value/value_text.h"

void lfs_namer_clear(lfs_namer *namer)
{
    lfs_unref(namer->row_ids);
    lfs_arena_clear(&namer->arena);
    lfs_buf_clear(&namer->name);
    for (size_t i = 0; i < LFS_MAX_RULE_FIELDS; i++)
        lfs_buf_clear(&namer->texts[i]);
}

static size_t input_count(const lfs_rule *rule)
{
    return rule->field_count + (rule->fallback != NULL);
}

size_t lfs_namer_inputs(lfs_scan_field *out, const lfs_layout *layout)
{
    const lfs_rule *rule = &layout->rule;
    for (size_t i = 0; i < input_count(rule); i++)
        out[i] = (lfs_scan_field){.field = i < rule->field_count ? rule->fields[i] : rule->fallback};
    return input_count(rule);
}

static int need_extension(lfs_namer *namer, lfs_error *err)
{
    return namer->extension ? 0 : lfs_layout_extension(&namer->extension, namer->layout, err);
}

int lfs_namer_add_row_id(lfs_buf *out, lfs_namer *namer, uint64_t row, lfs_error *err)
{
    const lfs_snapshot *snapshot = namer->layout->tree->snapshot;
    if (!namer->row_ids || row - namer->fragment->first_row >= namer->fragment->rows) {
        lfs_unref(LFS_MOVE(namer->row_ids));
        namer->fragment = lfs_snapshot_fragment_of(snapshot, row);
        LFS_TRY(lfs_fragment_row_ids(&namer->row_ids, snapshot, namer->fragment, err));
    }
    lfs_buf_add_decimal(out, lfs_row_ids_at(namer->row_ids, row - namer->fragment->first_row));
    return 0;
}

/* Leaves the name empty if a part is missing. */
static int name_by_rule(lfs_span *out, lfs_namer *namer, const lfs_value *values, uint64_t row, lfs_error *err)
{
    const lfs_rule *rule = &namer->layout->rule;
    lfs_span texts[LFS_MAX_RULE_FIELDS];
    for (size_t i = 0; i < rule->part_count; i++) {
        const lfs_field *field = rule->parts[i];
        assert(!field || values->array);
        if (field ? lfs_value_is_null(*values) : row == LFS_NO_ROW)
            return 0;
        if (field && field->type == LFS_TYPE_STRING) {
            texts[i] = lfs_array_value(values->array, values->slot);
        } else {
            lfs_buf *text = &namer->texts[i];
            text->len = 0;
            LFS_TRY(field ? lfs_value_to_text(text, *values, err) : lfs_namer_add_row_id(text, namer, row, err));
            texts[i] = lfs_buf_span(text);
        }
        values += field != NULL;
    }
    if (rule->kind == LFS_RULE_KEY)
        LFS_TRY(need_extension(namer, err));
    if (rule->part_count)
        *out = lfs_rule_apply(rule, texts, namer->extension, &namer->name);
    return 0;
}

static int replace_other_media(lfs_span *name, lfs_namer *namer, lfs_error *err)
{
    if (!namer->knows_other_media)
        LFS_TRY(lfs_layout_borrows_other_media(&namer->borrows_other_media, namer->layout, err));
    namer->knows_other_media = true;
    if (!namer->borrows_other_media)
        return 0;
    LFS_TRY(need_extension(namer, err));
    lfs_span extension = lfs_name_extension(*name);
    if (!lfs_is_other_media(extension, namer->extension))
        return 0;
    lfs_buf *replaced = &namer->texts[0];
    replaced->len = 0;
    lfs_buf_add(replaced, name->ptr, name->len - extension.len);
    lfs_buf_add_str(replaced, namer->extension);
    *name = lfs_rule_apply(&namer->layout->rule, &(lfs_span){.ptr = replaced->ptr, .len = replaced->len}, NULL,
                           &namer->name);
    return 0;
}

int lfs_namer_name_values(lfs_span *out, lfs_namer *namer, const lfs_value *values, uint64_t row, lfs_error *err)
{
    const lfs_rule *rule = &namer->layout->rule;
    bool is_borrowed = rule->borrowed && !rule->fallback;
    *out = (lfs_span){0};
    LFS_TRY(name_by_rule(out, namer, values, row, err));
    if (!out->len && rule->fallback) {
        is_borrowed = rule->borrowed != NULL;
        LFS_TRY(name_by_rule(out, namer, values + rule->field_count, row, err));
    }
    namer->ends_in_extension = !out->len || rule->kind == LFS_RULE_KEY;
    if (out->len)
        return is_borrowed ? replace_other_media(out, namer, err) : 0;
    if (row == LFS_NO_ROW)
        return 0;
    LFS_TRY(need_extension(namer, err));
    namer->name.len = 0;
    LFS_TRY(lfs_namer_add_row_id(&namer->name, namer, row, err));
    lfs_buf_add_str(&namer->name, namer->extension);
    *out = lfs_buf_span(&namer->name);
    return 0;
}

int lfs_namer_name(lfs_span *out, lfs_namer *namer, const lfs_batch *batch, size_t index, lfs_error *err)
{
    /* Most rows are named by a path as it stands, and an index takes them by the million. */
    const lfs_rule *rule = &namer->layout->rule;
    if (rule->kind == LFS_RULE_PATH && !rule->extension && !rule->borrowed &&
        lfs_array_is_valid(batch->arrays, batch->slots[index])) {
        *out = lfs_array_value(batch->arrays, batch->slots[index]);
        namer->ends_in_extension = false;
        if (lfs_name_is_presentable(*out))
            return 0;
    }
    lfs_value values[LFS_MAX_NAME_INPUTS] = {0};
    size_t count = input_count(rule);
    for (size_t i = 0; i < count; i++)
        values[i] = lfs_batch_value(batch, i, index);
    return lfs_namer_name_values(out, namer, values, lfs_batch_row(batch, index), err);
}

/* The cell read keeps no strings, and would decode a row's neighbours again for each of them. */
static int read_string(lfs_value *out, const lfs_tree *tree, const lfs_field *field, uint64_t row, lfs_arena *arena,
                       lfs_error *err)
{
    lfs_column texts = {
        .tree = tree, .form = LFS_FORM_TEXT, .leaf = field, .cell = field, .fields = &field, .field_count = 1};
    LFS_AUTOUNREF lfs_blob *text = NULL;
    int result = lfs_generated_open(&text, &texts, row, err);
    if (result == -ENOENT) {
        *out = lfs_value_null(field, arena);
        return 0;
    }
    LFS_TRY(result);
    *out = lfs_value_of_bytes(field, lfs_arena_copy(arena, lfs_span_of(text->memory, text->size)), arena);
    return 0;
}

int lfs_name_input_read(lfs_value *out, const lfs_layout *layout, const lfs_field *field, uint64_t row,
                        lfs_arena *arena, lfs_error *err)
{
    if (row == LFS_NO_ROW) {
        *out = lfs_value_null(field, arena);
        return 0;
    }
    if (field->type == LFS_TYPE_STRING)
        return read_string(out, layout->tree, field, row, arena, err);
    LFS_AUTO(lfs_cell) cell = {0};
    LFS_TRY(lfs_cell_read(&cell, layout->tree->snapshot, field, row, LFS_READ_VALUES, err));
    *out = lfs_value_copy(lfs_cell_value(&cell), field, arena);
    return 0;
}

/* The last change that holds the field, itself or as a member; or no value. */
static lfs_value find_change(const lfs_field *field, const lfs_value *changed, size_t count)
{
    for (size_t i = count; i > 0; i--) {
        const lfs_field *whole = lfs_value_field(changed[i - 1]);
        if (whole->id == field->id)
            return changed[i - 1];
        if (lfs_field_within(field, whole))
            return lfs_value_member(changed[i - 1], field);
    }
    return (lfs_value){0};
}

int lfs_namer_name_row(lfs_span *out, lfs_namer *namer, uint64_t row, const lfs_value *changed, size_t count,
                       lfs_error *err)
{
    lfs_scan_field inputs[LFS_MAX_NAME_INPUTS];
    lfs_value values[LFS_MAX_NAME_INPUTS] = {0};
    size_t needed = lfs_namer_inputs(inputs, namer->layout);
    lfs_arena_clear(&namer->arena);
    for (size_t i = 0; i < needed; i++) {
        values[i] = find_change(inputs[i].field, changed, count);
        if (!values[i].array)
            LFS_TRY(lfs_name_input_read(&values[i], namer->layout, inputs[i].field, row, &namer->arena, err));
    }
    return lfs_namer_name_values(out, namer, values, row, err);
}

lfs_span lfs_namer_stem(const lfs_namer *namer, lfs_span name)
{
    if (!namer->layout->column)
        return name;
    lfs_span extension = lfs_name_extension(name);
    if (namer->ends_in_extension && !lfs_name_find_extension(name, namer->extension).len)
        return name;
    return lfs_span_of(name.ptr, name.len - extension.len);
}
