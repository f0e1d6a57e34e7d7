#include "engine/stage/rows/row_ref.h"

#include "engine/base/text.h"
#include "engine/table/row_ids.h"
#include "engine/table/scan/cell.h"
#include "engine/tree/naming.h"

void lfs_row_ref_clear(lfs_row_ref *ref)
{
    lfs_free(LFS_MOVE(ref->name));
}

int lfs_row_ref_take(lfs_row_ref *out, lfs_place_index *index, uint64_t row, lfs_error *err)
{
    lfs_row_ref ref = {.fate = LFS_ROW_FOUND, .row = row, .column_id = -1, .size = LFS_NO_SIZE};
    LFS_TRY(lfs_place_of_row(&ref.place, index, row, err));
    *out = ref;
    return 0;
}

uint64_t lfs_rule_hash(const lfs_rule *rule)
{
    uint64_t hash = lfs_hash(lfs_span_str(rule->extension ?: ""), rule->kind);
    for (size_t i = 0; i < rule->part_count; i++) {
        hash = lfs_hash(rule->literals[i], hash);
        hash = lfs_hash_u64(rule->parts[i] ? (uint64_t)rule->parts[i]->id : UINT64_MAX, hash);
    }
    if (rule->part_count)
        hash = lfs_hash(rule->literals[rule->part_count], hash);
    return hash | 1;
}

/* Appends the name that the row's values give it without the help of its id; nothing if there is none. */
static int name_from_values(lfs_buf *out, const lfs_layout *layout, uint64_t row, lfs_error *err)
{
    const lfs_rule *rule = &layout->rule;
    lfs_cell cells[LFS_MAX_RULE_FIELDS];
    lfs_value values[LFS_MAX_RULE_FIELDS];
    size_t count = 0;
    int result = 0;
    for (; count < rule->field_count && result == 0; count++) {
        cells[count] = (lfs_cell){0};
        result = lfs_cell_read(&cells[count], layout->tree->snapshot, rule->fields[count], row, LFS_READ_VALUES, err);
        values[count] = lfs_cell_value(&cells[count]);
    }
    if (result == 0 && count)
        result = lfs_layout_name_with(out, layout, LFS_NO_ROW, values, count, err);
    while (count)
        lfs_cell_clear(&cells[--count]);
    return result;
}

int lfs_row_is_named_by_values(bool *out, const lfs_layout *layout, uint64_t row, const char *shown, lfs_error *err)
{
    LFS_AUTO(lfs_buf) name = {0};
    LFS_TRY(name_from_values(&name, layout, row, err));
    *out = strcmp(lfs_buf_str(&name), shown) == 0;
    return 0;
}

static int add_shown_name(lfs_buf *out, const lfs_layout *layout, uint64_t row, lfs_error *err)
{
    bool has_file = false;
    if (layout->column)
        LFS_TRY(lfs_column_has_file(&has_file, layout->column, row, err));
    if (has_file)
        return lfs_layout_path_of(out, layout, row, err);
    return lfs_layout_name_with(out, layout, row, NULL, 0, err);
}

int lfs_row_ref_note_name(lfs_row_ref *ref, const lfs_layout *layout, const char *shown, lfs_error *err)
{
    LFS_AUTO(lfs_buf) name = {0};
    uint64_t namesakes[2] = {LFS_NO_ROW, LFS_NO_ROW};
    LFS_TRY(name_from_values(&name, layout, ref->row, err));
    if (name.len)
        LFS_TRY(lfs_layout_rows_named(namesakes, layout, lfs_buf_str(&name), err));
    bool is_its_own = namesakes[0] == ref->row && namesakes[1] == LFS_NO_ROW;
    if (!is_its_own) {
        name.len = 0;
        if (shown)
            lfs_buf_add_str(&name, shown);
        else
            LFS_TRY(add_shown_name(&name, layout, ref->row, err));
    }
    int32_t column_id = layout->column ? layout->column->leaf->id : -1;
    if (column_id != ref->column_id) {
        ref->size = LFS_NO_SIZE;
        ref->content_hash = 0;
    }
    lfs_free(ref->name);
    ref->name = lfs_strdup(lfs_buf_str(&name));
    ref->column_id = column_id;
    ref->rule = is_its_own ? lfs_rule_hash(&layout->rule) : 0;
    return 0;
}

void lfs_row_ref_note_file(lfs_row_ref *ref, const lfs_baseline *file)
{
    assert(file->column_id == ref->column_id);
    ref->size = file->kind == LFS_ENTRY_FILE ? file->size : LFS_NO_SIZE;
    ref->content_hash = file->content_hash;
}

const lfs_layout *lfs_row_ref_layout(const lfs_row_ref *ref, const lfs_tree *tree)
{
    return ref->column_id < 0 ? &tree->bare_rows : lfs_tree_layout_of(tree, ref->column_id);
}

int lfs_row_ref_namesake(uint64_t *out, const lfs_row_ref *ref, const lfs_tree *tree, lfs_error *err)
{
    const lfs_layout *layout = lfs_row_ref_layout(ref, tree);
    uint64_t rows[2] = {LFS_NO_ROW, LFS_NO_ROW};
    if (layout && ref->rule == lfs_rule_hash(&layout->rule))
        LFS_TRY(lfs_layout_rows_named(rows, layout, ref->name, err));
    *out = rows[1] == LFS_NO_ROW ? rows[0] : LFS_NO_ROW;
    return 0;
}

/* With both versions at hand, the rows that history leaves unsure can still be compared. One that has been found
 * already is not given to another. */
static int compare_unsure(lfs_row_ref *refs, const uint64_t *rows, size_t count, lfs_place_index *before,
                          lfs_place_index *after, lfs_error *err)
{
    LFS_AUTOVEC(lfs_row_match) matches = {0};
    LFS_AUTOVEC(lfs_row_ref *) unsure = {0};
    LFS_AUTO(lfs_map) found = {0};
    for (size_t i = 0; i < count; i++) {
        if (refs[i].fate != LFS_ROW_UNSURE)
            continue;
        LFS_PUSH(&matches, (lfs_row_match){.from = rows[i]});
        LFS_PUSH(&unsure, &refs[i]);
    }
    for (size_t i = 0; matches.count && i < count; i++)
        lfs_map_put(&found, lfs_span_of(&refs[i].row, sizeof refs[i].row), &refs[i]);
    LFS_TRY(lfs_match_rewritten_rows(matches.items, matches.count, before, after, err));
    LFS_EACH (match, &matches)
        if (match->fate == LFS_ROW_FOUND && lfs_map_get(&found, lfs_span_of(&match->to, sizeof match->to)))
            match->fate = LFS_ROW_UNSURE;
    for (size_t i = 0; i < matches.count; i++) {
        unsure.items[i]->fate = matches.items[i].fate;
        if (matches.items[i].fate == LFS_ROW_FOUND)
            unsure.items[i]->row = matches.items[i].to;
    }
    return 0;
}

/* Ids mean the same in all versions of one branch. */
static int find_unchanged(uint64_t *out, const lfs_row_ref *ref, const lfs_snapshot *from, lfs_place_index *after,
                          lfs_error *err)
{
    const lfs_snapshot *to = after->snapshot;
    LFS_TRY(lfs_row_stored_alike(out, after, from, ref->row, err));
    bool goes_by_id = from->stable_row_ids && to->stable_row_ids && lfs_same_text(from->branch, to->branch);
    if (*out == LFS_NO_ROW && goes_by_id)
        LFS_TRY(lfs_snapshot_find_row(out, to, ref->place.stable_id, err));
    return *out != LFS_NO_ROW || goes_by_id;
}

int lfs_rows_follow(uint64_t *rows, lfs_row_fate *fates, size_t count, const lfs_layout *from, const lfs_tree *to,
                    lfs_error *err)
{
    const lfs_snapshot *snapshot = from->tree->snapshot;
    LFS_AUTO(lfs_place_index) before = {.snapshot = snapshot};
    LFS_AUTO(lfs_place_index) after = {.snapshot = to->snapshot};
    LFS_AUTO(lfs_strings) names = {0};
    LFS_AUTOFREE lfs_row_ref *refs = lfs_alloc(count, sizeof *refs);
    for (size_t i = 0; i < count; i++) {
        lfs_row_ref *ref = &refs[i];
        uint64_t row;
        LFS_TRY(lfs_row_ref_take(ref, &before, rows[i], err));
        if (!LFS_TRY_NEXT(find_unchanged(&row, ref, snapshot, &after, err))) {
            LFS_TRY(lfs_row_ref_note_name(ref, from, NULL, err));
            LFS_PUSH(&names, ref->name);
        } else if (row != LFS_NO_ROW) {
            LFS_TRY(lfs_row_ref_take(ref, &after, row, err));
        } else {
            *ref = (lfs_row_ref){.fate = LFS_ROW_GONE, .row = LFS_NO_ROW, .place.stable_id = LFS_NO_ROW};
        }
        /* Another branch's version is none of this one's history. */
        if (!lfs_same_text(snapshot->branch, to->snapshot->branch))
            ref->place.version = UINT64_MAX;
    }
    LFS_TRY(lfs_row_refs_locate(refs, count, to, &after, err));
    LFS_TRY(compare_unsure(refs, rows, count, &before, &after, err));
    for (size_t i = 0; i < count; i++) {
        rows[i] = refs[i].row;
        fates[i] = refs[i].fate;
    }
    return 0;
}
