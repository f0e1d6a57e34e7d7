#include "engine/base/text.h"
#include "engine/ops/merge/merge_json.h"
#include "engine/ops/merge/service.h"
#include "engine/table/refs/refs.h"
#include "fs/cli/change_text.h"
#include "fs/cli/diff_text.h"
#include "fs/cli/progress.h"
#include "fs/cli/target.h"

enum {
    MOST_BLOCKERS_SHOWN = 100
};

static int merge_in_service(json_t **out, const lfs_arguments *arguments, const char *branch, lfs_error *err)
{
    LFS_AUTO(lfs_settings) settings = {0};
    if (lfs_flag_value(arguments, "message"))
        return lfs_usage_error(arguments->command, "a service takes no message");
    LFS_TRY(lfs_settings_parse(&settings, &arguments->option_lists, err));
    return lfs_service_merge(out, arguments->operands[0], &settings.engine.store, branch,
                             lfs_flag_value(arguments, "dry-run"), err);
}

static int merge_in_dataset(json_t **out, const lfs_arguments *arguments, const char *branch, lfs_error *err)
{
    LFS_AUTO(lfs_target) target = {0};
    LFS_AUTO(lfs_meter) meter = {0};
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[0], err));
    bool is_dry_run = lfs_flag_value(arguments, "dry-run");
    lfs_merge_request request = {.dataset = target.dataset,
                                 .branch = branch,
                                 .message = lfs_flag_value(arguments, "message"),
                                 .is_dry_run = is_dry_run,
                                 .omits_values = !is_dry_run && !lfs_flag_value(arguments, "json"),
                                 .progress = &meter.progress};
    LFS_AUTO(lfs_merge_report) report = {0};
    lfs_meter_start(&meter, "Merging");
    LFS_TRY(lfs_merge(&report, &request, err));
    lfs_target_changed(&target);
    *out = lfs_merge_report_to_json(&report);
    return 0;
}

static void add_string(lfs_buf *text, const char *string)
{
    lfs_add_visible(text, lfs_span_str(string));
}

static void add_blockers(lfs_buf *text, const json_t *blockers)
{
    for (size_t i = 0; i < LFS_MIN(json_array_size(blockers), MOST_BLOCKERS_SHOWN); i++) {
        const json_t *blocker = json_array_get(blockers, i);
        const char *name = lfs_json_get_str(blocker, "name");
        lfs_buf_printf(text, "  %s: ", lfs_json_get_str(blocker, "code"));
        add_string(text, name);
        lfs_buf_add_str(text, *name ? ": " : "");
        add_string(text, lfs_json_get_str(blocker, "message"));
        lfs_buf_add_str(text, "\n");
    }
    if (json_array_size(blockers) > MOST_BLOCKERS_SHOWN)
        lfs_buf_printf(text, "  and %zu more, which --json lists\n", json_array_size(blockers) - MOST_BLOCKERS_SHOWN);
}

/* A service's report and ours are shown alike, from their JSON. */
typedef struct {
    const char *status, *opening, *closing;
    bool is_rejection;
} outcome;

static const outcome *outcome_of(const json_t *report)
{
    static const outcome outcomes[] = {
        {.status = "merged", .opening = "Merged", .closing = ""},
        {.status = "ready", .opening = "Ready to merge", .closing = ""},
        {.status = "upToDate", .opening = "Nothing to merge from", .closing = ""},
        {.status = "rejected", .opening = "Cannot merge", .closing = "; nothing has changed", .is_rejection = true},
        {.status = "notImplemented", .opening = "The service cannot merge", .closing = "", .is_rejection = true},
        {.status = "unknown",
         .opening = "The service gave an unknown status for merging",
         .closing = "; `lancefs diff` shows where it stands",
         .is_rejection = true},
    };
    size_t i = 0;
    while (i + 1 < LFS_COUNT(outcomes) && !lfs_same_text(outcomes[i].status, lfs_json_get_str(report, "status")))
        i++;
    return &outcomes[i];
}

static void print_report(const json_t *report)
{
    LFS_AUTO(lfs_buf) text = {0};
    const outcome *result = outcome_of(report);
    const json_t *diff = json_object_get(report, "diff"), *notes = json_object_get(report, "notes");
    const json_t *version = json_object_get(report, "mainVersionAfter");
    bool is_ready = strcmp(result->status, "ready") == 0;
    if (is_ready)
        lfs_diff_text(&text, diff);
    lfs_buf_printf(&text, "%s ", result->opening);
    add_string(&text, lfs_json_get_str(report, "branch"));
    lfs_buf_add_str(&text, " into ");
    add_string(&text, lfs_json_get_str(report, "into"));
    if (version)
        lfs_buf_printf(&text, " as version %lld", json_integer_value(version));
    if (is_ready || strcmp(result->status, "merged") == 0) {
        lfs_buf_add_str(&text, ": ");
        lfs_diff_summary(&text, diff);
    } else {
        lfs_buf_printf(&text, "%s\n", result->closing);
    }
    add_blockers(&text, json_object_get(report, "blockers"));
    for (size_t i = 0; i < json_array_size(notes); i++) {
        lfs_buf_add_str(&text, "Note: ");
        add_string(&text, json_string_value(json_array_get(notes, i)));
        lfs_buf_add_str(&text, "\n");
    }
    lfs_print_text(&text);
}

static int run_merge(const lfs_arguments *arguments, lfs_error *err)
{
    json_auto_t *report = NULL;
    LFS_AUTOFREE char *branch = lfs_branch_from_component(arguments->operands[1]);
    if (strcmp(branch, "main") == 0)
        return lfs_usage_error(arguments->command, "main has no parent; name the branch that is to be merged");
    bool is_in_service = lfs_is_service_table(arguments->operands[0]);
    int result = is_in_service ? merge_in_service(&report, arguments, branch, err)
                               : merge_in_dataset(&report, arguments, branch, err);
    if (result != 0)
        return result;
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(report);
    else
        print_report(report);
    return outcome_of(report)->is_rejection ? LFS_EXIT_REJECTED : 0;
}

static const lfs_command command = {
    .name = "merge",
    .operands = "TARGET BRANCH",
    .fewest = 2,
    .most = 2,
    .summary = "Bring a branch's files and added columns to its parent",
    .details =
        "The merge is one commit, and the branch can go on and be merged again. If anything cannot be merged, "
        "nothing is,\nand the exit status is 3. TARGET may be db://DATABASE/TABLE in a LanceDB service, with the "
        "key in LANCEDB_API_KEY.",
    .flags = {{.name = "dry-run", .letter = 'n', .help = "show what would be merged, or what blocks it"},
              LFS_FLAG_MESSAGE,
              LFS_FLAG_JSON,
              LFS_FLAG_OPTIONS},
    .run = run_merge,
};

LFS_REGISTER_COMMAND(command, 140);
