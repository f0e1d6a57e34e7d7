#include "engine/ops/copy/copy.h"

#include "engine/base/text.h"
#include "fs/cli/progress.h"
#include "fs/cli/row_choice.h"
#include "fs/cli/target.h"

static void add_count(lfs_buf *text, uint64_t count, const char *one, const char *several)
{
    lfs_buf_printf(text, "%" PRIu64 " %s", count, count == 1 ? one : several);
}

static void print_report(const lfs_copy_report *report, const char *destination, const lfs_arguments *arguments)
{
    LFS_AUTO(lfs_buf) text = {0};
    lfs_buf_add_str(&text, "Copied ");
    if (lfs_chooses_rows(arguments)) {
        add_count(&text, report->rows, "row", "rows");
    } else if (lfs_flag_value(arguments, "history")) {
        add_count(&text, report->versions, "version, ", "versions, ");
        add_count(&text, report->tags, "tag and ", "tags and ");
        add_count(&text, report->branches, "branch", "branches");
    } else {
        lfs_buf_printf(&text, "version %" PRIu64, report->head);
    }
    lfs_buf_add_str(&text, " to ");
    lfs_add_printable(&text, destination);
    lfs_buf_add_str(&text, ": ");
    add_count(&text, report->files, "file, ", "files, ");
    lfs_buf_printf(&text, "%s\n", lfs_size_format(report->bytes).text);
    if (report->resumed_files)
        add_count(&text, report->resumed_files, "file was there already\n", "files were there already\n");
    if (report->has_external_blobs)
        lfs_buf_add_str(&text, "External blobs were not copied, and still refer to their URIs\n");
    lfs_print_text(&text);
}

static void print_json(const lfs_copy_report *report, const char *destination, const lfs_arguments *arguments)
{
    json_auto_t *document =
        json_pack("{s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:b}", "destination", lfs_json_text(destination), "version",
                  (json_int_t)report->head, "versions", (json_int_t)report->versions, "tags", (json_int_t)report->tags,
                  "branches", (json_int_t)report->branches, "files", (json_int_t)report->files, "bytes",
                  (json_int_t)report->bytes, "resumed_files", (json_int_t)report->resumed_files, "external_blobs",
                  report->has_external_blobs);
    if (lfs_chooses_rows(arguments))
        json_object_set_new(document, "rows", json_integer((json_int_t)report->rows));
    lfs_print_json(document);
}

/* What is read once would only push other blocks out of the disk cache. Chosen rows are read in pieces, which share
 * blocks. */
static int open_source(lfs_target *target, const lfs_arguments *arguments, lfs_error *err)
{
    LFS_AUTO(lfs_strings) lists = {0};
    if (!lfs_chooses_rows(arguments))
        LFS_PUSH(&lists, lfs_strdup("cache_size=0"));
    LFS_EACH (list, &arguments->option_lists)
        LFS_PUSH(&lists, lfs_strdup(*list));
    lfs_arguments uncached = *arguments;
    uncached.option_lists = lists;
    return lfs_target_open(target, &uncached, arguments->operands[0], err);
}

/* A mount's own options are not the destination's: it may be read-only, or anonymous. */
static int open_destination(lfs_target *target, const lfs_arguments *arguments, lfs_error *err)
{
    const char *spelling = arguments->operands[1];
    char *own = (char *)lfs_flag_value(arguments, "destination-options");
    lfs_strings own_list = {.items = &own, .count = 1};
    LFS_TRY(lfs_settings_parse(&target->settings, own ? &own_list : &arguments->option_lists, err));
    LFS_TRY(lfs_source_open(&target->source, spelling, &target->settings.engine, err));
    if (target->source->rest)
        return lfs_fail(err, EINVAL, "%s is a catalog; give a path or the URI of a place in storage", spelling);
    target->dataset = lfs_dataset_at(target->source, target->source->store, "");
    return 0;
}

static int copy_chosen_rows(lfs_copy_report *out, lfs_dataset *source, lfs_dataset *destination,
                            const lfs_revision *revision, lfs_progress *progress, const lfs_arguments *arguments,
                            lfs_error *err)
{
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_AUTOUNREF lfs_selection *selection = NULL;
    LFS_TRY(lfs_tree_open(&tree, source, revision->branch, &revision->version, err));
    LFS_TRY(lfs_tree_choose_rows(&tree, arguments, err));
    LFS_TRY(lfs_view_select(&selection, tree->view, tree->snapshot, err));
    return lfs_copy_rows(out, selection, destination, progress, err);
}

static int run_copy(const lfs_arguments *arguments, lfs_error *err)
{
    const char *ref = lfs_operand(arguments, 2);
    bool with_history = lfs_flag_value(arguments, "history");
    if (with_history && (ref || lfs_flag_value(arguments, "branch")))
        return lfs_usage_error(arguments->command, "--history copies every version, so it takes no REF or --branch");
    if (with_history && lfs_chooses_rows(arguments))
        return lfs_usage_error(arguments->command, "--history copies every row, so it takes no flag that chooses some");
    LFS_AUTO(lfs_target) source = {0}, destination = {0};
    LFS_AUTO(lfs_revision) revision = {0};
    LFS_AUTO(lfs_meter) meter = {0};
    LFS_TRY(open_source(&source, arguments, err));
    LFS_TRY(open_destination(&destination, arguments, err));
    if (!with_history)
        LFS_TRY(lfs_revision_or_head(&revision, source.dataset, source.branch, ref, err));

    lfs_copy_options options = {.revision = with_history ? NULL : &revision, .progress = &meter.progress};
    lfs_copy_report report;
    lfs_meter_start(&meter, "Copying");
    if (lfs_chooses_rows(arguments))
        LFS_TRY(
            copy_chosen_rows(&report, source.dataset, destination.dataset, &revision, &meter.progress, arguments, err));
    else
        LFS_TRY(lfs_copy(&report, source.dataset, destination.dataset, &options, err));
    lfs_meter_clear(&meter);
    if (lfs_flag_value(arguments, "json"))
        print_json(&report, destination.dataset->uri, arguments);
    else
        print_report(&report, destination.dataset->uri, arguments);
    return 0;
}

static const lfs_command command = {
    .name = "copy",
    .operands = "SOURCE DESTINATION [REF]",
    .fewest = 2,
    .most = 3,
    .summary = "Copy a dataset to another place or store",
    .details =
        "The copy stands alone, with its indices. It holds REF, or SOURCE's head, as its main.\n"
        "DESTINATION must be new or empty. It opens only once it is whole; until then the same command resumes it.\n"
        "With --where, --rows, --near or --first it is a new table of those rows, with new row ids and no indices.",
    .flags = {{.name = "history", .help = "copy every version, tag and branch"},
              {.name = "destination-options", .value = "OPTS", .help = "options for DESTINATION, in place of -o"},
              LFS_FLAGS_CHOOSING_ROWS,
              LFS_FLAG_JSON,
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_copy,
};

LFS_REGISTER_COMMAND(command, 87);
