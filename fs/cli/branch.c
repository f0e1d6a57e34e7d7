#include <stdio.h>

#include "engine/base/text.h"
#include "engine/ops/branch/branch.h"
#include "fs/cli/target.h"

static json_t *describe_branch(const char *name, const lfs_branch_state *state)
{
    return json_pack("{s:o, s:o, s:I, s:I, s:o, s:b}", "name", lfs_json_text(name), "parent",
                     lfs_json_text(lfs_branch_label(state->fork.branch)), "parent_version",
                     (json_int_t)state->fork.version.number, "version", (json_int_t)state->head, "merged",
                     state->merged ? json_integer((json_int_t)state->merged) : json_null(), "unmerged",
                     state->has_unmerged_commits);
}

/* One that cannot be read is listed with the reason. */
static int add_branch(lfs_buf *text, json_t *list, lfs_dataset *dataset, const char *name, lfs_error *err)
{
    LFS_AUTO(lfs_branch_state) state = {0};
    int result = lfs_branch_state_read(&state, dataset, name, err);
    if (result < 0 && lfs_is_inconclusive(err))
        return result;
    lfs_add_printable(text, name);
    lfs_buf_add_str(text, "\t");
    if (result < 0) {
        lfs_add_printable(text, err->message);
        json_array_append_new(
            list, json_pack("{s:o, s:o}", "name", lfs_json_text(name), "error", lfs_json_text(err->message)));
    } else {
        lfs_buf_printf(text, "version %" PRIu64 ", from ", state.head);
        lfs_add_printable(text, lfs_branch_label(state.fork.branch));
        lfs_buf_printf(text, ":%" PRIu64 "%s", state.fork.version.number,
                       state.has_unmerged_commits ? ", unmerged" : "");
        json_array_append_new(list, describe_branch(name, &state));
    }
    lfs_buf_add_str(text, "\n");
    return 0;
}

static int list_branches(const lfs_arguments *arguments, const lfs_target *target, lfs_error *err)
{
    LFS_AUTO(lfs_strings) names = {0};
    LFS_AUTO(lfs_buf) text = {0};
    json_auto_t *branches = json_array();
    LFS_TRY(lfs_ref_list(&names, target->dataset, LFS_BRANCH, err));
    LFS_EACH (name, &names)
        LFS_TRY(add_branch(&text, branches, target->dataset, *name, err));
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(branches);
    else
        lfs_print_text(&text);
    return 0;
}

static int discard_stale_staging(lfs_target *target, lfs_error *err)
{
    int is_stale = lfs_branch_has_stale_staging(target->dataset, target->branch, err);
    return is_stale <= 0 ? is_stale : lfs_target_ask(NULL, target, json_pack("{s:s}", "op", "discard"), err);
}

static int create_branch(const lfs_arguments *arguments, lfs_target *target, const char *own_branch, lfs_error *err)
{
    LFS_AUTO(lfs_revision) from = {0};
    LFS_TRY(lfs_ref_check_name(LFS_BRANCH, target->branch, err));
    LFS_TRY(lfs_revision_or_head(&from, target->dataset, own_branch, lfs_operand(arguments, 2), err));
    LFS_TRY(discard_stale_staging(target, err));
    LFS_TRY(lfs_branch_create(target->dataset, target->branch, &from, err));
    lfs_branch_state fresh = {.fork = from, .head = from.version.number};
    json_auto_t *branch = describe_branch(target->branch, &fresh);
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(branch);
    else
        printf("Made branch %s from version %" PRIu64 " of %s\n", target->branch, from.version.number,
               lfs_branch_label(from.branch));
    return 0;
}

static int delete_branch(const lfs_arguments *arguments, lfs_target *target, lfs_error *err)
{
    if (strcmp(target->branch, "main") == 0)
        return lfs_fail(err, EINVAL, "main is the dataset itself, and cannot be deleted");
    LFS_TRY(lfs_branch_delete(target->dataset, target->branch, lfs_flag_value(arguments, "force"), err));
    if (discard_stale_staging(target, err) < 0)
        return lfs_error_wrap(err, "the branch is deleted, but its staged work is not");
    return 0;
}

static int run_branch(const lfs_arguments *arguments, lfs_error *err)
{
    LFS_AUTO(lfs_target) target = {0};
    bool deletes = lfs_flag_value(arguments, "delete");
    if (deletes && arguments->operand_count != 2)
        return lfs_usage_error(arguments->command, "-d takes the NAME of one branch");
    if (!deletes && lfs_flag_value(arguments, "force"))
        return lfs_usage_error(arguments->command, "--force goes with -d; `lancefs restore` moves a branch back");
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[0], err));
    if (arguments->operand_count == 1)
        return list_branches(arguments, &target, err);
    LFS_AUTOFREE char *own_branch = target.branch;
    target.branch = lfs_branch_from_component(arguments->operands[1]);
    LFS_TRY(deletes ? delete_branch(arguments, &target, err) : create_branch(arguments, &target, own_branch, err));
    lfs_target_changed(&target);
    return 0;
}

static const lfs_command command = {
    .name = "branch",
    .operands = "TARGET [NAME [REF]]",
    .fewest = 1,
    .most = 3,
    .summary = "List, create or delete branches",
    .details = "REF is a version of main, main, a tag, a branch or BRANCH:VERSION. The default is TARGET's head.\n"
               "A branch that has tags or child branches is never deleted.",
    .flags = {{.name = "delete", .letter = 'd', .help = "delete the branch"},
              {.name = "force", .letter = 'f', .help = "delete it with its staged work and unmerged commits"},
              LFS_FLAG_JSON,
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_branch,
};

LFS_REGISTER_COMMAND(command, 120);
