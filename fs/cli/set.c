#include <stdio.h>

#include "engine/ops/records/records.h"
#include "fs/cli/row_choice.h"
#include "fs/cli/target.h"
#include "fs/vfs/control.h"

static int stage_records(json_t **result, lfs_target *target, lfs_span bytes, const char *key, lfs_error *err)
{
    LFS_AUTO(lfs_buf) text = {0};
    if (lfs_records_decode(&text, bytes, err) < 0) {
        err->rejected = true;
        return lfs_error_result(err);
    }
    json_t *request = json_pack("{s:s, s:o}", "op", "set", "text", lfs_control_bytes(lfs_buf_span(&text)));
    if (key)
        json_object_set_new(request, "key", lfs_control_bytes(lfs_span_str(key)));
    return lfs_target_ask(result, target, request, err);
}

static int stage_file(json_t **result, lfs_target *target, const lfs_arguments *arguments, lfs_error *err)
{
    const char *file = arguments->operands[1];
    LFS_AUTO(lfs_buf) bytes = {0};
    LFS_TRY(lfs_read_input(&bytes, file, LFS_MAX_RECORDS_BYTES, err));
    if (stage_records(result, target, lfs_buf_span(&bytes), lfs_flag_value(arguments, "key"), err) < 0)
        return lfs_error_wrap(err, "nothing was staged from %s", lfs_input_label(file));
    return 0;
}

static int stage_flags(json_t **result, lfs_target *target, const lfs_arguments *arguments, lfs_error *err)
{
    json_t *edits = json_array();
    json_auto_t *request = json_pack("{s:s, s:o}", "op", "set_in_rows", "edits", edits);
    LFS_EACH (value, lfs_flag_values(arguments, "value")) {
        size_t length = strcspn(*value, "=");
        json_array_append_new(edits, json_pack("{s:o, s:o}", "column", lfs_control_bytes(lfs_span_of(*value, length)),
                                               "text", lfs_control_bytes(lfs_span_str(*value + length + 1))));
    }
    LFS_EACH (column, lfs_flag_values(arguments, "null"))
        json_array_append_new(edits, json_pack("{s:o}", "column", lfs_control_bytes(lfs_span_str(*column))));
    LFS_TRY(lfs_request_add_chosen_rows(request, target, arguments, err));
    return lfs_target_ask(result, target, json_incref(request), err);
}

/* NULL if they fit together. */
static const char *complaint_about(const lfs_arguments *arguments)
{
    bool has_values = lfs_flag_value(arguments, "value") || lfs_flag_value(arguments, "null");
    if (lfs_operand(arguments, 1))
        return has_values || lfs_chooses_rows(arguments)
                   ? "a FILE names its own rows and values, so it goes only with --key"
                   : NULL;
    if (!has_values)
        return "give a FILE, or --value or --null";
    LFS_EACH (value, lfs_flag_values(arguments, "value"))
        if (!strchr(*value, '='))
            return "--value takes COLUMN=VALUE";
    return lfs_flag_value(arguments, "key") ? "--key goes with a FILE" : NULL;
}

static int run_set(const lfs_arguments *arguments, lfs_error *err)
{
    const char *complaint = complaint_about(arguments);
    if (complaint)
        return lfs_usage_error(arguments->command, "%s", complaint);
    LFS_AUTO(lfs_target) target = {0};
    json_auto_t *result = NULL;
    bool has_file = lfs_operand(arguments, 1) != NULL;
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[0], err));
    LFS_TRY(has_file ? stage_file(&result, &target, arguments, err) : stage_flags(&result, &target, arguments, err));
    json_int_t values = json_integer_value(json_object_get(result, "values"));
    json_int_t rows = json_integer_value(json_object_get(result, "rows"));
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(result);
    else if (values)
        printf("Staged %lld value%s in %lld row%s\n", values, values == 1 ? "" : "s", rows, rows == 1 ? "" : "s");
    else
        printf("Nothing to stage: %s\n", has_file ? "the rows have these values" : "no chosen row has another value");
    return 0;
}

static const lfs_command command = {
    .name = "set",
    .operands = "TARGET [FILE]",
    .fewest = 1,
    .most = 2,
    .summary = "Stage column values from CSV or JSON Lines, or one value for many rows",
    .details = "FILE is - for standard input. A record names its file in _name, name, path or file, with or without\n"
               "the column's directory; or its row by the naming rule's columns, the primary key, id or --key.\n"
               "An empty cell is null. An unknown row, or a value that does not fit, exits with 3 and stages nothing.\n"
               "Without a FILE, --value and --null apply to the chosen rows, or else to all.",
    .flags = {{.name = "key", .value = "COLUMN", .help = "find FILE's rows by this column, or by _rowid"},
              {.name = "value", .value = "COLUMN=VALUE", .help = "stage this value; repeatable"},
              {.name = "null", .value = "COLUMN", .help = "stage a null; repeatable"},
              LFS_FLAGS_CHOOSING_ROWS,
              LFS_FLAG_JSON,
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_set,
};

LFS_REGISTER_COMMAND(command, 90);
