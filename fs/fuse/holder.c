#include "fs/fuse/holder.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/host/mounts.h"

/* This comes on standard input. With the mount point among its arguments, the holder would be taken for the daemon. */
typedef struct {
    dev_t device;
    char mount_point[PATH_MAX];
} order;

lfs_fd lfs_holder_start(const char *mount_point, dev_t device)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    LFS_AUTO(lfs_fd) theirs = ends[0];
    order given = {.device = device};
    snprintf(given.mount_point, sizeof given.mount_point, "%s", mount_point);
    (void)!write(ends[1], &given, sizeof given);

    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
    if (posix_spawn(&child, "/proc/self/exe", &actions, NULL, (char *[]){LFS_HOLDER_NAME, NULL}, environ) == 0)
        waitpid(child, NULL, 0);
    posix_spawn_file_actions_destroy(&actions);
    return ends[1];
}

static int copy_mount(void *mount_point)
{
    return (int)syscall(SYS_open_tree, AT_FDCWD, mount_point, OPEN_TREE_CLONE | AT_NO_AUTOMOUNT);
}

/* A child does it, since the namespace holds every other mount for as long as it lasts. The two share descriptors. */
static int copy_mount_in_namespace(char *mount_point)
{
    static _Alignas(16) char stack[64 << 10];
    int status;
    pid_t child =
        clone(copy_mount, stack + sizeof stack, CLONE_FILES | CLONE_NEWUSER | CLONE_NEWNS | SIGCHLD, mount_point);
    if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
        return -1;
    return (int8_t)WEXITSTATUS(status);
}

static bool is_copy_of(int copy, dev_t device)
{
    struct statx status;
    return statx(copy, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
           makedev(status.stx_dev_major, status.stx_dev_minor) == device;
}

static void wait_for_end(dev_t device)
{
    LFS_AUTO(lfs_fd) table = open("/proc/self/mountinfo", O_RDONLY);
    struct pollfd events[] = {{.fd = STDIN_FILENO}, {.fd = table, .events = POLLPRI}};
    for (bool is_mounted; table >= 0 && !events[0].revents; poll(events, LFS_COUNT(events), -1))
        if (lfs_device_is_lancefs(&is_mounted, device, &(lfs_error){0}) < 0 || !is_mounted)
            return;
}

int lfs_holder_main(void)
{
    order given;
    prctl(PR_SET_NAME, LFS_HOLDER_NAME);
    syscall(SYS_close_range, STDOUT_FILENO, ~0U, 0);
    if (read(STDIN_FILENO, &given, sizeof given) != sizeof given || chdir("/") < 0 || daemon(true, true) < 0)
        return 1;
    LFS_AUTO(lfs_fd) copy = copy_mount(given.mount_point);
    if (copy < 0 && errno == EPERM)
        copy = copy_mount_in_namespace(given.mount_point);
    if (copy >= 0 && is_copy_of(copy, given.device))
        wait_for_end(given.device);
    return 0;
}
