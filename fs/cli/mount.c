#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/base/fileio.h"
#include "engine/base/text.h"
#include "fs/cli/command.h"
#include "fs/cli/mount_table.h"
#include "fs/cli/notify.h"
#include "fs/cli/row_choice.h"
#include "fs/cli/settings.h"
#include "fs/fuse/session.h"
#include "fs/host/log.h"
#include "fs/vfs/control.h"

/* A killed daemon leaves a mount that answers nothing, and is only in the way. */
static int clear_mount_point(const char *path, lfs_error *err)
{
    LFS_AUTOFREE char *mounted = NULL;
    struct statvfs ignored;
    LFS_TRY(lfs_mounted_source(&mounted, path, err));
    if (!mounted)
        return 0;
    if (statvfs(path, &ignored) == 0 || (errno != ENOTCONN && errno != ECONNABORTED))
        return lfs_fail(err, EBUSY,
                        "the mount point %s is busy: %s is already mounted there; `lancefs umount` frees it", path,
                        mounted);
    lfs_log(LOG_INFO, "clearing the mount that a dead daemon left at %s", path);
    return lfs_unmount(path, true, err);
}

static int prepare_mount_point(char **out, const char *spelling, lfs_error *err)
{
    struct stat status;
    LFS_TRY(lfs_mount_point_path(out, spelling, err));
    LFS_TRY(clear_mount_point(*out, err));
    if (stat(*out, &status) == 0)
        return S_ISDIR(status.st_mode) ? 0 : lfs_fail(err, ENOTDIR, "the mount point %s is not a directory", spelling);
    if (errno == ENOENT)
        return lfs_fail(err, ENOENT, "the mount point %s does not exist; make it with mkdir", spelling);
    return lfs_fail_errno(err, "cannot use the mount point %s", spelling);
}

/* The daemon would wait for itself. */
static int check_nothing_is_covered(const char *mount_point, const lfs_source *source, lfs_error *err)
{
    const char *const needed[] = {source->store->uri, source->options.state_dir, source->options.store.cache_dir};
    for (size_t i = 0; i < LFS_COUNT(needed); i++)
        if (lfs_path_below(needed[i], mount_point))
            return lfs_fail(err, EINVAL, "the mount would hide %s, which it needs; choose another mount point",
                            needed[i]);
    return 0;
}

static json_t *describe_mount(const lfs_source *source, const lfs_settings *settings)
{
    json_t *options = json_array();
    LFS_EACH (option, &settings->for_commands)
        json_array_append_new(options, json_pack("{s:o}", "text", lfs_control_bytes(lfs_span_str(*option))));
    return json_pack("{s:o, s:o}", "source", lfs_control_bytes(lfs_span_str(source->store->uri)), "options", options);
}

/* The daemon would keep its caller's pipes and locks for as long as it lives. */
static void close_inherited_files(int kept)
{
    syscall(SYS_close_range, STDERR_FILENO + 1, kept - 1, 0);
    syscall(SYS_close_range, kept + 1, ~0U, 0);
}

/* It stays in its caller's process group until now, since an automounter blocks all others at the mount point. */
static void detach(lfs_fd *ready_fd)
{
    LFS_AUTO(lfs_fd) nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    setsid();
    lfs_log_to_syslog();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    if (chdir("/") < 0 || write(*ready_fd, "", 1) < 0)
        lfs_log(LOG_WARNING, "cannot tell the mount command that the mount is ready");
    lfs_fd_clear(ready_fd);
}

typedef struct {
    const char *uri, *mount_point;
    lfs_fd *ready_fd; /* the pipe that the waiting command reads; negative in the foreground */
} announcement;

static void announce_ready(void *context)
{
    const announcement *mounted = context;
    if (*mounted->ready_fd >= 0)
        detach(mounted->ready_fd);
    else
        lfs_notify_service_manager("READY=1");
    lfs_log(LOG_INFO, "mounted %s on %s", mounted->uri, mounted->mount_point);
}

static int serve(const lfs_arguments *arguments, lfs_fd *ready_fd, lfs_error *err)
{
    LFS_AUTO(lfs_settings) settings = {0};
    LFS_AUTOUNREF lfs_source *source = NULL;
    LFS_AUTOFREE char *mount_point = NULL;
    LFS_TRY(lfs_settings_parse(&settings, &arguments->option_lists, err));
    lfs_log_set_level(settings.log_level);
    LFS_AUTOUNREF lfs_view *view = NULL;
    if (settings.rows_file)
        LFS_TRY(lfs_view_of_row_file(&view, settings.rows_file, err));
    settings.engine.read_only |= view != NULL;
    LFS_TRY(prepare_mount_point(&mount_point, arguments->operands[1], err));
    LFS_TRY(lfs_source_open(&source, arguments->operands[0], &settings.engine, err));
    LFS_TRY(check_nothing_is_covered(mount_point, source, err));
    source->options.read_only |= !lfs_store_is_writable(source->store);

    json_auto_t *description = describe_mount(source, &settings);
    lfs_vfs *vfs;
    const char *subdir = lfs_flag_value(arguments, "subdir");
    lfs_vfs_config shown = {.subdir = subdir ? subdir : settings.subdir,
                            .view = view,
                            .mount_point = mount_point,
                            .autocommit = settings.autocommit,
                            .autocommit_max = settings.autocommit_max,
                            .autocompact = settings.autocompact,
                            .description = description};
    LFS_TRY(lfs_vfs_new(&vfs, source, &shown, err));
    lfs_log(LOG_DEBUG, "state is in %s, and the cache in %s", source->options.state_dir,
            source->options.store.cache_dir);
    announcement mounted = {.uri = source->store->uri, .mount_point = mount_point, .ready_fd = ready_fd};
    lfs_fuse_config config = {.mount_point = mount_point,
                              .source_name = source->store->uri,
                              .options = &settings.fuse_options,
                              .read_only = source->options.read_only,
                              .preloads =
                                  !source->store->traits.has_block_cache && !source->options.store.never_guesses,
                              .shares_cores = !settings.keeps_own_core,
                              .store = &source->store->traits,
                              .ready = announce_ready,
                              .context = &mounted};
    int result = lfs_fuse_serve(vfs, &config, err);
    lfs_vfs_free(vfs);
    if (result == 0)
        lfs_log(LOG_INFO, "unmounted %s", mount_point);
    return result;
}

/* The child does all the work, so that no connection or thread crosses the fork. It reports its own failure. */
static int run_mount(const lfs_arguments *arguments, lfs_error *err)
{
    int ready[2], status;
    if (lfs_flag_value(arguments, "foreground"))
        return serve(arguments, &(lfs_fd){-1}, err);
    pid_t daemon = pipe2(ready, O_CLOEXEC) < 0 ? -1 : fork();
    if (daemon < 0)
        return lfs_fail_errno(err, "cannot start the daemon");
    close(ready[daemon ? 1 : 0]);
    if (daemon == 0) {
        close_inherited_files(ready[1]);
        return serve(arguments, &ready[1], err);
    }
    if (read(ready[0], &(char){0}, 1) == 1)
        return 0;
    if (waitpid(daemon, &status, 0) < 0 || !WIFEXITED(status) || !WEXITSTATUS(status))
        return lfs_fail(err, EIO, "the daemon ended before the mount was ready; run it with -f to see why");
    return WEXITSTATUS(status);
}

static const lfs_command command = {
    .name = "mount",
    .operands = "SOURCE DIR [-f] [-o OPTS]",
    .fewest = 2,
    .most = 2,
    .summary = "Mount a dataset, or a directory of them",
    .details =
        "Returns once the mount is usable.\n"
        "SOURCE is a path, or a file://, s3://, gs://, az://, abfss://, hf://, http(s):// or rest+http(s):// URI.",
    .flags = {{"foreground", 'f', NULL, "stay in the foreground, and log to the terminal"},
              {"subdir", 0, "PATH", "as -o subdir=, but commas and backslashes are plain"},
              {"options", 'o', "OPTS", "see below"}},
    .run = run_mount,
};

LFS_REGISTER_COMMAND(command, 20);
