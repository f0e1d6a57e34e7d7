#include <stdio.h>

#include "engine/base/text.h"
#include "engine/ops/log/log.h"
#include "engine/table/refs/refs.h"
#include "fs/cli/target.h"

static int list_tags(const lfs_arguments *arguments, const lfs_target *target, lfs_error *err)
{
    json_auto_t *tags = NULL;
    LFS_AUTO(lfs_buf) text = {0};
    LFS_TRY(lfs_describe_tags(&tags, target->dataset, err));
    if (lfs_flag_value(arguments, "json")) {
        lfs_print_json(tags);
        return 0;
    }
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const json_t *tag = json_array_get(tags, i);
        lfs_add_printable(&text, lfs_json_get_str(tag, "name"));
        lfs_buf_add_str(&text, "\t");
        lfs_add_printable(&text, lfs_json_get_str(tag, "error") ?: lfs_json_get_str(tag, "branch"));
        if (json_object_get(tag, "version"))
            lfs_buf_printf(&text, ":%lld", json_integer_value(json_object_get(tag, "version")));
        lfs_buf_add_str(&text, "\n");
    }
    lfs_print_text(&text);
    return 0;
}

static int write_tag(const lfs_arguments *arguments, const lfs_target *target, lfs_error *err)
{
    LFS_AUTO(lfs_revision) revision = {0};
    const char *name = arguments->operands[1];
    LFS_TRY(lfs_revision_or_head(&revision, target->dataset, target->branch, lfs_operand(arguments, 2), err));
    int result = lfs_tag_write(target->dataset, name, &revision, lfs_flag_value(arguments, "force"), err);
    if (result < 0)
        return result == -EEXIST ? lfs_reject(err, EEXIST, "%s; --force moves it", err->message) : result;
    json_auto_t *tag =
        json_pack("{s:o, s:o, s:I}", "name", lfs_json_text(name), "branch",
                  lfs_json_text(lfs_branch_label(revision.branch)), "version", (json_int_t)revision.version.number);
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(tag);
    else
        printf("Tagged version %" PRIu64 " of %s as %s\n", revision.version.number, lfs_branch_label(revision.branch),
               name);
    return 0;
}

static int run_tag(const lfs_arguments *arguments, lfs_error *err)
{
    LFS_AUTO(lfs_target) target = {0};
    bool deletes = lfs_flag_value(arguments, "delete");
    if (deletes && arguments->operand_count != 2)
        return lfs_usage_error(arguments->command, "-d takes the NAME of one tag");
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[0], err));
    if (arguments->operand_count == 1)
        return list_tags(arguments, &target, err);
    LFS_TRY(deletes ? lfs_ref_remove(target.dataset, LFS_TAG, arguments->operands[1], err)
                    : write_tag(arguments, &target, err));
    lfs_target_changed(&target);
    return 0;
}

static const lfs_command command = {
    .name = "tag",
    .operands = "TARGET [NAME [REF]]",
    .fewest = 1,
    .most = 3,
    .summary = "List, create, move or delete tags",
    .details = "REF is a version of main, main, a tag, a branch or BRANCH:VERSION. The default is TARGET's head.",
    .flags = {{.name = "delete", .letter = 'd', .help = "delete the tag"},
              {.name = "force", .letter = 'f', .help = "move the tag if it exists"},
              LFS_FLAG_JSON,
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_tag,
};

LFS_REGISTER_COMMAND(command, 110);
