#include <stdio.h>

#include "engine/ops/column/columns.h"
#include "fs/cli/progress.h"
#include "fs/cli/target.h"

typedef enum {
    ADD,
    DROP,
    RENAME,
    REQUIRE,
    ACTIONS
} column_action;

static const struct {
    const char *word, *message, *done;
} actions[ACTIONS] = {
    [ADD] = {.word = "add", .message = "Add", .done = "Added"},
    [DROP] = {.word = "drop", .message = "Drop", .done = "Dropped"},
    [RENAME] = {.word = "rename", .message = "Rename", .done = "Renamed"},
    [REQUIRE] = {.word = "require", .message = "Require", .done = "Required"},
};

static int change_column(uint64_t *version, lfs_strings *companions, column_action action,
                         const lfs_column_request *request, const lfs_arguments *arguments, lfs_error *err)
{
    LFS_AUTO(lfs_meter) meter = {0};
    if (action == ADD)
        return lfs_column_add(version, request, lfs_flag_value(arguments, "type"),
                              lfs_flag_value(arguments, "extension"), err);
    if (action == DROP)
        return lfs_column_drop(version, companions, request, err);
    if (action == RENAME)
        return lfs_column_rename(version, companions, request, arguments->operands[3], err);
    lfs_meter_start(&meter, "Checking");
    return lfs_column_require(version, request, &meter.progress, err);
}

static void report(const lfs_arguments *arguments, column_action action, uint64_t version,
                   const lfs_strings *companions)
{
    const char *name = arguments->operands[2];
    LFS_AUTO(lfs_buf) others = {0};
    json_t *names = json_array();
    LFS_EACH (companion, companions) {
        json_array_append_new(names, lfs_json_text(*companion));
        lfs_buf_printf(&others, others.len ? " and %s" : " with %s", *companion);
    }
    json_auto_t *result =
        json_pack("{s:o, s:o, s:b, s:o}", "column", lfs_json_text(name), "companions", names, "committed", version != 0,
                  "version", version ? json_integer((json_int_t)version) : json_null());
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(result);
    else if (version)
        printf("%s column %s%s in version %" PRIu64 "\n", actions[action].done, name, lfs_buf_str(&others), version);
    else
        printf("Column %s is NOT NULL already\n", name);
}

static int run_column(const lfs_arguments *arguments, lfs_error *err)
{
    column_action action = ADD;
    while (action < ACTIONS && strcmp(actions[action].word, arguments->operands[0]) != 0)
        action++;
    const char *name = arguments->operands[2];
    const char *new_name = lfs_operand(arguments, 3);
    int kinds = !!lfs_flag_value(arguments, "type") + !!lfs_flag_value(arguments, "extension");
    if (action == ACTIONS)
        return lfs_usage_error(arguments->command, "'%s' is not add, drop, rename or require", arguments->operands[0]);
    if ((action == RENAME) != (new_name != NULL))
        return lfs_usage_error(arguments->command, "rename takes NAME and NEW_NAME, and the others only NAME");
    if (kinds > (action == ADD))
        return lfs_usage_error(arguments->command, "only add takes --type or --extension, and not both");

    LFS_AUTO(lfs_target) target = {0};
    LFS_AUTO(lfs_strings) companions = {0};
    LFS_AUTOFREE char *message =
        lfs_format("%s column %s%s%s", actions[action].message, name, new_name ? " to " : "", new_name ?: "");
    uint64_t version;
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[1], err));
    lfs_column_request request = {.dataset = target.dataset,
                                  .branch = target.branch,
                                  .name = name,
                                  .message = lfs_flag_value(arguments, "message") ?: message};
    LFS_TRY(change_column(&version, &companions, action, &request, arguments, err));
    lfs_target_changed(&target);
    report(arguments, action, version, &companions);
    return 0;
}

static const lfs_command command = {
    .name = "column",
    .operands = "add|drop|rename|require TARGET NAME [NEW_NAME]",
    .fewest = 3,
    .most = 4,
    .summary = "Change the schema, in one commit",
    .details =
        "add makes a file column unless it is given --type. require makes a column NOT NULL, if no row has a null.\n"
        "drop and rename take NAME_mtime and NAME_mode along with a file column. A nested field is PARENT.NAME.\n"
        "TYPE is string, bool, int8 to int64, uint8 to uint64, float16 to float64, date, timestamp, or a vector such\n"
        "as float32[128].",
    .flags = {{.name = "type", .letter = 't', .value = "TYPE", .help = "add a column of values"},
              {.name = "extension", .letter = 'e', .value = "EXT", .help = "add a file column whose files end in .EXT"},
              LFS_FLAG_MESSAGE,
              LFS_FLAG_JSON,
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_column,
};

LFS_REGISTER_COMMAND(command, 160);
