#include <stdio.h>

#include "fs/cli/target.h"
#include "fs/vfs/control.h"
#include "fs/vfs/live/status_text.h"

/* Scripts read the version from standard output, so the counts go beside it. */
static void print_committed(const json_t *result)
{
    LFS_AUTO(lfs_buf) rows = {0};
    json_int_t files = json_integer_value(json_object_get(result, "files"));
    lfs_row_counts_text(&rows, result);
    printf("Committed version %lld\n", json_integer_value(json_object_get(result, "version")));
    fflush(stdout);
    if (rows.len)
        fprintf(stderr, "%lld file%s; %s\n", files, files == 1 ? "" : "s", lfs_buf_str(&rows));
}

static int run_commit(const lfs_arguments *arguments, lfs_error *err)
{
    LFS_AUTO(lfs_target) target = {0};
    json_auto_t *result = NULL;
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[0], err));
    json_t *request = json_pack("{s:s, s:o, s:b}", "op", "commit", "message",
                                lfs_control_bytes(lfs_span_str(lfs_flag_value(arguments, "message") ?: "")), "ours",
                                lfs_flag_value(arguments, "ours") != NULL);
    LFS_TRY(lfs_target_ask(&result, &target, request, err));
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(result);
    else if (json_is_true(json_object_get(result, "committed")))
        print_committed(result);
    else
        printf("Nothing to commit\n");
    return 0;
}

static const lfs_command command = {
    .name = "commit",
    .operands = "TARGET [-m MESSAGE]",
    .fewest = 1,
    .most = 1,
    .summary = "Make all that is staged one new version",
    .details = "If the head has moved, the commit is rebased on it. A conflict, or a file that the table cannot hold,\n"
               "exits with 3 and keeps the staged work; `lancefs status` lists them all.",
    .flags = {LFS_FLAG_MESSAGE,
              {.name = "ours", .help = "where another writer changed the same name, keep ours"},
              LFS_FLAG_JSON,
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_commit,
};

LFS_REGISTER_COMMAND(command, 50);
