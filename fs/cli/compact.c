#include "engine/ops/compact/compact.h"

#include <stdio.h>

#include "engine/base/text.h"
#include "fs/cli/progress.h"
#include "fs/cli/target.h"

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Before anything is written, so that there is time to interrupt. */
static void print_warnings(const lfs_compaction *plan, FILE *stream)
{
    LFS_AUTO(lfs_buf) text = {0};
    if (plan->renamed_files)
        lfs_buf_printf(&text, "Names will change for up to %" PRIu64 " file%s, named by row id or by winning a clash\n",
                       plan->renamed_files, plural(plan->renamed_files));
    LFS_EACH (index, &plan->indices) {
        lfs_buf_add_str(&text, "Index ");
        lfs_add_printable(&text, *index);
        lfs_buf_add_str(&text, " will cover less, and Lance will scan the rest until optimize_indices is run\n");
    }
    if (plan->skipped_fragments) {
        lfs_buf_printf(&text, "Skipping %" PRIu64 " fragment%s, since lancefs cannot write column ",
                       plan->skipped_fragments, plural(plan->skipped_fragments));
        lfs_add_printable(&text, plan->unwritable->path);
        lfs_buf_add_str(&text, "; use Lance's compact_files\n");
    }
    fputs(lfs_buf_str(&text), stream);
    fflush(stream);
}

static void print_json(const lfs_compaction *plan, bool is_dry_run, uint64_t version)
{
    json_t *indices = json_array();
    LFS_EACH (index, &plan->indices)
        json_array_append_new(indices, lfs_json_text(*index));
    json_auto_t *report =
        json_pack("{s:b, s:b, s:o, s:I, s:I, s:I, s:I, s:I, s:o, s:I}", "dry_run", is_dry_run, "committed",
                  version != 0, "version", version ? json_integer((json_int_t)version) : json_null(), "old_fragments",
                  (json_int_t)plan->old_fragments, "new_fragments", (json_int_t)plan->new_fragments, "rows",
                  (json_int_t)plan->rows, "deleted_rows", (json_int_t)plan->deleted_rows, "renamed_files",
                  (json_int_t)plan->renamed_files, "indices_covering_less", indices, "skipped_fragments",
                  (json_int_t)plan->skipped_fragments);
    lfs_print_json(report);
}

static void print_summary(const lfs_compaction *plan, uint64_t version)
{
    if (!plan->old_fragments) {
        printf("Nothing %sto compact\n", plan->skipped_fragments ? "else " : "");
        return;
    }
    printf("%s %" PRIu64 " fragment%s into %" PRIu64 ", leaving out %" PRIu64 " deleted row%s",
           version ? "Compacted" : "Would compact", plan->old_fragments, plural(plan->old_fragments),
           plan->new_fragments, plan->deleted_rows, plural(plan->deleted_rows));
    if (version)
        printf(", in version %" PRIu64, version);
    printf("\n");
}

static int run_compact(const lfs_arguments *arguments, lfs_error *err)
{
    bool is_dry_run = lfs_flag_value(arguments, "dry-run");
    bool wants_json = lfs_flag_value(arguments, "json");
    LFS_AUTO(lfs_target) target = {0};
    LFS_AUTOUNREF lfs_snapshot *head = NULL;
    LFS_AUTO(lfs_compaction) plan = {0};
    LFS_TRY(lfs_target_open(&target, arguments, arguments->operands[0], err));
    LFS_TRY(lfs_snapshot_open_head(&head, target.dataset, target.branch, err));
    LFS_TRY(lfs_compaction_plan(&plan, head, err));
    print_warnings(&plan, wants_json ? stderr : stdout);

    uint64_t version = 0;
    if (!is_dry_run) {
        LFS_AUTO(lfs_meter) meter = {0};
        lfs_meter_start(&meter, "Compacting");
        const char *message = lfs_flag_value(arguments, "message") ?: "Compact";
        LFS_TRY(lfs_compaction_run(&version, &plan, head, message, &meter.progress, err));
        lfs_target_changed(&target);
    }
    if (wants_json)
        print_json(&plan, is_dry_run, version);
    else
        print_summary(&plan, version);
    return 0;
}

static const lfs_command command = {
    .name = "compact",
    .operands = "TARGET",
    .fewest = 1,
    .most = 1,
    .summary = "Join small fragments and drop deleted rows, in one commit",
    .details =
        "Rows keep their values and stable ids. It says first if names will change, or an index will cover less.\n"
        "Older versions keep their files, so the space comes back only with `lancefs gc`.",
    .flags = {{.name = "dry-run", .letter = 'n', .help = "only say what it would do"},
              LFS_FLAG_MESSAGE,
              LFS_FLAG_JSON,
              LFS_FLAG_BRANCH,
              LFS_FLAG_OPTIONS},
    .run = run_compact,
};

LFS_REGISTER_COMMAND(command, 175);
