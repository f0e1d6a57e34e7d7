#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/descriptors.h"
#include "engine/base/text.h"
#include "engine/store/http/rate_limit.h"
#include "engine/tree/view_path.h"
#include "fs/cli/command.h"
#include "fs/cli/complete.h"
#include "fs/cli/mount_helper.h"
#include "fs/fuse/holder.h"
#include "fs/host/log.h"

static void print_help(FILE *stream)
{
    fprintf(stream, "usage: lancefs COMMAND [ARGUMENT...]\n\nMounts Lance datasets as directories.\n\n");
    for (size_t i = 0; lfs_command_at(i); i++)
        fprintf(stream, "  %-9s %s\n", lfs_command_at(i)->name, lfs_command_at(i)->summary);
    fprintf(stream,
            "\n  lancefs init photos.lance && mkdir mnt && lancefs mount photos.lance mnt\n"
            "  cp -r ~/Pictures mnt/staging/files/ && echo 'First import' > mnt/commit\n\n"
            "`lancefs COMMAND --help` says more, `lancefs help views` lists the directories that filter and search,\n"
            "and `lancefs --version` gives the release.\n"
            "Exit status: 0 done, 1 failed, 2 usage, 3 conflict or rejected.\n");
}

static void print_views(void)
{
    printf("A view is a directory of some rows. These are unlisted, in every snapshot, in staging/, and in each "
           "other:\n\n");
    for (size_t i = 0; lfs_view_kind_at(i); i++) {
        const lfs_view_kind *kind = lfs_view_kind_at(i);
        LFS_AUTOFREE char *path = lfs_path_join(kind->name, kind->usage);
        printf("  %-19s %s\n", path, kind->help);
    }
    printf("\nEach holds what a snapshot does, with .columns, .samples, .rowid and .rows.jsonl.\n"
           "Where a view has an order, each name starts with its rank. `status` explains an \"Invalid argument\".\n"
           "In staging/, writing, rm and setfattr act on the rows, and moving a file under .by sets the column.\n"
           "The last commit's values decide which rows a view has there, and it has no .rowid or .rows.jsonl.\n\n"
           "  ls \"mnt/latest/.where/score < 0.2 AND split = 'train'/image\"\n"
           "  ls mnt/latest/.near/vector/17/.first/20/image\n"
           "  ls mnt/latest/.shuffle/42/.shard/0-of-8/.by/label/image\n"
           "  mv mnt/staging/.by/label/image/_none/a.jpg mnt/staging/.by/label/image/cat/\n");
}

/* A closed one would be taken by the next file that is opened, which would then be printed to. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            return;
}

static int run(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    bool wants_help = strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0;
    if (wants_help && argc > 2 && lfs_command_named(argv[2]))
        return lfs_command_main(lfs_command_named(argv[2]), 2, (char *[]){argv[2], "--help", NULL});
    if (wants_help && argc > 2 && strcmp(argv[2], "views") == 0) {
        print_views();
        return 0;
    }
    if (wants_help || argc < 2) {
        print_help(wants_help ? stdout : stderr);
        return wants_help ? 0 : LFS_EXIT_USAGE;
    }
    if (strcmp(name, "--version") == 0 || strcmp(name, "-V") == 0)
        return lfs_print_version();
    if (strcmp(name, "--complete") == 0)
        return lfs_complete((size_t)argc - 2, argv + 2);
    const lfs_command *command = lfs_command_named(strcmp(name, "unmount") == 0 ? "umount" : name);
    if (command)
        return lfs_command_main(command, argc - 1, argv + 1);
    fprintf(stderr, "lancefs: unknown %s '%s'; `lancefs --help` lists the commands\n",
            *name == '-' ? "option" : "command", name);
    return LFS_EXIT_USAGE;
}

/* What is staged or half committed survives this, as it does a kill. */
static void end_for_lack_of_memory(void)
{
    lfs_log_last_words("out of memory; raise the process's limit, or give a smaller -o memory=");
    _exit(EXIT_FAILURE);
}

static void report_rate_limit(lfs_span host, int64_t seconds)
{
    lfs_log(LOG_WARNING, "%.*s limits requests (HTTP 429); waiting %" PRId64 " s", LFS_SPAN_ARGS(host), seconds);
}

int main(int argc, char **argv)
{
    /* Buffers of up to a megabyte come and go with each request; above this size they would be mapped each time. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    /* Each thread's heap would grow to the size of the caches, as they take turns filling them. */
    mallopt(M_ARENA_MAX, 2);
    lfs_set_out_of_memory_handler(end_for_lack_of_memory);
    lfs_set_rate_limit_observer(report_rate_limit);
    lfs_descriptor_limit_raise();
    fill_standard_descriptors();
    if (argc == 1 && strcmp(argv[0], LFS_HOLDER_NAME) == 0)
        return lfs_holder_main();
    bool is_helper = argc > 0 && lfs_after_prefix(lfs_path_leaf(argv[0]), "mount.");
    return is_helper ? lfs_mount_helper(argc, argv) : run(argc, argv);
}
