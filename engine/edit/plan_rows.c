/* Gives each file its row. */
#include "engine/base/text.h"
#include "engine/edit/planner.h"
#include "engine/tree/naming.h"

static lfs_planned_edit *edit_at(const lfs_planner *work, const lfs_layout *layout, const char *path)
{
    return lfs_map_get(&lfs_planned_column_of(work, layout)->by_path, lfs_span_str(path));
}

static bool is_renamed_row(const lfs_planner *work, uint64_t row)
{
    return lfs_map_get(&work->renamed_rows, lfs_span_of(&row, sizeof row)) != NULL;
}

/* Two edits meet where a file is put beside the columns. A file wins over a removal or a directory. */
static int enter(lfs_map *edits, lfs_span key, lfs_planned_edit *planned, lfs_error *err)
{
    lfs_planned_edit *other = lfs_map_get(edits, key);
    if (other && planned->edit->kind == LFS_EDIT_REMOVE) {
        planned->state = LFS_EDIT_SKIPPED;
        return 0;
    }
    if (other && other->edit->kind == LFS_EDIT_FILE)
        return lfs_fail(err, EINVAL, "%s would get the same name; remove or rename one of them", other->edit->label);
    if (other)
        other->state = LFS_EDIT_SKIPPED;
    lfs_map_put(edits, key, planned);
    return 0;
}

int lfs_plan_register(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    lfs_planned_column *column = lfs_planned_column_of(work, edit->layout);
    planned->existing = edit->existing;
    if (!edit->knows_row)
        LFS_TRY(lfs_layout_lookup(&planned->existing, edit->layout, edit->path, err));
    if (edit->kind != LFS_EDIT_REMOVE)
        LFS_TRY(enter(&column->by_path, lfs_span_str(edit->path), planned, err));
    if (planned->existing.row == LFS_NO_ROW)
        return 0;
    const uint64_t *row = edit->knows_row ? &edit->existing.row : &planned->existing.row;
    return enter(&column->by_row, lfs_span_of(row, sizeof *row), planned, err);
}

/* Whether a stored row will still have what it has now in the column. */
static bool stays(const lfs_planner *work, const lfs_layout *layout, uint64_t row, lfs_edit_kind as)
{
    const lfs_planned_edit *planned = lfs_planned_edit_of_row(work, layout, row);
    const lfs_row_change *change = lfs_changes_find(&work->plan->changes, row);
    if (change && change->removed)
        return false;
    return !planned || planned->edit->kind == LFS_EDIT_FILE || planned->edit->kind == as;
}

typedef struct {
    const lfs_planner *work;
    const lfs_layout *layout;
} emptiness_check;

static int find_survivor(LFS_UNUSED const char *path, const lfs_entry *entry, void *context, LFS_UNUSED lfs_error *err)
{
    const emptiness_check *check = context;
    return entry->row != LFS_NO_ROW && stays(check->work, check->layout, entry->row, LFS_EDIT_EMPTY_DIRECTORY);
}

static int check_is_no_file(const lfs_planner *work, const lfs_layout *layout, const char *path, lfs_error *err)
{
    const lfs_planned_edit *planned = edit_at(work, layout, path);
    lfs_entry entry;
    LFS_TRY(lfs_layout_lookup(&entry, layout, path, err));
    bool is_file = planned ? planned->edit->kind == LFS_EDIT_FILE
                           : entry.kind == LFS_ENTRY_FILE && stays(work, layout, entry.row, LFS_EDIT_FILE);
    return is_file ? lfs_fail(err, EINVAL, "%s/%s is a file, so nothing can go below it", layout->name, path) : 0;
}

static int check_parents(lfs_planner *work, const lfs_file_edit *edit, lfs_error *err)
{
    LFS_AUTOFREE char *parent = lfs_path_parent(edit->path);
    LFS_AUTOFREE char *key = lfs_path_join(edit->layout->name, parent);
    if (strcmp(key, lfs_buf_str(&work->checked_parent)) == 0)
        return 0;
    while (*parent) {
        LFS_TRY(check_is_no_file(work, edit->layout, parent, err));
        char *last_slash = strrchr(parent, '/');
        *(last_slash ?: parent) = '\0';
    }
    work->checked_parent.len = 0;
    lfs_buf_add_str(&work->checked_parent, key);
    return 0;
}

int lfs_plan_keep_row(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    if (planned->existing.kind == LFS_ENTRY_DIRECTORY) {
        emptiness_check check = {.work = work, .layout = edit->layout};
        bool has_survivor = LFS_TRY_NEXT(lfs_layout_walk(edit->layout, edit->path, find_survivor, &check, err));
        if (has_survivor && edit->kind == LFS_EDIT_FILE)
            return lfs_fail(err, EINVAL, "%s/%s is a directory that is not empty", edit->layout->name, edit->path);
        if (has_survivor) {
            planned->state = LFS_EDIT_SKIPPED;
            return 0;
        }
    }
    if (planned->existing.kind == LFS_ENTRY_NONE || planned->existing.row == LFS_NO_ROW)
        return check_parents(work, edit, err);
    planned->target = lfs_changes_row(&work->plan->changes, planned->existing.row, edit->label);
    return 0;
}

static int announce(lfs_planner *work, lfs_row_change *row, const lfs_layout *except, const lfs_value *values,
                    size_t count, lfs_error *err)
{
    const lfs_tree *tree = work->plan->tree;
    for (size_t i = 0; i < tree->file_layout_count; i++) {
        LFS_AUTO(lfs_buf) name = {0};
        if (&tree->file_layouts[i] != except)
            LFS_TRY(lfs_layout_name_with(&name, &tree->file_layouts[i], row->row, values, count, err));
        if (!name.len)
            continue;
        lfs_span key = lfs_arena_copy(&work->plan->changes.arena, lfs_buf_span(&name));
        lfs_map_put(&work->columns[i].new_names, key, row);
    }
    return 0;
}

int lfs_plan_announce_name(lfs_planner *work, const lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    LFS_AUTOVEC(lfs_value) values = {0};
    if (work->plan->tree->file_layout_count == 1)
        return 0;
    LFS_EACH (cell, &planned->target->cells)
        if (cell->value.array)
            LFS_PUSH(&values, cell->value);
    for (size_t i = 0; edit->row_group && i < edit->value_count; i++)
        LFS_PUSH(&values, edit->values[i]);
    return announce(work, planned->target, edit->layout, values.items, values.count, err);
}

int lfs_plan_announce_values(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_tree *tree = work->plan->tree;
    const lfs_file_edit *edit = planned->edit;
    bool renames = false;
    for (size_t i = 0; i < edit->value_count; i++)
        for (size_t c = 0; c < tree->file_layout_count; c++)
            renames |= lfs_rule_uses(&tree->file_layouts[c].rule, lfs_value_field(edit->values[i]));
    work->plan->moves_other_names |= renames;
    if (!renames || tree->file_layout_count == 1)
        return 0;
    lfs_row_change *row = lfs_changes_row(&work->plan->changes, edit->existing.row, edit->label);
    return announce(work, row, NULL, edit->values, edit->value_count, err);
}

/* Whether the row that had a name has lost its file there: to a removal, or to an empty directory. */
static bool is_left_behind(const lfs_planned_edit *origin)
{
    if (origin->state != LFS_EDIT_PENDING || origin->existing.row == LFS_NO_ROW)
        return false;
    return origin->edit->kind == LFS_EDIT_REMOVE ||
           (origin->edit->kind == LFS_EDIT_EMPTY_DIRECTORY && origin->existing.kind == LFS_ENTRY_FILE);
}

/* A row that only stood for an empty directory gives way to the row of a file that is moved to its name. */
static int drop_directory_row(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_tree *tree = work->plan->tree;
    bool is_needed =
        planned->edit->kind != LFS_EDIT_FILE || planned->existing.kind != LFS_ENTRY_DIRECTORY || planned->from;
    for (size_t i = 0; !is_needed && i < tree->file_layout_count; i++)
        LFS_TRY(lfs_column_has_file(&is_needed, tree->file_layouts[i].column, planned->target->row, err));
    if (!is_needed) {
        planned->target->removed = true;
        planned->target = NULL;
    }
    return 0;
}

void lfs_plan_take_row(lfs_planner *work, lfs_planned_edit *planned, lfs_planned_edit *left)
{
    left->state = LFS_EDIT_ROW_TAKEN;
    planned->from = left->edit->path;
    planned->target = lfs_changes_row(&work->plan->changes, left->existing.row, planned->edit->label);
    if (left->target) {
        /* The empty directory that had the row needs one of its own now. */
        planned->target->label = planned->edit->label;
        left->target = NULL;
        left->existing.kind = LFS_ENTRY_NONE;
    }
    lfs_map_put(&work->renamed_rows, lfs_span_of(&planned->target->row, sizeof(uint64_t)), planned->target);
    work->plan->moves_other_names |= work->plan->tree->file_layout_count > 1;
}

int lfs_plan_follow_rename(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    lfs_planned_edit *origin = edit->origin ? lfs_planned_edit_of_row(work, edit->layout, edit->origin_row) : NULL;
    if (!origin || !is_left_behind(origin))
        return 0;
    if (planned->target)
        LFS_TRY(drop_directory_row(work, planned, err));
    if (planned->target)
        return 0;
    lfs_plan_take_row(work, planned, origin);
    LFS_TRY(lfs_plan_set_name(work->plan, planned, err));
    return lfs_plan_announce_name(work, planned, err);
}

int lfs_plan_follow_own_rename(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    return planned->edit->origin_is_inherited ? 0 : lfs_plan_follow_rename(work, planned, err);
}

/* A renamed row may already have a file in the column, which moves with it unless it is being removed. */
static int has_room(bool *out, const lfs_planner *work, const lfs_row_change *row, const lfs_layout *layout,
                    lfs_error *err)
{
    bool has_file = false;
    if (row->row != LFS_NO_ROW)
        LFS_TRY(lfs_column_has_file(&has_file, layout->column, row->row, err));
    const lfs_planned_edit *planned = lfs_planned_edit_of_row(work, layout, row->row);
    if (has_file)
        *out = planned && planned->edit->kind == LFS_EDIT_REMOVE && planned->state == LFS_EDIT_PENDING;
    else
        *out = !planned || !planned->target;
    *out &= !row->removed;
    return 0;
}

/* The layouts in which a new row has been given a file are noted in its cells, which the bytes replace later. */
static bool has_new_file(const lfs_row_change *row, const lfs_layout *layout)
{
    return lfs_row_change_cell(row, layout->column->leaf) != NULL;
}

static void join(lfs_planned_edit *planned, lfs_row_change *row)
{
    planned->target = row;
    if (row->row == LFS_NO_ROW && planned->edit->content)
        lfs_row_change_set(
            row, (lfs_cell_change){.field = planned->edit->layout->column->leaf, .content = planned->edit->content});
}

/* Joins a row that this commit gives the name. */
static int join_by_new_name(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    lfs_map *new_names = &lfs_planned_column_of(work, edit->layout)->new_names;
    lfs_row_change *row = lfs_map_remove(new_names, lfs_span_str(edit->path));
    bool fits = row && !has_new_file(row, edit->layout);
    if (fits)
        LFS_TRY(has_room(&fits, work, row, edit->layout, err));
    if (!fits)
        return 0;
    join(planned, row);
    bool agrees = false;
    if (row->row == LFS_NO_ROW)
        LFS_TRY(lfs_plan_name_agrees(&agrees, edit, row, err));
    return agrees ? lfs_plan_set_name(work->plan, planned, err) : 0;
}

static int fill_stored_row(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    lfs_changes *changes = &work->plan->changes;
    uint64_t row = planned->state == LFS_EDIT_PENDING ? planned->existing.row : LFS_NO_ROW;
    if (edit->kind != LFS_EDIT_FILE)
        return 0;
    if (row == LFS_NO_ROW && !edit->row_group)
        LFS_TRY(lfs_layout_find_row_to_fill(&row, edit->layout, edit->path, edit->content, err));
    const lfs_planned_edit *rival = lfs_planned_edit_of_row(work, edit->layout, row);
    const lfs_row_change *change = lfs_changes_find(changes, row);
    if (row == LFS_NO_ROW || is_renamed_row(work, row) || (rival && rival != planned) || (change && change->removed))
        return 0;
    planned->target = lfs_changes_row(changes, row, edit->label);
    lfs_map_put(&lfs_planned_column_of(work, edit->layout)->by_row, lfs_span_of(&planned->target->row, sizeof row),
                planned);
    LFS_AUTO(lfs_buf) name = {0};
    LFS_TRY(lfs_layout_name_with(&name, edit->layout, row, NULL, 0, err));
    /* A row that had the name only from another column's path gets it in this one's own. */
    if (edit->row_group || (!edit->layout->rule.fallback && strcmp(lfs_buf_str(&name), edit->path) == 0))
        return 0;
    return lfs_plan_set_name(work->plan, planned, err);
}

static int add_to_group(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    lfs_span key = lfs_span_of(&edit->row_group, sizeof edit->row_group);
    lfs_row_change *row = lfs_map_get(&work->new_rows_by_group, key);
    if (!row || has_new_file(row, edit->layout)) {
        row = lfs_changes_row(&work->plan->changes, LFS_NO_ROW, edit->label);
        lfs_map_put(&work->new_rows_by_group, key, row);
    }
    join(planned, row);
    return lfs_plan_announce_name(work, planned, err);
}

/* New files of one stem make one row, unless their names would set a column in two ways. */
static int add_row(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    lfs_span stem = lfs_span_of(edit->path, lfs_name_stem_length(edit->path));
    bool may_share = edit->kind == LFS_EDIT_FILE && work->plan->tree->file_layout_count > 1;
    lfs_row_change *row = may_share ? lfs_map_get(&work->new_rows_by_stem, stem) : NULL;
    bool fits = row && !has_new_file(row, edit->layout);
    if (fits)
        LFS_TRY(lfs_plan_name_agrees(&fits, edit, row, err));
    if (!fits)
        row = lfs_changes_row(&work->plan->changes, LFS_NO_ROW, edit->label);
    if (!fits && may_share)
        lfs_map_put(&work->new_rows_by_stem, stem, row);
    planned->target = row;
    LFS_TRY(lfs_plan_set_name(work->plan, planned, err));
    join(planned, row);
    return lfs_plan_announce_name(work, planned, err);
}

int lfs_plan_fill_or_add(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    if (!planned->target && !planned->edit->row_group)
        LFS_TRY(join_by_new_name(work, planned, err));
    if (!planned->target)
        LFS_TRY(fill_stored_row(work, planned, err));
    if (planned->target)
        return 0;
    return planned->edit->row_group ? add_to_group(work, planned, err) : add_row(work, planned, err);
}

/* A column with its own extension cannot tell a new row's whole path, so the other columns name the rows first. */
int lfs_plan_fill_or_add_plain(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    return edit->layout->rule.extension && !edit->row_group ? 0 : lfs_plan_fill_or_add(work, planned, err);
}

/* A row may have the new name without a file to show for it in this column, and two rows must not share a name. */
int lfs_plan_check_name_is_free(lfs_planner *work, lfs_planned_edit *planned, lfs_error *err)
{
    const lfs_file_edit *edit = planned->edit;
    uint64_t fileless = LFS_NO_ROW;
    if (planned->from)
        LFS_TRY(lfs_layout_find_fileless_row(&fileless, edit->layout, edit->path, err));
    const lfs_row_change *change = lfs_changes_find(&work->plan->changes, fileless);
    if (fileless == LFS_NO_ROW || (change && change->removed) || is_renamed_row(work, fileless))
        return 0;
    return lfs_fail(
        err, EINVAL,
        "another row has this name, though no file in %s; choose another name, or fill that row with a copy",
        edit->layout->name);
}
