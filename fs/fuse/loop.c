/* The request loop. Most requests take microseconds, and waking a thread takes longer; so one thread receives and
 * answers them in turn, and polls briefly before it sleeps. More join in when requests queue up, and a watchdog adds
 * one whenever all are stuck in slow requests. An idle mount wakes nobody. */
#include "fs/fuse/loop.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/fileio.h"
#include "engine/base/lock.h"
#include "engine/base/parallel.h"
#include "engine/base/thread.h"
#include "fs/fuse/core_sharing.h"
#include "fs/fuse/handshake.h"
#include "fs/host/log.h"

enum {
    STOP_WAIT_MILLISECONDS = 2000, /* for requests that are being answered; others may never stop coming */
    POLL_NANOSECONDS = 200000,
    LOST_SLICE_NANOSECONDS = 500000,
    PAUSE_PER_LOSS = 20,
    WATCHDOG_MILLISECONDS = 2,
    DOZE_MILLISECONDS = 100,
    STREAMED_READ = 128 << 10,
    BACKLOG = 4,             /* requests in a row that were already waiting */
    SLOW_NANOSECONDS = 60000 /* more than waking a thread costs */
};

typedef struct lfs_receivers {
    lfs_adapter *adapter;
    size_t cpus;
    lfs_fd done_fd, watchdog_fd;
    atomic_size_t started; /* gives each thread its index */
    atomic_uint receiving, answering;
    _Atomic uint64_t received;
    _Atomic int64_t no_polling_until;
    atomic_bool watchdog_sleeps, is_done;
    lfs_core_sharing *sharing;
    bool may_share_core;

    pthread_mutex_t lock;
    pthread_cond_t wanted;
    unsigned parked, wakeups;
    LFS_VEC(pthread_t) threads;
} pool;

static void *work(void *context);

/* Needs the lock. */
static int start_receiver(pool *workers, lfs_error *err)
{
    pthread_t thread;
    if (workers->is_done || workers->threads.count == LFS_MAX_RECEIVERS)
        return lfs_fail(err, EAGAIN, "no more threads are to start");
    LFS_TRY(lfs_thread_start(&thread, work, workers, err));
    LFS_PUSH(&workers->threads, thread);
    return 0;
}

/* The new thread counts as receiving from now, so that no second one is woken for the same need. If none can be
 * started, requests wait for those that there are. */
static int try_to_add_receiver(pool *workers, lfs_error *err)
{
    LFS_LOCK_SCOPE(&workers->lock);
    workers->receiving++;
    if (workers->parked > workers->wakeups) {
        workers->wakeups++;
        pthread_cond_signal(&workers->wanted);
        return 0;
    }
    int result = start_receiver(workers, err);
    if (result < 0)
        workers->receiving--;
    return result;
}

static void add_receiver(pool *workers)
{
    lfs_error ignored;
    try_to_add_receiver(workers, &ignored);
}

bool lfs_fuse_ensure_receiver(lfs_adapter *adapter)
{
    pool *workers = adapter->receivers;
    lfs_core_sharing_end(workers->sharing, false);
    return workers->receiving || try_to_add_receiver(workers, &(lfs_error){0}) == 0;
}

/* Returns false if this is the only receiver, which must stay. */
static bool park(pool *workers)
{
    unsigned receiving = workers->receiving;
    if (receiving < 2 || !atomic_compare_exchange_strong(&workers->receiving, &receiving, receiving - 1))
        return false;
    if (lfs_core_sharing_is_mine(workers->sharing))
        lfs_core_sharing_end(workers->sharing, false);
    LFS_LOCK_SCOPE(&workers->lock);
    workers->parked++;
    while (!workers->wakeups && !workers->is_done)
        pthread_cond_wait(&workers->wanted, &workers->lock);
    if (workers->wakeups)
        workers->wakeups--;
    workers->parked--;
    return true;
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return lfs_time_from_timespec(time);
}

/* Returns false once it is time to sleep. With all cores busy a yield loses a whole time slice, where a sleeper would
 * be woken at once; so one that does stops the polling for a while. On its caller's core it would only be in the way.
 */
static bool keep_polling(pool *workers, int64_t began)
{
    int64_t before = now();
    if (workers->cpus < 2 || before - began > POLL_NANOSECONDS || before < workers->no_polling_until ||
        lfs_core_sharing_is_mine(workers->sharing))
        return false;
    sched_yield(); /* the caller may be waiting for this very core */
    int64_t after = now();
    if (after - before > LOST_SLICE_NANOSECONDS)
        workers->no_polling_until = after + PAUSE_PER_LOSS * LFS_MIN(after - before, 10 * LOST_SLICE_NANOSECONDS);
    return true;
}

static void sleep_until_request(const pool *workers)
{
    struct pollfd events[] = {{.fd = workers->adapter->rescuer.device, .events = POLLIN},
                              {.fd = workers->done_fd, .events = POLLIN}};
    poll(events, LFS_COUNT(events), -1);
}

/* Returns how many tries it took, or 0 at the end of the session. */
static unsigned receive(pool *workers, size_t index, struct fuse_buf *request)
{
    lfs_adapter *adapter = workers->adapter;
    int64_t began = 0;
    /* The caller cannot ask again before this thread has slept. */
    bool has_passed_reply = lfs_core_sharing_has_passed_reply(workers->sharing);
    if (has_passed_reply)
        sleep_until_request(workers);
    for (unsigned tries = 1 + has_passed_reply; !workers->is_done && !fuse_session_exited(adapter->session); tries++) {
        ssize_t length = lfs_rescuer_receive(&adapter->rescuer, index, request->mem, LFS_LARGEST_REQUEST);
        if (length > 0) {
            request->size = (size_t)length;
            return tries;
        }
        if (errno == ENODEV || errno == ECONNABORTED) /* unmounted, or aborted */
            return 0;
        if (errno != EAGAIN && errno != EINTR && errno != ENOENT && errno != ENOMEM) {
            lfs_log(LOG_ERR, "cannot receive requests: %s", strerror(errno));
            return 0;
        }
        if (!began)
            began = now();
        if (!park(workers) && !keep_polling(workers, began))
            sleep_until_request(workers);
    }
    return 0;
}

static void answer(lfs_adapter *adapter, const struct fuse_buf *request)
{
    bool is_first = !adapter->is_initialised;
    if (is_first) {
        lfs_fuse_prepare_handshake(adapter, request);
        adapter->sharing.sees_replies = lfs_fuse_intercept_replies(adapter);
    }
    fuse_session_process_buf(adapter->session, request);
    if (is_first && adapter->is_initialised && !fuse_session_exited(adapter->session)) {
        lfs_fuse_widen_read_ahead(adapter);
        adapter->config->ready(adapter->config->context);
    }
}

/* Requests in a row that were already waiting. */
typedef struct {
    unsigned length;
    int64_t began;
} backlog;

static void note_request(backlog *waiting, bool was_waiting)
{
    if (was_waiting && waiting->length < 4 * BACKLOG)
        waiting->length++;
    else
        *waiting = (backlog){.began = now()};
}

static bool wants_help(const pool *workers, unsigned answering, const backlog *waiting)
{
    if (workers->adapter->config->store->parallel_requests > 1 && answering > 1)
        return true;
    if (waiting->length < BACKLOG)
        return false;
    /* Quick requests gain from another thread only if that leaves cores for their callers. */
    bool are_slow = now() - waiting->began > (int64_t)waiting->length * SLOW_NANOSECONDS;
    return answering < (are_slow ? 4 * workers->cpus : workers->cpus / 2);
}

/* The kernel reads a long file ahead of its reader, who would rather have a core to itself meanwhile. */
static bool is_streaming(const struct fuse_buf *request)
{
    const lfs_read_request_start *read = request->mem;
    return read->header.opcode == LFS_OPCODE_READ && read->offset && read->size >= STREAMED_READ;
}

static void choose_core(pool *workers, const struct fuse_buf *request, unsigned answering)
{
    const lfs_request_header *header = request->mem;
    if (answering == 1 && !is_streaming(request) && workers->may_share_core && !workers->adapter->is_stopping) {
        lfs_core_sharing_follow(workers->sharing, header);
    } else if (workers->sharing->thread) {
        lfs_core_sharing_end(workers->sharing, false);
    }
}

static void *work(void *context)
{
    pool *workers = context;
    size_t index = workers->started++;
    struct fuse_buf request = {.mem = lfs_realloc(NULL, LFS_LARGEST_REQUEST, 1)};
    backlog waiting = {0};
    for (;;) {
        unsigned tries = receive(workers, index, &request);
        if (!tries)
            break;
        note_request(&waiting, tries == 1);
        workers->received++;
        unsigned answering = ++workers->answering;
        unsigned still_receiving = --workers->receiving;
        if (!still_receiving && wants_help(workers, answering, &waiting))
            add_receiver(workers);
        if (workers->watchdog_sleeps && atomic_exchange(&workers->watchdog_sleeps, false))
            eventfd_write(workers->watchdog_fd, 1);
        choose_core(workers, &request, answering);
        answer(workers->adapter, &request);
        workers->receiving++;
        workers->answering--;
    }
    /* It may have begun to share just as the loop was stopped. */
    if (lfs_core_sharing_is_mine(workers->sharing))
        lfs_core_sharing_end(workers->sharing, false);
    lfs_free(request.mem);
    eventfd_write(workers->done_fd, 1);
    return NULL;
}

static bool has_request(const pool *workers)
{
    return poll(&(struct pollfd){.fd = workers->adapter->rescuer.device, .events = POLLIN}, 1, 0) > 0;
}

static void watch(pool *workers, int stop_fd)
{
    for (uint64_t seen = 0;;) {
        bool is_quiet = workers->received == seen;
        seen = workers->received;
        if (is_quiet && workers->sharing->thread)
            lfs_core_sharing_end(workers->sharing, workers->answering || has_request(workers));
        if (is_quiet && !workers->receiving)
            add_receiver(workers);
        workers->watchdog_sleeps = is_quiet;
        bool sleeps = is_quiet && workers->receiving && workers->received == seen;
        struct pollfd events[] = {{.fd = stop_fd, .events = POLLIN},
                                  {.fd = workers->done_fd, .events = POLLIN},
                                  {.fd = workers->watchdog_fd, .events = POLLIN}};
        /* A thread that is answering may yet share a core. */
        int longest_sleep = workers->answering || workers->sharing->thread ? DOZE_MILLISECONDS : -1;
        poll(events, LFS_COUNT(events), sleeps ? longest_sleep : WATCHDOG_MILLISECONDS);
        if (events[0].revents || events[1].revents)
            return;
        if (events[2].revents)
            eventfd_read(workers->watchdog_fd, &(eventfd_t){0});
    }
}

/* Keeps a thread receiving while a call into the kernel's cache needs one, and for a while for those that answer. */
static void wait_for_requests(pool *workers)
{
    for (int64_t waited = 0;; waited++) {
        bool is_answering = workers->answering && waited < STOP_WAIT_MILLISECONDS;
        if (!is_answering && !workers->adapter->kernel_cache_calls)
            return;
        if (!workers->receiving)
            add_receiver(workers);
        usleep(1000);
    }
}

static void join_receivers(pool *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->is_done = true;
    pthread_cond_broadcast(&workers->wanted);
    pthread_mutex_unlock(&workers->lock);
    eventfd_write(workers->done_fd, 1);
    LFS_EACH (thread, &workers->threads)
        pthread_join(*thread, NULL);
    lfs_free(workers->threads.items);
}

int lfs_fuse_loop(lfs_adapter *adapter, int stop_fd, lfs_error *err)
{
    LFS_AUTO(lfs_fd) done_fd = eventfd(0, EFD_CLOEXEC), watchdog_fd = eventfd(0, EFD_CLOEXEC);
    if (done_fd < 0 || watchdog_fd < 0)
        return lfs_fail_errno(err, "cannot start");
    pool workers = {.adapter = adapter,
                    .cpus = lfs_cpu_count(),
                    .done_fd = done_fd,
                    .watchdog_fd = watchdog_fd,
                    .sharing = &adapter->sharing,
                    .may_share_core = lfs_cpu_count() > 1 && adapter->config->shares_cores,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .wanted = PTHREAD_COND_INITIALIZER};
    int device = adapter->rescuer.device;
    adapter->receivers = &workers;
    lfs_core_sharing_init(workers.sharing, &adapter->rescuer);
    fcntl(device, F_SETFL, fcntl(device, F_GETFL) | O_NONBLOCK);
    /* With one thread alone, a commit that drops a name could wait for a lookup that nobody answers. */
    int result = 0;
    for (int i = 0; i < 2 && result == 0; i++)
        result = try_to_add_receiver(&workers, err);
    if (result == 0)
        watch(&workers, stop_fd);

    adapter->is_stopping = true;
    lfs_core_sharing_end(workers.sharing, false);
    wait_for_requests(&workers);
    join_receivers(&workers);
    lfs_core_sharing_clear(workers.sharing);
    adapter->receivers = NULL;
    return result;
}
