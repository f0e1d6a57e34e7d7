#include "engine/tree/naming.h"

#include "engine/base/text.h"
#include "engine/tree/extension.h"
#include "engine/tree/filename.h"
#include "engine/tree/namer.h"
#include "engine/tree/names.h"
#include "engine/value/value_text.h"

int lfs_layout_name_with(lfs_buf *out, const lfs_layout *layout, uint64_t row, const lfs_value *changed, size_t count,
                         lfs_error *err)
{
    LFS_AUTO(lfs_namer) namer = {.layout = layout->stems ? layout->stems : layout};
    lfs_span name;
    LFS_TRY(lfs_namer_name_row(&name, &namer, row, changed, count, err));
    lfs_buf_add_span(out, name);
    return 0;
}

static int extension_for(const char **out, const lfs_layout *layout, const lfs_content *content, lfs_error *err)
{
    *out = "";
    if (layout->rule.kind != LFS_RULE_KEY || !layout->column || lfs_column_is_list(layout->column))
        return 0;
    lfs_extension extension;
    LFS_TRY(lfs_column_extension(&extension, layout, err));
    *out = extension.text;
    if (!extension.is_open || !content)
        return 0;
    uint8_t start[LFS_SNIFF_BYTES];
    lfs_range range = {.length = LFS_MIN(content->size, sizeof start), .out = start};
    LFS_TRY(lfs_content_read(content, range, err));
    *out = lfs_sniff_extension(lfs_span_of(start, range.length));
    return 0;
}

/* Takes `text` for one of the values if the row's name is still `name` with it. Returns 1 if so. */
static int try_text(lfs_name_values *values, size_t index, lfs_span text, const lfs_layout *layout, uint64_t row,
                    const char *name, lfs_arena *arena, lfs_error *err)
{
    LFS_AUTO(lfs_buf) shown = {0};
    lfs_name_values tried = *values;
    tried.items[index] = lfs_value_of_bytes(layout->rule.fields[index], lfs_arena_copy(arena, text), arena);
    LFS_TRY(lfs_layout_name_with(&shown, layout, row, tried.items, tried.count, err));
    if (!lfs_span_is(lfs_buf_span(&shown), name))
        return 0;
    *values = tried;
    return 1;
}

/* Tries the texts that are most like the stored one first. */
static int keep_hidden_parts(lfs_name_values *values, size_t index, const lfs_layout *layout, uint64_t row,
                             const char *name, lfs_arena *arena, lfs_error *err)
{
    lfs_value old;
    LFS_TRY(lfs_name_input_read(&old, layout, layout->rule.fields[index], row, arena, err));
    if (lfs_value_is_null(old) || !lfs_value_bytes(old).len)
        return 0;
    lfs_span stored = lfs_value_bytes(old), text = lfs_value_bytes(values->items[index]);
    LFS_AUTO(lfs_buf) old_extension = {0}, with_both = {0}, with_prefix = {0};
    lfs_buf_add(&old_extension, text.ptr, text.len - lfs_name_extension(text).len);
    lfs_buf_add_span(&old_extension, lfs_name_extension(stored));
    lfs_name_restore_hidden(&with_both, lfs_buf_span(&old_extension), stored);
    lfs_name_restore_hidden(&with_prefix, text, stored);
    lfs_span candidates[] = {stored, lfs_buf_span(&with_both), lfs_buf_span(&with_prefix)};
    int result = 0;
    for (size_t i = 0; i < LFS_COUNT(candidates) && result == 0; i++)
        result = try_text(values, index, candidates[i], layout, row, name, arena, err);
    return LFS_MIN(result, 0);
}

static int check_row_id_stays(const lfs_name_values *values, const lfs_layout *layout, uint64_t row, const char *name,
                              lfs_error *err)
{
    LFS_AUTO(lfs_buf) shown = {0};
    LFS_TRY(lfs_layout_name_with(&shown, layout, row, values->items, values->count, err));
    const char *kept = lfs_buf_str(&shown);
    /* A column with no value yet has no extension either. */
    if (strcmp(kept, name) == 0 || lfs_span_is(lfs_span_of(name, lfs_name_stem_length(name)), kept))
        return 0;
    if (layout->rule.kind == LFS_RULE_ROW_ID)
        return lfs_fail(err, EINVAL,
                        "the files of this table are named by row id, and cannot be renamed; move it back to %s", kept);
    return lfs_fail(err, EINVAL, "the row id in its name cannot change; rename it to %s", kept);
}

int lfs_layout_match(lfs_name_values *out, const lfs_layout *layout, uint64_t row, const char *name,
                     const lfs_content *content, lfs_arena *arena, lfs_error *err)
{
    const lfs_rule *rule = &layout->rule;
    lfs_name_values values = {.is_approximate = rule->has_row_id && row == LFS_NO_ROW};
    lfs_span texts[LFS_MAX_RULE_FIELDS];
    const char *extension;
    LFS_TRY(extension_for(&extension, layout, content, err));
    if (rule->part_count)
        LFS_TRY(lfs_rule_match(texts, rule, name, extension, arena, err));
    for (size_t i = 0; i < rule->part_count; i++)
        if (rule->parts[i])
            LFS_TRY(lfs_value_from_text(&values.items[values.count++], rule->parts[i], texts[i], arena, err));
    for (size_t i = 0; i < values.count && row != LFS_NO_ROW; i++)
        if (rule->fields[i]->type == LFS_TYPE_STRING)
            LFS_TRY(keep_hidden_parts(&values, i, layout, row, name, arena, err));
    if (rule->has_row_id && row != LFS_NO_ROW)
        LFS_TRY(check_row_id_stays(&values, layout, row, name, err));
    *out = values;
    return 0;
}

size_t lfs_name_stem_length(const char *name)
{
    return strlen(name) - lfs_name_extension(lfs_span_str(name)).len;
}

/* Returns 1 if the row's file in `other`, if it has one, keeps its name under these values. */
static int keeps_name(const lfs_layout *other, uint64_t row, const lfs_name_values *values, lfs_error *err)
{
    LFS_AUTO(lfs_buf) before = {0}, after = {0};
    bool has_file;
    LFS_TRY(lfs_column_has_file(&has_file, other->column, row, err));
    if (!has_file)
        return 1;
    LFS_TRY(lfs_layout_name_with(&before, other, row, NULL, 0, err));
    LFS_TRY(lfs_layout_name_with(&after, other, row, values->items, values->count, err));
    return lfs_span_equal(lfs_buf_span(&before), lfs_buf_span(&after));
}

/* Returns 1 if a stored value would change by more than its extension. */
static int overwrites_a_name(const lfs_layout *layout, uint64_t row, const lfs_name_values *values, lfs_arena *arena,
                             lfs_error *err)
{
    for (size_t i = 0; i < values->count; i++) {
        lfs_value old;
        LFS_TRY(lfs_name_input_read(&old, layout, layout->rule.fields[i], row, arena, err));
        if (lfs_value_is_null(old) || !lfs_value_bytes(old).len || lfs_value_equal(old, values->items[i]))
            continue;
        if (lfs_value_field(old)->type != LFS_TYPE_STRING)
            return 1;
        lfs_span before = lfs_value_bytes(old), after = lfs_value_bytes(values->items[i]);
        before.len -= lfs_name_extension(before).len;
        after.len -= lfs_name_extension(after).len;
        if (!lfs_span_equal(before, after))
            return 1;
    }
    return 0;
}

/* Returns 1 if the row can get a file of this name with no harm to what it has. */
static int can_fill(const lfs_layout *layout, uint64_t row, const char *name, const lfs_content *content,
                    lfs_error *err)
{
    LFS_AUTO(lfs_arena) arena = {0};
    lfs_name_values values;
    bool has_file;
    LFS_TRY(lfs_column_has_file(&has_file, layout->column, row, err));
    if (has_file)
        return 0;
    int result = lfs_layout_match(&values, layout, row, name, content, &arena, err);
    if (result < 0)
        return result == -EINVAL ? 0 : result;
    if (LFS_TRY_NEXT(overwrites_a_name(layout, row, &values, &arena, err)))
        return 0;
    const lfs_tree *tree = layout->tree;
    for (size_t i = 0; i < tree->file_layout_count; i++)
        if (!LFS_TRY_NEXT(keeps_name(&tree->file_layouts[i], row, &values, err)))
            return 0;
    return 1;
}

int lfs_layout_find_row_to_fill(uint64_t *out, const lfs_layout *layout, const char *name, const lfs_content *content,
                                lfs_error *err)
{
    const lfs_tree *tree = layout->tree;
    lfs_span stem = lfs_span_of(name, lfs_name_stem_length(name));
    LFS_TRY(lfs_layout_find_fileless_row(out, layout, name, err));
    for (size_t i = 0; i < tree->file_layout_count && *out == LFS_NO_ROW; i++) {
        uint64_t row = LFS_NO_ROW;
        if (&tree->file_layouts[i] != layout)
            LFS_TRY(lfs_layout_find_file_by_stem(&row, &tree->file_layouts[i], stem, err));
        if (row != LFS_NO_ROW && LFS_TRY_NEXT(can_fill(layout, row, name, content, err)))
            *out = row;
    }
    return 0;
}
