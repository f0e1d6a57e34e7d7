/* Merges of a small table on a disk. A table is written as "NAME=BYTES ...", and an edit as +NAME=BYTES to add a row,
 * NAME=BYTES to change its file, NAME>NEW to rename it and -NAME to remove it. */
#include <criterion/criterion.h>

#include "engine/edit/apply.h"
#include "engine/ops/branch/branch.h"
#include "engine/ops/merge/merge.h"
#include "engine/table/scan/scan.h"
#include "engine/tree/names.h"
#include "tests/unit/scratch.h"

static lfs_merge_report report;

static void set_path(lfs_changes *changes, lfs_row_change *row, const char *name)
{
    const lfs_field *path = lfs_schema_find(&changes->base->schema, "path");
    lfs_value value = lfs_value_of_bytes(path, lfs_span_str(name), &changes->arena);
    lfs_row_change_set(row, (lfs_cell_change){.field = path, .value = value});
}

static void set_file(lfs_changes *changes, lfs_row_change *row, const char *bytes)
{
    lfs_content *content = lfs_arena_alloc(&changes->arena, 1, sizeof *content);
    *content = (lfs_content){.size = strlen(bytes), .memory = bytes};
    const lfs_field *files = lfs_schema_find(&changes->base->schema, "files");
    lfs_row_change_set(row, (lfs_cell_change){.field = files, .content = content});
}

static void add_edit(lfs_changes *changes, const lfs_tree *tree, char *edit)
{
    char sign = strchr("+-", *edit) ? *edit++ : '\0';
    bool is_rename = strchr(edit, '>');
    const char *name = strsep(&edit, "=>");
    lfs_entry entry;
    MUST(lfs_layout_lookup(&entry, tree->file_layouts, name, &err));
    cr_assert_eq(entry.kind == LFS_ENTRY_NONE, sign == '+', "%s", name);
    lfs_row_change *row = lfs_changes_row(changes, sign == '+' ? LFS_NO_ROW : entry.row, NULL);
    row->removed = sign == '-';
    if (sign == '+' || is_rename)
        set_path(changes, row, is_rename ? edit : name);
    if (edit && !is_rename)
        set_file(changes, row, edit);
}

static int build_edits(lfs_draft *draft, lfs_file_pool *pool, void *edits, lfs_error *error)
{
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_AUTO(lfs_changes) changes = {.base = draft->base};
    LFS_TRY(lfs_tree_of(&tree, draft->base, error));
    for (char *rest = lfs_arena_str(&changes.arena, lfs_span_str(edits)); rest;)
        add_edit(&changes, tree, strsep(&rest, " "));
    return lfs_changes_apply(draft, &changes, pool, error);
}

static void commit(const char *branch, const char *edits)
{
    MUST(lfs_commit(&(uint64_t){0}, dataset, branch, NULL, build_edits, (char *)edits, &err));
}

static void expect_main(const char *expected)
{
    LFS_AUTOUNREF lfs_snapshot *head = NULL;
    MUST(lfs_snapshot_open_head(&head, dataset, NULL, &err));
    const lfs_field *files = lfs_schema_find(&head->schema, "files");
    LFS_AUTO(lfs_row_set) rows = lfs_row_set_all(head);
    lfs_scan_field path = {.field = lfs_schema_find(&head->schema, "path")};
    LFS_AUTO(lfs_scan) scan = {.rows = &rows, .fields = &path, .field_count = 1};
    LFS_AUTO(lfs_strings) found = {0};
    lfs_batch batch;
    while (lfs_scan_next(&batch, &scan, &err) > 0) {
        for (size_t i = 0; i < batch.count; i++) {
            LFS_AUTOUNREF lfs_blob *blob = NULL;
            lfs_blob_address address = {.snapshot = head, .leaf = files, .row = lfs_batch_row(&batch, i)};
            MUST(lfs_blob_open(&blob, &address, &err));
            LFS_AUTOFREE char *bytes = lfs_alloc(blob->size + 1, 1);
            MUST(lfs_blob_read(blob, (lfs_range){.length = blob->size, .out = bytes}, &err));
            lfs_span name = lfs_value_bytes(lfs_batch_value(&batch, 0, i));
            LFS_PUSH(&found, lfs_format("%.*s=%s", LFS_SPAN_ARGS(name), bytes));
        }
    }
    lfs_strings_sort(&found);
    LFS_AUTO(lfs_buf) text = {0};
    LFS_EACH (row, &found)
        lfs_buf_printf(&text, "%s%s", text.len ? " " : "", *row);
    cr_assert_str_eq(lfs_buf_str(&text), expected);
}

static lfs_merge_status merge_as(lfs_merge_request request)
{
    request.dataset = dataset;
    request.branch = "work";
    MUST(lfs_merge(&report, &request, &err));
    return report.status;
}

static lfs_merge_status merge(void)
{
    return merge_as((lfs_merge_request){0});
}

static void expect_blocker(lfs_merge_blocker_kind kind, const char *name)
{
    cr_assert_eq(merge(), LFS_MERGE_REJECTED);
    cr_assert_eq(report.blockers.count, 1);
    cr_assert_eq(report.blockers.items[0].kind, kind);
    cr_assert_str_eq(report.blockers.items[0].name, name);
}

static void start(void)
{
    make_table();
    commit(NULL, "+a=1 +b=2 +c=3");
    LFS_AUTO(lfs_revision) head = {0};
    MUST(lfs_revision_resolve(&head, dataset, "main", &err));
    MUST(lfs_branch_create(dataset, "work", &head, &err));
}

static void finish(void)
{
    lfs_merge_report_clear(&report);
    remove_table();
}

TestSuite(merge, .init = start, .fini = finish);

Test(merge, brings_the_branchs_changes_beside_the_parents_and_outlives_the_branch)
{
    commit("work", "a=x -b +d=4");
    commit(NULL, "c=y +e=5");
    cr_assert_eq(merge(), LFS_MERGE_DONE);
    cr_assert_eq(report.merged_version, report.parent_version + 1);
    MUST(lfs_branch_delete(dataset, "work", false, &err));
    expect_main("a=x c=y d=4 e=5");
}

Test(merge, combines_a_rename_with_an_edit_either_way_round)
{
    commit("work", "a>m b=x");
    commit(NULL, "a=y b>n");
    cr_assert_eq(merge(), LFS_MERGE_DONE);
    expect_main("c=3 m=y n=x");
}

Test(merge, has_nothing_to_do_where_both_sides_did_the_same)
{
    commit("work", "a=x -b c>m +d=4");
    commit(NULL, "a=x -b c>m +d=4");
    cr_assert_eq(merge(), LFS_MERGE_UP_TO_DATE);
}

Test(merge, reports_a_dry_run_and_changes_nothing)
{
    commit("work", "a>m");
    cr_assert_eq(merge_as((lfs_merge_request){.is_dry_run = true}), LFS_MERGE_READY);
    cr_assert_eq(report.diff.files.count, 1);
    cr_assert_str_eq(report.diff.files.items[0].paths[LFS_TO], "files/m");
    expect_main("a=1 b=2 c=3");
}

Test(merge, does_not_repeat_what_the_parent_has_undone)
{
    commit("work", "a=x +d=4 +e=5");
    cr_assert_eq(merge(), LFS_MERGE_DONE);
    commit(NULL, "a=1 -d");
    commit("work", "b=y e=z");
    cr_assert_eq(merge(), LFS_MERGE_DONE);
    expect_main("a=1 b=y c=3 e=z");
}

Test(merge, ends_a_conflict_once_both_sides_agree)
{
    commit("work", "a=x b=z");
    commit(NULL, "a=y");
    expect_blocker(LFS_MERGE_BOTH_CHANGED, "files/a");
    expect_main("a=y b=2 c=3");
    commit("work", "a=y");
    cr_assert_eq(merge(), LFS_MERGE_DONE);
    expect_main("a=y b=z c=3");
}

Test(merge, blocks_two_files_added_under_one_name)
{
    commit("work", "+d=x");
    commit(NULL, "+d=y");
    expect_blocker(LFS_MERGE_BOTH_ADDED, "files/d");
}

Test(merge, blocks_removing_a_row_that_the_parent_changed)
{
    commit("work", "-a");
    commit(NULL, "a>m");
    expect_blocker(LFS_MERGE_REMOVED_ON_BRANCH, "files/m");
}

Test(merge, blocks_changing_a_row_that_the_parent_removed)
{
    commit("work", "a=x");
    commit(NULL, "-a");
    expect_blocker(LFS_MERGE_REMOVED_ON_PARENT, "files/a");
}

Test(merge, blocks_a_name_that_is_a_directory_on_the_other_side)
{
    commit("work", "a>d");
    commit(NULL, "+d/e=5");
    expect_blocker(LFS_MERGE_NAME_CLASH, "files/d");
}
