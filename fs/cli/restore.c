#include <stdio.h>

#include "engine/base/text.h"
#include "engine/ops/restore/restore.h"
#include "fs/cli/target.h"
#include "fs/vfs/control.h"

static int restore_version(const lfs_arguments *arguments, lfs_target *target, lfs_error *err)
{
    LFS_AUTO(lfs_revision) wanted = {0};
    uint64_t version;
    LFS_TRY(lfs_revision_resolve(&wanted, target->dataset, arguments->operands[1], err));
    LFS_TRY(lfs_restore_version(&version, target->dataset, target->branch, &wanted,
                                lfs_flag_value(arguments, "message"), err));
    lfs_target_changed(target);
    json_auto_t *result =
        json_pack("{s:I, s:I}", "restored", (json_int_t)wanted.version.number, "version", (json_int_t)version);
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(result);
    else
        printf("Restored version %" PRIu64 " as version %" PRIu64 "\n", wanted.version.number, version);
    return 0;
}

/* Takes the path as status shows it, or as the shell completes it below TARGET. The caller frees the result. */
static char *path_in_snapshot(const char *target, const char *spelling)
{
    LFS_AUTOFREE char *directory = lfs_strndup(target, strlen(target) - lfs_has_suffix(target, "/"));
    const char *path = lfs_after_prefix(spelling, "./") ?: spelling;
    const char *below = lfs_path_below(spelling, directory) ?: path;
    path = lfs_after_prefix(below, "staging/") ?: path;
    return lfs_strndup(path, strlen(path) - lfs_has_suffix(path, "/"));
}

static int restore_path(const lfs_arguments *arguments, lfs_target *target, lfs_error *err)
{
    LFS_AUTOFREE char *path = path_in_snapshot(arguments->operands[0], arguments->operands[2]);
    json_auto_t *result = NULL;
    LFS_TRY(lfs_target_ask(&result, target,
                           json_pack("{s:s, s:o, s:o}", "op", "restore", "ref",
                                     lfs_control_bytes(lfs_span_str(arguments->operands[1])), "path",
                                     lfs_control_bytes(lfs_span_str(path))),
                           err));
    if (lfs_flag_value(arguments, "json")) {
        lfs_print_json(result);
        return 0;
    }
    LFS_AUTO(lfs_buf) text = {0};
    const json_t *skipped = json_object_get(result, "skipped_columns");
    lfs_buf_printf(&text, "Staged: %lld restored, %lld removed\n", json_integer_value(json_object_get(result, "files")),
                   json_integer_value(json_object_get(result, "removed")));
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        lfs_buf_add_str(&text, "Not restored, since its old values cannot be staged: column ");
        lfs_add_printable(&text, json_string_value(json_array_get(skipped, i)));
        lfs_buf_add_str(&text, "\n");
    }
    lfs_print_text(&text);
    return 0;
}

static int run_restore(const lfs_arguments *arguments, lfs_error *err)
{
    LFS_AUTO(lfs_target) target = {0};
    bool has_path = lfs_operand(arguments, 2);
    if (has_path && lfs_flag_value(arguments, "message"))
        return lfs_usage_error(arguments->command, "restoring a PATH makes no commit, so it takes no message");
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[0], err));
    return has_path ? restore_path(arguments, &target, err) : restore_version(arguments, &target, err);
}

static const lfs_command command = {
    .name = "restore",
    .operands = "TARGET REF [PATH]",
    .fewest = 2,
    .most = 3,
    .summary = "Commit a new version equal to REF, or stage PATH as it was in REF",
    .details =
        "Without PATH, REF must be a version of TARGET's own branch. The versions in between stay in the history.\n"
        "PATH is a file or directory, such as files/a.jpg. What is staged there is replaced.",
    .flags = {LFS_FLAG_MESSAGE, LFS_FLAG_JSON, LFS_FLAG_BRANCH, LFS_FLAG_OPTIONS},
    .run = run_restore,
};

LFS_REGISTER_COMMAND(command, 150);
