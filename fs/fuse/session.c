#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "engine/base/cancel.h"
#include "engine/base/descriptors.h"
#include "engine/base/fileio.h"
#include "engine/base/text.h"
#include "engine/base/thread.h"
#include "fs/fuse/holder.h"
#include "fs/fuse/kernel_cache.h"
#include "fs/fuse/loop.h"
#include "fs/host/log.h"
#include "fs/host/mounts.h"

enum {
    ENTRIES_TO_HOLD = 50000 /* the kernel frees so many in a tenth of a second */
};

static void forward_log(enum fuse_log_level level, const char *format, va_list args)
{
    char text[1024];
    vsnprintf(text, sizeof text, format, args);
    text[strcspn(text, "\n")] = '\0';
    lfs_log((int)level, "%s", text);
}

/* A signal may arrive on any thread, some of which are older than the mount; so its handler only passes it on. */
static int signal_fd = -1;

static void pass_signal(LFS_UNUSED int number)
{
    int saved = errno;
    LFS_UNUSED ssize_t written = write(signal_fd, &(uint64_t){1}, sizeof(uint64_t));
    errno = saved;
}

static int catch_signals(lfs_error *err)
{
    static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
    signal_fd = eventfd(0, EFD_CLOEXEC);
    if (signal_fd < 0)
        return lfs_fail_errno(err, "cannot start");
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < LFS_COUNT(stopping); i++)
        sigaction(stopping[i], &(struct sigaction){.sa_handler = pass_signal, .sa_flags = SA_RESTART}, NULL);
    return 0;
}

static int check_device(lfs_error *err)
{
    LFS_AUTO(lfs_fd) device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (device >= 0)
        return 0;
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return lfs_fail(err, ENODEV,
                        "there is no /dev/fuse; run `modprobe fuse`, or give the container "
                        "--device /dev/fuse --cap-add SYS_ADMIN");
    if (errno == EACCES || errno == EPERM)
        return lfs_fail(err, errno, "cannot open /dev/fuse: %s; it should have mode 0666", strerror(errno));
    return lfs_fail_errno(err, "cannot open /dev/fuse");
}

static struct fuse_session *new_session(lfs_adapter *adapter)
{
    const lfs_fuse_config *config = adapter->config;
    struct fuse_args args = FUSE_ARGS_INIT(0, NULL);
    LFS_AUTOFREE char *options = NULL, *name = lfs_format("fsname=%s", config->source_name);
    fuse_opt_add_opt_escaped(&options, name);
    fuse_opt_add_opt(&options, config->read_only ? "subtype=lancefs,noatime,ro" : "subtype=lancefs,noatime");
    LFS_EACH (option, config->options)
        fuse_opt_add_opt_escaped(&options, *option);
    fuse_opt_add_arg(&args, "lancefs");
    fuse_opt_add_arg(&args, "-o");
    fuse_opt_add_arg(&args, options);
    struct fuse_lowlevel_ops operations = {0};
    lfs_fuse_add_reading(&operations);
    lfs_fuse_add_writing(&operations);
    struct fuse_session *session = fuse_session_new(&args, &operations, sizeof operations, adapter);
    fuse_opt_free_args(&args);
    return session;
}

bool lfs_fuse_is_stopping(void *adapter)
{
    return ((lfs_adapter *)adapter)->is_stopping;
}

bool lfs_fuse_is_disconnected(const lfs_adapter *adapter)
{
    return poll(&(struct pollfd){.fd = fuse_session_fd(adapter->session)}, 1, 0) > 0;
}

typedef struct {
    lfs_adapter *adapter;
    int stop_fd;
} housekeeper;

static void *keep_house(void *context)
{
    const housekeeper *keeper = context;
    lfs_adapter *adapter = keeper->adapter;
    struct pollfd stop = {.fd = keeper->stop_fd, .events = POLLIN};
    lfs_cancel_swap((lfs_cancel){.requested = lfs_fuse_is_stopping, .context = adapter});
    for (int64_t wait = 0; poll(&stop, 1, (int)(wait / 1000000)) <= 0;) {
        lfs_error err;
        if (lfs_rescuer_keep_alive(&adapter->rescuer, &err) < 0)
            lfs_log(LOG_WARNING, "%s", err.message);
        if (adapter->holder < 0 && adapter->entries_given >= ENTRIES_TO_HOLD)
            adapter->holder = lfs_holder_start(adapter->config->mount_point, adapter->device);
        wait = lfs_vfs_tidy(adapter->vfs);
    }
    return NULL;
}

static int run_threads(lfs_adapter *adapter, lfs_error *err)
{
    LFS_AUTO(lfs_fd) stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return lfs_fail_errno(err, "cannot start");
    housekeeper keeper = {.adapter = adapter, .stop_fd = stop_fd};
    pthread_t thread;
    LFS_TRY(lfs_thread_start(&thread, keep_house, &keeper, err));
    int result = lfs_fuse_loop(adapter, signal_fd, err);
    lfs_preload_stop(&adapter->preload);
    eventfd_write(stop_fd, 1);
    pthread_join(thread, NULL);
    return result;
}

static int serve_mounted(lfs_adapter *adapter, lfs_error *err)
{
    LFS_TRY(lfs_rescuer_start(&adapter->rescuer, fuse_session_fd(adapter->session), err));
    lfs_vfs_set_invalidator(adapter->vfs, lfs_kernel_cache_drop, adapter);
    int result = run_threads(adapter, err);
    lfs_vfs_set_invalidator(adapter->vfs, NULL, NULL);
    lfs_handles_clear(&adapter->handles);
    lfs_opening_clear(&adapter->opening);
    lfs_self_listing_clear(&adapter->self_listing);
    lfs_rescuer_stop(&adapter->rescuer);
    LFS_TRY(result);
    bool was_signalled = poll(&(struct pollfd){.fd = signal_fd, .events = POLLIN}, 1, 0) > 0;
    if (!adapter->is_initialised && !was_signalled)
        return lfs_fail(err, EIO, "the kernel and libfuse did not agree on the mount");
    return 0;
}

/* libfuse does not say why, though it or fusermount3 has printed something. */
static const char *advice_after_refusal(const lfs_fuse_config *config)
{
    if (lfs_descriptors_are_exhausted())
        return "too few files may be open (see `ulimit -n`)";
    if (geteuid() == 0)
        return "in a container, root needs --cap-add SYS_ADMIN";
    if (access(config->mount_point, W_OK) < 0)
        return "you need write access to it";
    LFS_EACH (option, config->options)
        if (lfs_after_prefix(*option, "allow_"))
            return "to let others in, add the line user_allow_other to /etc/fuse.conf";
    return "a user needs a set-uid fusermount3, which is in the package fuse3";
}

/* libfuse unmounts by name, and after a lazy unmount the name may be another mount's. */
static void unmount_if_ours(const lfs_adapter *adapter)
{
    dev_t current = lfs_device_at(adapter->config->mount_point);
    if (current == adapter->device || !adapter->device || !current || lfs_fuse_is_disconnected(adapter))
        fuse_session_unmount(adapter->session);
}

static int mount_and_serve(lfs_adapter *adapter, lfs_error *err)
{
    const lfs_fuse_config *config = adapter->config;
    if (fuse_session_mount(adapter->session, config->mount_point) < 0)
        return lfs_fail(err, EPERM, "cannot mount on %s; %s", config->mount_point, advice_after_refusal(config));
    adapter->device = lfs_device_at(config->mount_point);
    int result = serve_mounted(adapter, err);
    unmount_if_ours(adapter);
    lfs_fd_clear(&adapter->holder);
    return result;
}

int lfs_fuse_serve(lfs_vfs *vfs, const lfs_fuse_config *config, lfs_error *err)
{
    lfs_adapter adapter = {.vfs = vfs,
                           .config = config,
                           .uid = geteuid(),
                           .gid = getegid(),
                           .holder = -1,
                           .handles.lock = PTHREAD_MUTEX_INITIALIZER,
                           .opening.lock = PTHREAD_MUTEX_INITIALIZER,
                           .self_listing.lock = PTHREAD_MUTEX_INITIALIZER,
                           .preload.lock = PTHREAD_MUTEX_INITIALIZER,
                           .preload.has_work = PTHREAD_COND_INITIALIZER};
    LFS_TRY(check_device(err));
    fuse_set_log_func(forward_log);
    LFS_TRY(catch_signals(err));
    adapter.session = new_session(&adapter);
    if (!adapter.session)
        return lfs_fail(err, EINVAL, "libfuse refused the options");
    int result = mount_and_serve(&adapter, err);
    fuse_session_destroy(adapter.session);
    return result;
}
