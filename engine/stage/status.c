/* What a commit would do, for people and programs. */
#include "engine/base/text.h"
#include "engine/edit/route.h"
#include "engine/stage/change.h"
#include "engine/stage/plan.h"
#include "engine/table/scan/cell.h"
#include "engine/table/scan/scan.h"
#include "engine/tree/notes.h"

enum {
    MAX_NOTES_OF_A_KIND = 100
};

static int plan_and_visit(lfs_stage *stage, lfs_plan_visitor *visit, void *context, lfs_error *err)
{
    LFS_AUTO(lfs_change) change = {0};
    LFS_AUTO(lfs_staged_plan) staged = {.plan.skips_comparison = true};
    LFS_TRY(lfs_change_begin(&change, stage, err));
    LFS_TRY(lfs_stage_plan(&staged, stage, LFS_REPORT_CONFLICTS, err));
    return visit(&staged.plan, context, err);
}

static int visit_empty_plan(const lfs_tree *head, lfs_plan_visitor *visit, void *context, lfs_error *err)
{
    LFS_AUTO(lfs_plan) plan = {.tree = head, .changes.base = head->snapshot};
    return visit(&plan, context, err);
}

int lfs_stage_visit_plan(lfs_stage *stage, lfs_plan_visitor *visit, void *context, lfs_error *err)
{
    LFS_AUTO(lfs_head_ref) head = {0};
    LFS_TRY(lfs_head_for_reading(&head, stage, err));
    return stage->is_acquired ? plan_and_visit(stage, visit, context, err)
                              : visit_empty_plan(head.tree, visit, context, err);
}

static int note_if_stale(lfs_plan *plan, const lfs_action *action, const lfs_field *vector, lfs_error *err)
{
    LFS_AUTO(lfs_cell) cell = {0};
    LFS_TRY(lfs_cell_read(&cell, plan->tree->snapshot, vector, action->row->row, LFS_READ_VALIDITY, err));
    LFS_AUTOFREE char *text = lfs_format("its row keeps the vector in %s, which may now be stale", vector->path);
    if (!lfs_value_is_null(lfs_cell_value(&cell)))
        lfs_plan_remark(plan, &plan->notes, action->edit->label, text, false);
    return 0;
}

static int note_stale_vectors(lfs_plan *plan, lfs_error *err)
{
    const lfs_schema *schema = &plan->tree->snapshot->schema;
    size_t limit = plan->notes.count + MAX_NOTES_OF_A_KIND;
    for (size_t i = 0; i < schema->field_count; i++) {
        const lfs_field *field = schema->fields[i];
        if (field->type != LFS_TYPE_FIXED_LIST || !field->children[0]->width)
            continue;
        const lfs_field *vector = lfs_field_list_ancestor(field) ?: field;
        LFS_EACH (action, &plan->actions) {
            bool replaces_bytes = action->writes_content && action->kind != LFS_ACTION_ADD;
            if (replaces_bytes && plan->notes.count < limit && !lfs_row_change_cell(action->row, vector))
                LFS_TRY(note_if_stale(plan, action, vector, err));
        }
    }
    return 0;
}

/* Returns 1 if the row keeps a file in the layout, and its name has the row's id in it. */
static int find_name_with_id(lfs_buf *out, const lfs_layout *layout, const lfs_row_change *row, lfs_error *err)
{
    const lfs_cell_change *cell = lfs_row_change_cell(row, layout->column->leaf);
    bool has_file;
    bool has_own_name;
    LFS_TRY(lfs_column_has_file(&has_file, layout->column, row->row, err));
    if (!has_file || (cell && lfs_cell_change_is_null(cell)))
        return 0;
    for (size_t i = 0; !layout->rule.has_row_id && i < layout->rule.field_count; i++)
        if (lfs_row_change_cell(row, layout->rule.fields[i]))
            return 0;
    LFS_TRY(lfs_layout_path_of(out, layout, row->row, err));
    LFS_TRY(lfs_row_is_named_by_values(&has_own_name, layout, row->row, lfs_buf_str(out), err));
    return !has_own_name;
}

static int note_renames_by_row_id(lfs_plan *plan, lfs_error *err)
{
    const lfs_tree *tree = plan->tree;
    LFS_AUTO(lfs_row_set) moving = {0};
    if (tree->snapshot->stable_row_ids || !plan->rows.changed || plan->blockers.count)
        return 0;
    LFS_TRY(lfs_changes_moving_rows(&moving, &plan->changes, err));
    LFS_EACH (row, &plan->changes.rows) {
        if ((*row)->row == LFS_NO_ROW || !lfs_row_set_contains(&moving, (*row)->row))
            continue;
        for (size_t i = 0; i < tree->file_layout_count; i++) {
            LFS_AUTO(lfs_buf) path = {0};
            if (!LFS_TRY_NEXT(find_name_with_id(&path, &tree->file_layouts[i], *row, err)))
                continue;
            LFS_AUTOFREE char *label = lfs_path_join(tree->file_layouts[i].name, lfs_buf_str(&path));
            lfs_plan_remark(plan, &plan->notes, label,
                            "the commit will rename it: its name has its row id, which changes since it is not stable",
                            false);
        }
    }
    return 0;
}

/* A table that cannot be read has other ways to say so. */
static void note_empty_directories(lfs_plan *plan)
{
    LFS_AUTOFREE lfs_tree_notes notes = {0};
    if (plan->actions.count || lfs_tree_note_empty(&notes, plan->tree, &plan->changes.arena, &(lfs_error){0}) < 0)
        return;
    LFS_EACH (note, &notes)
        lfs_plan_remark(plan, &plan->notes, *note->path ? note->path : "latest", note->text, false);
}

static void note_if_unwritable(lfs_plan *plan)
{
    const Pb__Manifest *manifest = plan->tree->snapshot->manifest.message;
    lfs_error reason;
    if (plan->actions.count && lfs_manifest_check_writable(manifest, &reason) < 0)
        lfs_plan_remark(plan, &plan->blockers, "the table", reason.message, false);
}

/* The columns that the files of a row show, or are named by, go without saying. */
static bool is_shown_by_files(const lfs_tree *tree, const lfs_field *field)
{
    for (size_t i = 0; i < tree->file_layout_count; i++) {
        const lfs_layout *layout = &tree->file_layouts[i];
        const lfs_column *column = layout->column;
        if (lfs_field_within(column->leaf, field) || field == column->mode || field == column->mtime ||
            (layout->rule.kind == LFS_RULE_PATH && lfs_rule_uses(&layout->rule, field)))
            return true;
    }
    return field->type <= LFS_TYPE_NULL;
}

/* Returns 1 if one of the rows has a value. */
static int has_any_value(const lfs_row_set *rows, const lfs_field *field, lfs_error *err)
{
    lfs_scan_field wanted = {.field = field, .mode = LFS_READ_VALIDITY};
    LFS_AUTO(lfs_scan) scan = {.rows = rows, .fields = &wanted, .field_count = 1};
    lfs_batch batch;
    while (LFS_TRY_NEXT(lfs_scan_next(&batch, &scan, err)))
        for (size_t i = 0; i < batch.count; i++)
            if (!lfs_value_is_null(lfs_batch_value(&batch, 0, i)))
                return 1;
    return 0;
}

static int list_removed_columns(json_t *out, const lfs_plan *plan, lfs_error *err)
{
    const lfs_snapshot *snapshot = plan->tree->snapshot;
    LFS_AUTOVEC(uint64_t) numbers = {0};
    LFS_AUTO(lfs_row_set) rows = {.snapshot = snapshot};
    LFS_EACH (row, &plan->changes.rows)
        if ((*row)->removed)
            LFS_PUSH(&numbers, (*row)->row);
    LFS_SORT(&numbers, lfs_compare_u64);
    LFS_EACH (number, &numbers)
        lfs_row_set_add(&rows, *number, 1);
    for (size_t i = 0; numbers.count && i < snapshot->schema.column_count; i++) {
        const lfs_field *field = snapshot->schema.columns[i];
        if (!is_shown_by_files(plan->tree, field) && LFS_TRY_NEXT(has_any_value(&rows, field, err)))
            json_array_append_new(out, lfs_json_text(field->name));
    }
    return 0;
}

static void add_columns(json_t *columns, const lfs_file_edit *edit)
{
    for (size_t i = 0; edit && i < edit->value_count; i++)
        json_array_append_new(columns, lfs_json_text(lfs_value_field(edit->values[i])->path));
}

static json_t *describe_action(const lfs_action *action)
{
    static const char *const kinds[] = {[LFS_ACTION_ADD] = "add",
                                        [LFS_ACTION_MODIFY] = "modify",
                                        [LFS_ACTION_RENAME] = "rename",
                                        [LFS_ACTION_REMOVE] = "remove"};
    const lfs_file_edit *edit = action->edit;
    LFS_AUTOFREE char *target = lfs_path_join(edit->layout->name, edit->path);
    json_t *entry = json_pack("{s:s, s:o}", "action", kinds[action->kind], "path", lfs_json_text(edit->label));
    if (action->kind == LFS_ACTION_RENAME) {
        LFS_AUTOFREE char *from = lfs_path_join(edit->layout->name, action->from);
        json_object_set_new(entry, "from", lfs_json_text(from));
    }
    if (strcmp(target, edit->label) != 0)
        json_object_set_new(entry, "lands_at", lfs_json_text(target));
    if (edit->kind == LFS_EDIT_EMPTY_DIRECTORY)
        json_object_set_new(entry, "directory", json_true());
    if (action->writes_content && edit->content)
        json_object_set_new(entry, "bytes", json_integer((json_int_t)edit->content->size));
    if (action->row->removed)
        json_object_set_new(entry, "removes_row", json_true());
    json_auto_t *columns = json_array();
    add_columns(columns, edit);
    add_columns(columns, action->row_values);
    if (json_array_size(columns))
        json_object_set(entry, "columns", columns);
    return entry;
}

static json_t *describe_remarks(const lfs_remarks *remarks, const char *key, bool with_conflict)
{
    json_t *list = json_array();
    LFS_EACH (remark, remarks)
        json_array_append_new(list, json_pack("{s:o, s:o, s:o*}", "path", lfs_json_text(remark->label), key,
                                              lfs_json_text(remark->text), "conflict",
                                              with_conflict ? json_boolean(remark->is_conflict) : NULL));
    return list;
}

static int by_label(const void *a, const void *b)
{
    return strcmp(((const lfs_action *)a)->edit->label, ((const lfs_action *)b)->edit->label);
}

typedef struct {
    const lfs_stage *stage;
    size_t limit;
    lfs_buf change_lines;
    json_t *status;
} report;

static int describe_plan(lfs_plan *plan, void *context, lfs_error *err)
{
    report *out = context;
    json_auto_t *removed_columns = json_array();
    uint64_t bytes = 0;
    LFS_TRY(note_stale_vectors(plan, err));
    LFS_TRY(note_renames_by_row_id(plan, err));
    LFS_TRY(list_removed_columns(removed_columns, plan, err));
    note_if_unwritable(plan);
    note_empty_directories(plan);
    LFS_SORT(&plan->actions, by_label);
    for (size_t i = 0; i < plan->actions.count; i++) {
        const lfs_action *action = &plan->actions.items[i];
        bytes += action->writes_content && action->edit->content ? action->edit->content->size : 0;
        if (i >= out->limit)
            continue;
        json_auto_t *change = describe_action(action);
        lfs_json_dump(&out->change_lines, change, JSON_COMPACT);
        lfs_buf_add_str(&out->change_lines, "\n");
    }
    out->status = json_pack(
        "{s:o, s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:O, s:n, s:o, s:o}", "dataset",
        lfs_json_text(out->stage->dataset->uri), "branch", lfs_json_text(out->stage->branch ?: "main"), "head",
        (json_int_t)plan->tree->snapshot->version.number, "staged", (json_int_t)plan->actions.count, "bytes",
        (json_int_t)bytes, "rows_added", (json_int_t)plan->rows.added, "rows_changed", (json_int_t)plan->rows.changed,
        "rows_removed", (json_int_t)plan->rows.removed, "removed_columns", removed_columns, "changes", "blockers",
        describe_remarks(&plan->blockers, "reason", true), "notes", describe_remarks(&plan->notes, "note", false));
    return 0;
}

int lfs_stage_status(json_t **out, lfs_stage *stage, size_t limit, lfs_error *err)
{
    LFS_AUTO(lfs_head_ref) head = {0};
    report made = {.stage = stage, .limit = limit};
    LFS_TRY(lfs_head_for_reading(&head, stage, err));
    bool is_committing = stage->is_committing; /* that can take hours, and status must not wait for it */
    int result = stage->is_acquired && !is_committing ? plan_and_visit(stage, describe_plan, &made, err)
                                                      : visit_empty_plan(head.tree, describe_plan, &made, err);
    LFS_AUTO(lfs_buf) lines = made.change_lines;
    LFS_TRY(result);
    json_object_set_new(made.status, "changes", json_stringn_nocheck(lfs_buf_str(&lines), lines.len));
    json_object_set_new(made.status, "committing", json_boolean(is_committing));
    *out = made.status;
    return 0;
}
