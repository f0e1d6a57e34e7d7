#include "engine/ops/transfer/import.h"

#include "engine/base/text.h"
#include "engine/ops/transfer/samples/import_samples.h"
#include "fs/cli/progress.h"
#include "fs/cli/target.h"
#include "fs/host/log.h"

static void mention(const lfs_strings *names, const char *what, const char *advice)
{
    if (names->count)
        lfs_log(LOG_INFO, "%s: %s%s; %s", what, names->items[0], names->count > 1 ? " and others" : "", advice);
}

static void report_as_json(const lfs_import_result *result)
{
    json_t *columns = json_array();
    for (size_t i = 0; i < result->new_columns.count; i++)
        json_array_append_new(columns, json_pack("{s:o, s:o}", "name", lfs_json_text(result->new_columns.items[i]),
                                                 "type", lfs_json_text(result->new_types.items[i])));
    json_auto_t *summary = json_pack(
        "{s:b, s:o, s:I, s:I, s:I, s:I, s:I, s:o}", "committed", result->version != 0, "version",
        result->version ? json_integer((json_int_t)result->version) : json_null(), "added", (json_int_t)result->added,
        "modified", (json_int_t)result->modified, "unchanged", (json_int_t)result->unchanged, "bytes",
        (json_int_t)result->bytes, "skipped", (json_int_t)result->side_files.count, "new_columns", columns);
    lfs_print_json(summary);
}

static void report_as_text(const lfs_import_result *result, bool is_dry_run)
{
    LFS_AUTO(lfs_buf) text = {0};
    for (size_t i = 0; i < result->new_columns.count; i++) {
        lfs_buf_add_str(&text, "New column ");
        lfs_add_printable(&text, result->new_columns.items[i]);
        lfs_buf_add_str(&text, ": ");
        lfs_add_printable(&text, result->new_types.items[i]);
        lfs_buf_add_str(&text, "\n");
    }
    if (result->version)
        lfs_buf_printf(&text, "Committed version %" PRIu64 ": ", result->version);
    else
        lfs_buf_add_str(&text, is_dry_run ? "Would commit: " : "Nothing to commit: the table has it all\n");
    if (result->version || is_dry_run)
        lfs_buf_printf(&text, "%" PRIu64 " added, %" PRIu64 " modified, %" PRIu64 " unchanged, %s %s\n", result->added,
                       result->modified, result->unchanged, lfs_size_format(result->bytes).text,
                       is_dry_run ? "to write" : "written");
    lfs_print_text(&text);
}

static int run_import(const lfs_arguments *arguments, lfs_error *err)
{
    const char *folders = lfs_flag_value(arguments, "folders");
    bool takes_samples = folders || lfs_flag_value(arguments, "samples");
    LFS_AUTO(lfs_target) target = {.may_be_new = takes_samples};
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[1], err));
    LFS_AUTO(lfs_meter) meter = {.bytes = &target.dataset->root.store->stats.bytes_written};
    LFS_AUTO(lfs_import_result) result = {0};
    lfs_import_request request = {.dataset = target.dataset,
                                  .branch = target.branch,
                                  .source = arguments->operands[0],
                                  .message = lfs_flag_value(arguments, "message"),
                                  .column = lfs_flag_value(arguments, "column"),
                                  .folders = folders,
                                  .keeps_side_files = lfs_flag_value(arguments, "side-files") != NULL,
                                  .is_dry_run = lfs_flag_value(arguments, "dry-run") != NULL,
                                  .progress = &meter.progress};
    lfs_meter_start(&meter, "Importing");
    LFS_TRY(takes_samples ? lfs_import_samples(&result, &request, err) : lfs_import(&result, &request, err));
    lfs_meter_clear(&meter);
    lfs_target_changed(&target);
    mention(&result.side_files, "left out as side files", "--side-files keeps them");
    mention(&result.conflict_copies, "imported, but named as a sync tool's conflict copy", "remove what is not meant");
    if (result.took_snapshot)
        lfs_log(LOG_INFO,
                "%s is a snapshot, so its schema.json and its columns' folders became files; import one of those "
                "folders, or use `lancefs copy`",
                request.source);
    if (lfs_flag_value(arguments, "json"))
        report_as_json(&result);
    else
        report_as_text(&result, request.is_dry_run);
    return 0;
}

static const lfs_command command = {
    .name = "import",
    .operands = "DIR|FILE TARGET [-m MESSAGE]",
    .fewest = 2,
    .most = 2,
    .summary = "Copy files, or samples with their values, into a table as one commit",
    .details = "A name that exists keeps its row, what has not changed is not written, and nothing is removed.\n"
               "With --samples, it also takes a tar FILE, - for a tar on standard input, or a directory of tar files.\n"
               "Values come from STEM.json, metadata.jsonl or metadata.csv, and a missing dataset or column is made.\n"
               "Staged work is neither used nor touched.",
    .flags = {LFS_FLAG_MESSAGE,
              {.name = "samples", .help = "one row for each stem, and one column for each extension"},
              {.name = "folders", .value = "COLUMN", .help = "the same, with each file's first directory in COLUMN"},
              {.name = "column", .value = "COLUMN", .help = "the column for the files, or for each sample's first"},
              {.name = "dry-run", .letter = 'n', .help = "only say what would be done"},
              {.name = "side-files", .help = "also take .DS_Store, ._NAME, Thumbs.db, @eaDir and the like"},
              LFS_FLAG_JSON,
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_import,
};

LFS_REGISTER_COMMAND(command, 80);
