#include <stdio.h>

#include "engine/base/text.h"
#include "engine/table/refs/refs.h"
#include "engine/tree/lines/rows.h"
#include "engine/tree/names.h"
#include "fs/cli/row_choice.h"
#include "fs/cli/target.h"

static void print_path(const lfs_buf *path, char terminator)
{
    fwrite(path->ptr, 1, path->len, stdout);
    putchar(terminator);
}

static int print_file(lfs_buf *path, const lfs_layout *layout, uint64_t row, char terminator, lfs_error *err)
{
    bool is_there;
    LFS_TRY(lfs_column_has_file(&is_there, layout->column, row, err));
    if (!is_there)
        return 0;
    path->len = 0;
    lfs_buf_printf(path, "%s/", layout->name);
    LFS_TRY(lfs_layout_path_of(path, layout, row, err));
    if (!lfs_column_is_list(layout->column)) {
        print_path(path, terminator);
        return 0;
    }
    uint64_t item_count;
    LFS_TRY(lfs_column_item_count(&item_count, layout->column, row, err));
    for (uint64_t item = 0, length = path->len; item < item_count; item++) {
        LFS_TRY(lfs_column_has_item(&is_there, layout->column, row, item, err));
        path->len = length;
        lfs_buf_printf(path, "/%" PRIu64, item);
        if (is_there)
            print_path(path, terminator);
    }
    return 0;
}

static int print_files(const lfs_tree *tree, char terminator, lfs_error *err)
{
    LFS_AUTOUNREF lfs_selection *selection = NULL;
    LFS_AUTO(lfs_buf) path = {0};
    LFS_TRY(lfs_view_select(&selection, tree->view, tree->snapshot, err));
    LFS_AUTOFREE uint64_t *rows = lfs_selection_list(selection);
    for (uint64_t i = 0; i < selection->count && !ferror(stdout); i++)
        LFS_EACH (layout, &tree->listed)
            LFS_TRY(print_file(&path, *layout, rows[i], terminator, err));
    return 0;
}

static int print_lines(lfs_span text, LFS_UNUSED void *context, lfs_error *err)
{
    return fwrite(text.ptr, 1, text.len, stdout) == text.len ? 0 : lfs_fail_errno(err, "cannot write the rows");
}

static int run_find(const lfs_arguments *arguments, lfs_error *err)
{
    LFS_AUTO(lfs_target) target = {0};
    LFS_AUTO(lfs_revision) revision = {0};
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[0], err));
    LFS_TRY(lfs_revision_or_head(&revision, target.dataset, target.branch, lfs_operand(arguments, 1), err));
    LFS_TRY(lfs_tree_open(&tree, target.dataset, revision.branch, &revision.version, err));
    LFS_TRY(lfs_tree_choose_rows(&tree, arguments, err));
    if (lfs_flag_value(arguments, "count")) {
        uint64_t count;
        LFS_TRY(lfs_tree_row_count(&count, tree, err));
        printf("%" PRIu64 "\n", count);
        return 0;
    }
    if (lfs_flag_value(arguments, "json"))
        return lfs_rows_write(tree, print_lines, NULL, err);
    if (!tree->listed.count)
        return lfs_fail(err, EINVAL,
                        "the table lists no column as files; name one with -o files=COLUMN, or use --json");
    return print_files(tree, lfs_flag_value(arguments, "null") ? '\0' : '\n', err);
}

static const lfs_command command = {
    .name = "find",
    .operands = "TARGET [REF]",
    .fewest = 1,
    .most = 2,
    .summary = "List the files of the rows that a filter or a search chooses",
    .details = "Prints COLUMN/NAME for each file, row by row, as the names are in the whole table.\n"
               "REF is a version of main, main, a tag, a branch or BRANCH:VERSION; without it, TARGET's head.",
    .flags = {LFS_FLAGS_CHOOSING_ROWS,
              {.name = "null", .letter = '0', .help = "end each name with a NUL, for xargs -0"},
              {.name = "count", .help = "print only the number of rows"},
              {.name = "json", .help = "print the rows, as .rows.jsonl has them"},
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_find,
};

LFS_REGISTER_COMMAND(command, 83);
