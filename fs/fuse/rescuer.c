/* The rescuer is forked from a process with threads, so it allocates nothing and takes no lock but its own. */
#include "fs/fuse/rescuer.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/base/thread.h"

#define RESCUER_NAME "fuse-rescuer"

enum {
    CRASH_CHECK_SECONDS = 2,
    RETRY_MILLISECONDS = 10,
    STOP_WAIT_MILLISECONDS = 1000,
    LOW_DESCRIPTORS = 1024
};

/* What the rescuer keeps of the daemon's. */
typedef struct {
    lfs_rescue_memory *shared;
    int device, lifeline;
    int daemon_status; /* in /proc, if that is there */
} rescue;

static bool is_local_socket(int fd)
{
    int domain;
    socklen_t size = sizeof domain;
    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_UNIX;
}

/* With auto_unmount, fusermount3 waits for a socket to close, and must then find the connection ended. */
static void close_other_files(const rescue *job)
{
    int highest = LFS_MAX(LFS_MAX(job->device, job->lifeline), LFS_MAX(job->daemon_status, LOW_DESCRIPTORS));
    for (int fd = 0; fd <= highest; fd++) {
        bool is_needed = fd == job->device || fd == job->lifeline || fd == job->daemon_status;
        if (!is_needed && (fd <= STDERR_FILENO || !is_local_socket(fd)))
            close(fd);
    }
    syscall(SYS_close_range, highest + 1, ~0U, 0);
}

/* The command line is the memory that the arguments came in. */
static void take_own_name(void)
{
    char bytes[4096];
    size_t length = 0;
    LFS_AUTO(lfs_fd) command_line = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    for (ssize_t count; (count = read(command_line, bytes, sizeof bytes)) > 0;)
        length += (size_t)count;
    if (length >= sizeof RESCUER_NAME)
        strncpy(program_invocation_name, RESCUER_NAME, length);
    prctl(PR_SET_NAME, RESCUER_NAME);
}

/* A crash first waits for all threads to stop, and meanwhile the main thread keeps its mutex. */
static bool has_crashed(const rescue *job)
{
    char status[8192];
    ssize_t length = pread(job->daemon_status, status, sizeof status - 1, 0);
    status[LFS_MAX(length, 0)] = '\0';
    return strstr(status, "\nCoreDumping:\t1") != NULL;
}

/* Returns false if the daemon has stopped in good order. */
static bool wait_for_death(const rescue *job)
{
    for (;;) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += CRASH_CHECK_SECONDS;
        int result = pthread_mutex_timedlock(&job->shared->daemon_lives, &deadline);
        if (result != ETIMEDOUT)
            return result != 0;
        if (has_crashed(job))
            return true;
    }
}

/* The kernel refuses the reply to a request that has had one, or that needs none. */
static void fail_request(const rescue *job, uint64_t unique, int code)
{
    lfs_reply_header reply = {.length = sizeof reply, .error = -code, .unique = unique};
    if (unique)
        (void)!write(job->device, &reply, sizeof reply);
}

/* The codes are those that the kernel gives once a connection has ended. */
static void fail_requests_until_daemon_is_gone(const rescue *job)
{
    static union {
        lfs_request_header header;
        char bytes[LFS_LARGEST_REQUEST];
    } request;
    struct pollfd events[] = {{.fd = job->lifeline}, {.fd = job->device, .events = POLLIN}};
    while (poll(events, LFS_COUNT(events), RETRY_MILLISECONDS) >= 0) {
        if (events[0].revents || (events[1].revents & POLLERR))
            return;
        for (size_t i = 0; i < LFS_MAX_RECEIVERS; i++)
            fail_request(job, job->shared->received[i].unique, ECONNABORTED);
        for (size_t i = 0; i < LFS_PASSED_REPLIES; i++)
            fail_request(job, job->shared->passed[i], ECONNABORTED);
        if (read(job->device, &request, sizeof request) > 0)
            fail_request(job, request.header.unique, ENOTCONN);
    }
}

static _Noreturn void run_rescuer(const rescue *job)
{
    close_other_files(job);
    (void)!chdir("/");
    if (wait_for_death(job))
        fail_requests_until_daemon_is_gone(job);
    close(job->device);
    _exit(0);
}

/* Exits with an errno. Only SIGKILL ends the rescuer: a service manager sends SIGTERM to all of a unit's processes. */
static _Noreturn void fork_again(const rescue *job)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    take_own_name();
    pid_t rescuer = fork();
    if (rescuer == 0)
        run_rescuer(job);
    _exit(rescuer < 0 ? errno : 0);
}

static int spawn(lfs_rescuer *rescuer, lfs_error *err)
{
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return lfs_fail_errno(err, "cannot start " RESCUER_NAME);
    LFS_AUTO(lfs_fd) theirs = ends[0], ours = ends[1];
    LFS_AUTO(lfs_fd) daemon_status = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    rescue job = {
        .shared = rescuer->shared, .device = rescuer->device, .lifeline = theirs, .daemon_status = daemon_status};
    lfs_thread_before_spawn();
    pid_t child = fork();
    if (child < 0)
        return lfs_fail_errno(err, "cannot start " RESCUER_NAME);
    if (child == 0)
        fork_again(&job);
    waitpid(child, &status, 0);
    if (WEXITSTATUS(status))
        return lfs_fail(err, WEXITSTATUS(status), "cannot start " RESCUER_NAME ": %s", strerror(WEXITSTATUS(status)));
    lfs_fd_clear(&rescuer->lifeline);
    rescuer->lifeline = ours;
    ours = -1;
    return 0;
}

int lfs_rescuer_start(lfs_rescuer *out, int device, lfs_error *err)
{
    lfs_rescue_memory *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return lfs_fail_errno(err, "cannot start " RESCUER_NAME);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&shared->daemon_lives, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(&shared->daemon_lives);
    lfs_rescuer rescuer = {.device = device, .shared = shared, .lifeline = -1};
    if (spawn(&rescuer, err) < 0) {
        lfs_rescuer_stop(&rescuer);
        return lfs_error_result(err);
    }
    *out = rescuer;
    return 0;
}

static bool has_ended(const lfs_rescuer *rescuer, int milliseconds)
{
    return rescuer->lifeline < 0 || poll(&(struct pollfd){.fd = rescuer->lifeline}, 1, milliseconds) > 0;
}

int lfs_rescuer_keep_alive(lfs_rescuer *rescuer, lfs_error *err)
{
    return has_ended(rescuer, 0) ? spawn(rescuer, err) : 0;
}

void lfs_rescuer_stop(lfs_rescuer *rescuer)
{
    pthread_mutex_unlock(&rescuer->shared->daemon_lives);
    /* Unmounting may ask the mount something, which fails at once only if nobody else holds the connection. */
    has_ended(rescuer, STOP_WAIT_MILLISECONDS);
    lfs_fd_clear(&rescuer->lifeline);
    munmap(rescuer->shared, sizeof *rescuer->shared);
}

ssize_t lfs_rescuer_receive(const lfs_rescuer *rescuer, size_t receiver, void *bytes, size_t size)
{
    assert(receiver < LFS_MAX_RECEIVERS);
    lfs_request_header *header = &rescuer->shared->received[receiver];
    struct iovec parts[] = {{.iov_base = header, .iov_len = sizeof *header},
                            {.iov_base = (char *)bytes + sizeof *header, .iov_len = size - sizeof *header}};
    ssize_t length = readv(rescuer->device, parts, LFS_COUNT(parts));
    if (length > 0)
        memcpy(bytes, header, sizeof *header);
    return length;
}
