#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "engine/base/cancel.h"
#include "engine/base/fileio.h"
#include "engine/base/text.h"
#include "fs/fuse/adapter.h"
#include "fs/vfs/log.h"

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

static void catch_signals(void)
{
    static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
    signal_fd = eventfd(0, EFD_CLOEXEC);
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < LFS_COUNT(stopping); i++)
        sigaction(stopping[i], &(struct sigaction){.sa_handler = pass_signal, .sa_flags = SA_RESTART}, NULL);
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
    return lfs_fail(err, errno, "cannot open /dev/fuse: %s; it should have mode 0666", strerror(errno));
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

static void invalidate(uint64_t id, const char *name, void *context)
{
    const lfs_adapter *adapter = context;
    if (name)
        fuse_lowlevel_notify_inval_entry(adapter->session, id, name, strlen(name));
    else
        fuse_lowlevel_notify_inval_inode(adapter->session, id, -1, 0);
}

typedef struct {
    lfs_adapter *adapter;
    lfs_fd stop_fd;
    pthread_t thread;
} housekeeper;

bool lfs_fuse_is_stopping(void *adapter)
{
    return ((lfs_adapter *)adapter)->is_stopping;
}

static void *keep_house(void *context)
{
    const housekeeper *keeper = context;
    lfs_cancel_swap((lfs_cancel){lfs_fuse_is_stopping, keeper->adapter});
    for (int64_t wait = 0; poll(&(struct pollfd){keeper->stop_fd, POLLIN}, 1, (int)(wait / 1000000)) <= 0;)
        wait = lfs_vfs_tidy(keeper->adapter->vfs);
    return NULL;
}

/* It may be waiting for the kernel, which may be waiting for an answer, so it stops while requests are still served. */
static void stop_housekeeper(void *context)
{
    housekeeper *keeper = context;
    eventfd_write(keeper->stop_fd, 1);
    pthread_join(keeper->thread, NULL);
}

static int serve_mounted(lfs_adapter *adapter, lfs_error *err)
{
    LFS_AUTO(lfs_fd) stop_fd = eventfd(0, EFD_CLOEXEC);
    housekeeper keeper = {adapter, stop_fd};
    lfs_vfs_set_invalidator(adapter->vfs, invalidate, adapter);
    if (signal_fd < 0 || stop_fd < 0 || (errno = pthread_create(&keeper.thread, NULL, keep_house, &keeper)))
        return lfs_fail_errno(err, "cannot start");
    lfs_fuse_loop(adapter, signal_fd, stop_housekeeper, &keeper);
    lfs_vfs_set_invalidator(adapter->vfs, NULL, NULL);
    if (adapter->is_initialised || poll(&(struct pollfd){signal_fd, POLLIN}, 1, 0) > 0)
        return 0;
    return lfs_fail(err, EIO, "the kernel and libfuse did not agree on the mount");
}

/* libfuse does not say why, though it or fusermount3 has printed something. */
static int explain_refusal(const lfs_fuse_config *config, lfs_error *err)
{
    bool is_shared = false;
    LFS_EACH (option, config->options)
        is_shared |= lfs_after_prefix(*option, "allow_") != NULL;
    const char *advice = geteuid() == 0                          ? "in a container, root needs --cap-add SYS_ADMIN"
                         : access(config->mount_point, W_OK) < 0 ? "you need write access to it"
                         : is_shared ? "to let others in, add the line user_allow_other to /etc/fuse.conf"
                                     : "a user needs a set-uid fusermount3, which is in the package fuse3";
    return lfs_fail(err, EPERM, "cannot mount on %s; %s", config->mount_point, advice);
}

/* The device of the filesystem at a path, without asking that filesystem anything; 0 if it cannot be told. */
static dev_t device_at(const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &status) < 0)
        return 0;
    return makedev(status.stx_dev_major, status.stx_dev_minor);
}

int lfs_fuse_serve(lfs_vfs *vfs, const lfs_fuse_config *config, lfs_error *err)
{
    lfs_adapter adapter = {vfs, config, .uid = geteuid(), .gid = getegid()};
    LFS_TRY(check_device(err));
    fuse_set_log_func(forward_log);
    catch_signals();
    if (!(adapter.session = new_session(&adapter)))
        return lfs_fail(err, EINVAL, "libfuse refused the options");
    int result = fuse_session_mount(adapter.session, config->mount_point);
    if (result < 0) {
        result = explain_refusal(config, err);
    } else {
        dev_t ours = adapter.device = device_at(config->mount_point);
        result = serve_mounted(&adapter, err);
        /* libfuse unmounts by name, and after a lazy unmount the name may be another mount's. */
        dev_t current = device_at(config->mount_point);
        bool is_disconnected = poll(&(struct pollfd){fuse_session_fd(adapter.session)}, 1, 0) > 0;
        if (current == ours || !ours || !current || is_disconnected)
            fuse_session_unmount(adapter.session);
    }
    fuse_session_destroy(adapter.session);
    return result;
}
