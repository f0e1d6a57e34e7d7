/* Walking the mount makes it cache the names, and it tells where each file's bytes are. This process then fetches
 * those into the disk cache that the two share. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "engine/base/parallel.h"
#include "engine/base/text.h"
#include "engine/prefetch/ranges.h"
#include "fs/cli/progress.h"
#include "fs/cli/target.h"
#include "fs/vfs/control.h"

enum {
    LOCATION_LIMIT = 16 << 10,
};

/* A shared object: what is wanted of one dataset. */
typedef struct {
    lfs_target target;
    char *directory; /* of its control file */
    lfs_ranges ranges;
} portion;

typedef struct {
    const lfs_arguments *arguments;
    lfs_progress *progress;
    LFS_VEC(portion *) portions;
    lfs_strings unlocated; /* files whose bytes are not one stored range, so that the mount must decode them */
    uint64_t files, bytes;
} plan;

static void portion_clear(void *object)
{
    portion *part = object;
    lfs_ranges_clear(&part->ranges);
    lfs_target_clear(&part->target);
    lfs_free(part->directory);
}

static void plan_clear(plan *all)
{
    LFS_EACH (part, &all->portions)
        lfs_unref(*part);
    lfs_free(LFS_MOVE(all->portions).items);
    lfs_strings_clear(&all->unlocated);
    all->unlocated = (lfs_strings){0};
}

static int portion_for(portion **out, plan *all, const char *path, lfs_error *err)
{
    LFS_AUTO(lfs_fd) control = -1;
    LFS_AUTOUNREF portion *part = lfs_shared_new(sizeof *part, portion_clear);
    LFS_TRY(lfs_find_control(&control, &part->directory, path, err));
    LFS_EACH (known, &all->portions) {
        if (strcmp((*known)->directory, part->directory) == 0) {
            *out = *known;
            return 0;
        }
    }
    LFS_TRY(lfs_target_open(&part->target, all->arguments, part->directory, err));
    *out = part;
    LFS_PUSH(&all->portions, LFS_MOVE(part));
    return 0;
}

/* *part is that of the directory's other files, or NULL. */
static int add_file(plan *all, portion **part, const char *path, lfs_error *err)
{
    char text[LOCATION_LIMIT];
    json_auto_t *location = NULL;
    ssize_t length = getxattr(path, "user.lancefs.location", text, sizeof text);
    if (length < 0 && errno != ENODATA)
        return errno == EOPNOTSUPP ? 0 : lfs_fail_errno(err, "cannot examine %s", path);
    /* Of the files with no location, those that are generated from a row are wanted too. */
    if (length < 0 && getxattr(path, "user.lancefs.rowid", NULL, 0) < 0)
        return 0;
    if (length >= 0)
        LFS_TRY(lfs_json_parse(&location, lfs_span_of(text, (size_t)length), err));
    if (!*part)
        LFS_TRY(portion_for(part, all, path, err));
    const lfs_target *target = &(*part)->target;
    const json_t *offset = json_object_get(location, "offset"), *size = json_object_get(location, "length");
    all->files++;
    lfs_progress_add(all->progress, 1, 0);
    if (json_is_integer(offset)) {
        lfs_stored_range range = {.start = (uint64_t)json_integer_value(offset)};
        range.end = range.start + (uint64_t)json_integer_value(size);
        LFS_TRY(lfs_source_locate(&range.object, target->source, target->dataset->root.store,
                                  lfs_json_get_str(location, "object") ?: "", err));
        lfs_ranges_add(&(*part)->ranges, range);
        return 0;
    }
    if (target->dataset->root.store->traits.has_block_cache)
        LFS_PUSH(&all->unlocated, lfs_strdup(path));
    return 0;
}

static int read_directory(lfs_strings *files, lfs_strings *directories, const char *path, lfs_error *err)
{
    DIR *stream = lfs_open_directory(path);
    if (!stream)
        return lfs_fail_errno(err, "cannot list %s", path);
    for (const struct dirent *entry; errno = 0, (entry = readdir(stream));) {
        /* One of unknown type could not be examined, and says why when it is asked for its location. */
        if (entry->d_type != DT_LNK && lfs_path_is_clean(entry->d_name))
            LFS_PUSH(entry->d_type == DT_DIR ? directories : files, lfs_path_join(path, entry->d_name));
    }
    int result = errno ? lfs_fail_errno(err, "cannot list %s", path) : 0;
    closedir(stream);
    return result;
}

static bool is_branch_directory(const char *path, const char *latest)
{
    struct stat status;
    if (lstat(latest, &status) < 0 || !S_ISLNK(status.st_mode))
        return false;
    LFS_AUTO(lfs_fd) control = lfs_open_control(path);
    LFS_AUTOFREE char *versions = lfs_path_join(path, "versions");
    return control >= 0 && access(versions, F_OK) == 0;
}

static int add_directory(plan *all, portion *part, const char *path, lfs_error *err)
{
    LFS_AUTO(lfs_strings) files = {0}, directories = {0};
    LFS_AUTOFREE char *latest = lfs_path_join(path, "latest");
    if (is_branch_directory(path, latest))
        return add_directory(all, NULL, latest, err);
    LFS_TRY(read_directory(&files, &directories, path, err));
    LFS_EACH (file, &files)
        LFS_TRY(add_file(all, &part, *file, err));
    LFS_EACH (directory, &directories)
        LFS_TRY(add_directory(all, part, *directory, err));
    return 0;
}

static int add_operand(plan *all, const char *path, lfs_error *err)
{
    struct stat status;
    LFS_AUTO(lfs_fd) control = -1;
    LFS_TRY(lfs_find_control(&control, NULL, path, err));
    if (stat(path, &status) < 0)
        return lfs_fail_errno(err, "cannot use %s", path);
    return S_ISDIR(status.st_mode) ? add_directory(all, NULL, path, err) : add_file(all, &(portion *){NULL}, path, err);
}

/* More than fits would only push its own start out again. */
static int check_room(plan *all, lfs_error *err)
{
    uint64_t room = UINT64_MAX;
    LFS_EACH (part, &all->portions) {
        uint64_t bytes = lfs_ranges_coalesce(&(*part)->ranges);
        uint64_t own = lfs_disk_room_for_blocks(&(*part)->target.source->options.store);
        all->bytes += bytes;
        room = bytes ? LFS_MIN(room, own) : room;
    }
    if (all->bytes > room)
        return lfs_fail(err, ENOSPC,
                        "the files come to %s, and the disk cache has room for %s; name fewer, or mount with a larger "
                        "-o cache_size=",
                        lfs_size_format(all->bytes).text, lfs_size_format(room).text);
    return 0;
}

/* The mount decodes a whole value to give any part of it. */
static int read_first_byte(size_t index, void *context, lfs_error *err)
{
    const char *path = ((const lfs_strings *)context)->items[index];
    LFS_AUTO(lfs_fd) fd = lfs_open(path, O_RDONLY, 0);
    return fd < 0 || read(fd, &(char){0}, 1) < 0 ? lfs_fail_errno(err, "cannot read %s", path) : 0;
}

static int run_prefetch(const lfs_arguments *arguments, lfs_error *err)
{
    LFS_AUTO(lfs_meter) listing = {0}, fetching = {0};
    LFS_AUTO(plan) all = {.arguments = arguments, .progress = &listing.progress};
    lfs_meter_start(&listing, "Listing");
    for (size_t i = 0; i < arguments->operand_count; i++)
        LFS_TRY(add_operand(&all, arguments->operands[i], err));
    lfs_meter_clear(&listing);
    LFS_TRY(check_room(&all, err));
    lfs_progress_expect(&fetching.progress, 0, all.bytes);
    lfs_meter_start(&fetching, "Fetching");
    LFS_EACH (part, &all.portions) {
        lfs_ranges_split(&(*part)->ranges);
        LFS_TRY(lfs_ranges_fetch(&(*part)->ranges, LFS_PREFETCH_KEEP, &fetching.progress, err));
    }
    LFS_TRY(
        lfs_parallel(all.unlocated.count, lfs_service_traits.parallel_requests, read_first_byte, &all.unlocated, err));
    bool has_fetched = all.bytes || all.unlocated.count;
    lfs_meter_clear(&fetching);
    json_auto_t *report = json_pack("{s:I, s:I}", "files", (json_int_t)all.files, "bytes", (json_int_t)all.bytes);
    if (lfs_flag_value(arguments, "json"))
        lfs_print_json(report);
    else if (!has_fetched)
        printf("Nothing to fetch: there are no remote files there\n");
    else
        printf("Prefetched %" PRIu64 " file%s%s%s\n", all.files, all.files == 1 ? "" : "s", all.bytes ? ", " : "",
               all.bytes ? lfs_size_format(all.bytes).text : "");
    return 0;
}

static const lfs_command command = {
    .name = "prefetch",
    .operands = "PATH...",
    .fewest = 1,
    .most = SIZE_MAX,
    .summary = "Bring the names and bytes of remote files into the disk cache",
    .details = "PATH is any file or directory in a mount. A dataset's or branch's directory stands for its latest/.",
    .flags = {LFS_FLAG_JSON},
    .run = run_prefetch,
};

LFS_REGISTER_COMMAND(command, 190);
