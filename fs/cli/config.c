#include <stdio.h>

#include "engine/base/text.h"
#include "engine/ops/config/config.h"
#include "fs/cli/target.h"

static json_t *describe(const char *value)
{
    return value ? lfs_json_text(value) : json_null();
}

/* With no `key`, all of them. */
static int show(const lfs_arguments *arguments, const lfs_target *target, const lfs_config_key *key, lfs_error *err)
{
    LFS_AUTOUNREF lfs_snapshot *head = NULL;
    LFS_TRY(lfs_snapshot_open_head(&head, target->dataset, target->branch, err));
    bool is_json = lfs_flag_value(arguments, "json");
    LFS_AUTO(lfs_buf) text = {0};
    json_auto_t *values = json_object();
    for (lfs_config_key each = 0; each < LFS_CONFIG_KEYS; each++) {
        if (key && each != *key)
            continue;
        LFS_AUTOFREE char *value = lfs_config_get(head, each);
        json_object_set_new(values, lfs_config_key_name(each), describe(value));
        if (is_json || (!value && !key))
            continue;
        if (!value)
            return lfs_fail(err, ENOENT, "%s is not set", lfs_config_key_name(each));
        if (!key)
            lfs_buf_printf(&text, "%s=", lfs_config_key_name(each));
        lfs_add_printable(&text, value);
        lfs_buf_add_str(&text, "\n");
    }
    if (is_json)
        lfs_print_json(values);
    else
        lfs_print_text(&text);
    return 0;
}

static int change(const lfs_arguments *arguments, lfs_target *target, lfs_config_key key, const char *value,
                  lfs_error *err)
{
    const char *name = lfs_config_key_name(key), *message = lfs_flag_value(arguments, "message");
    LFS_AUTOFREE char *own_message = value ? lfs_format("Set %s to %s", name, value) : lfs_format("Unset %s", name);
    uint64_t version;
    LFS_TRY(lfs_config_set(&version, target->dataset, target->branch, key, value, message ?: own_message, err));
    lfs_target_changed(target);
    json_auto_t *result = json_pack("{s:s, s:o, s:b, s:o}", "key", name, "value", describe(value), "committed",
                                    version != 0, "version", version ? json_integer((json_int_t)version) : json_null());
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(result);
    else if (version)
        printf("%s %s in version %" PRIu64 "\n", value ? "Set" : "Removed", name, version);
    else
        printf(value ? "%s has that value already\n" : "%s is not set\n", name);
    return 0;
}

static int run_config(const lfs_arguments *arguments, lfs_error *err)
{
    const char *name = lfs_operand(arguments, 1), *value = lfs_operand(arguments, 2);
    bool deletes = lfs_flag_value(arguments, "delete");
    lfs_config_key key = 0;
    if (name && !lfs_config_find_key(&key, name))
        return lfs_usage_error(arguments->command, "'%s' is no key; they are name and files", name);
    if (deletes && (!name || value))
        return lfs_usage_error(arguments->command, "--delete takes a KEY and no VALUE");

    LFS_AUTO(lfs_target) target = {0};
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[0], err));
    if (value || deletes)
        return change(arguments, &target, key, value, err);
    return show(arguments, &target, name ? &key : NULL, err);
}

static const lfs_command command = {
    .name = "config",
    .operands = "TARGET [KEY [VALUE]]",
    .fewest = 1,
    .most = 3,
    .summary = "Show or set how a table's files are named and listed",
    .details = "The settings are stored in the table, so every mount has them. A change is one commit.\n"
               "name is a column, or a template such as {label}/{id}.jpg.\n"
               "files is a list of columns to show as directories beside the file columns, such as caption:label.",
    .flags = {{.name = "delete", .letter = 'd', .help = "remove KEY"},
              LFS_FLAG_MESSAGE,
              LFS_FLAG_JSON,
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_config,
};

LFS_REGISTER_COMMAND(command, 165);
