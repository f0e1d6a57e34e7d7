#include "fs/fuse/core_sharing.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/thread.h"
#include "fs/host/process.h"

#define LONGEST_STREAK (20 * LFS_SECOND / 1000) /* a slower caller would gain next to nothing */
#define LOCATE_EVERY (LFS_SECOND / 1000)
#define SHORTEST_PAUSE (LFS_SECOND / 100)
#define LONGEST_PAUSE (4 * LFS_SECOND)

enum {
    STREAK_TO_START = 32,
    STREAK_TO_FORGIVE = 2048,
    MOVES_TO_PAUSE = 8, /* then the kernel is keeping the two apart, which is slower than not trying */
    LOWEST_NICE = -20,
    IOPRIO_OF_THREAD = 1,
    IOPRIO_CLASS_SHIFT = 13,
    IOPRIO_BEST_EFFORT = 2,
    LARGEST_PASSED = 128 << 10 /* copying more would cost what sharing saves */
};

static pid_t this_thread(void)
{
    static _Thread_local pid_t known;
    if (!known)
        known = gettid();
    return known;
}

bool lfs_core_sharing_is_mine(const lfs_core_sharing *sharing)
{
    return sharing->thread == this_thread();
}

bool lfs_core_sharing_has_passed_reply(const lfs_core_sharing *sharing)
{
    return lfs_core_sharing_is_mine(sharing) && sharing->sent < sharing->passed;
}

/* This fails only if the request has had its reply, or the mount has ended. */
static bool write_reply(const lfs_core_sharing *sharing, uint64_t number)
{
    const lfs_buf *reply = &sharing->replies[number % LFS_PASSED_REPLIES];
    return write(sharing->rescuer->device, reply->ptr, reply->len) > 0;
}

/* Being woken with nothing to write ends it. */
static void *run_sender(void *context)
{
    lfs_core_sharing *sharing = context;
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    for (;;) {
        if (sem_wait(&sharing->has_work) < 0)
            continue;
        if (sharing->sent == sharing->passed)
            return NULL;
        /* Since Linux 6.12 the thread that has just slept counts as running until the scheduler next looks at it. */
        sched_yield();
        write_reply(sharing, sharing->sent);
        sharing->sent++;
    }
}

void lfs_core_sharing_init(lfs_core_sharing *sharing, const lfs_rescuer *rescuer)
{
    *sharing = (lfs_core_sharing){.rescuer = rescuer, .lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&sharing->has_work, 0, 0);
}

void lfs_core_sharing_clear(lfs_core_sharing *sharing)
{
    assert(!sharing->thread);
    sem_post(&sharing->has_work);
    if (sharing->has_sender)
        pthread_join(sharing->sender, NULL);
    for (size_t i = 0; i < LFS_PASSED_REPLIES; i++)
        lfs_buf_clear(&sharing->replies[i]);
}

bool lfs_core_sharing_pass_reply(lfs_core_sharing *sharing, const struct iovec *parts, int count)
{
    const lfs_reply_header *header = parts[0].iov_base;
    if (!lfs_core_sharing_is_mine(sharing) || !sharing->has_sender || !header->unique ||
        header->length > LARGEST_PASSED)
        return false;
    LFS_LOCK_SCOPE(&sharing->lock);
    bool has_room = sharing->passed - sharing->sent < LFS_PASSED_REPLIES;
    if (!lfs_core_sharing_is_mine(sharing) || header->unique != sharing->request || !has_room)
        return false;
    lfs_buf *reply = &sharing->replies[sharing->passed % LFS_PASSED_REPLIES];
    reply->len = 0;
    for (int i = 0; i < count; i++)
        lfs_buf_add(reply, parts[i].iov_base, parts[i].iov_len);
    sharing->rescuer->shared->passed[sharing->passed % LFS_PASSED_REPLIES] = header->unique;
    sharing->passed++;
    sem_post(&sharing->has_work);
    return true;
}

/* Whoever may lower a nice value may also leave the idle class. */
static bool may_return_from_idle(void)
{
    id_t thread = (id_t)this_thread();
    int nice = getpriority(PRIO_PROCESS, thread);
    return nice > LOWEST_NICE && setpriority(PRIO_PROCESS, thread, nice - 1) == 0 &&
           setpriority(PRIO_PROCESS, thread, nice) == 0;
}

/* Unless one is set, the priority of a thread's disk requests follows its class. */
static void keep_disk_priority(void)
{
    long level = (getpriority(PRIO_PROCESS, (id_t)this_thread()) - LOWEST_NICE) / 5;
    if (syscall(SYS_ioprio_get, IOPRIO_OF_THREAD, 0) >> IOPRIO_CLASS_SHIFT == 0)
        syscall(SYS_ioprio_set, IOPRIO_OF_THREAD, 0, IOPRIO_BEST_EFFORT << IOPRIO_CLASS_SHIFT | level);
}

/* The main thread never shares a core, so it has the cores that the daemon was given. */
static bool get_allowed_cores(cpu_set_t *out)
{
    return sched_getaffinity(getpid(), sizeof *out, out) == 0;
}

/* These need the lock, down to move_to. */
static bool set_cores(const lfs_core_sharing *sharing, pid_t thread, const cpu_set_t *cores)
{
    return sched_setaffinity(thread, sizeof *cores, cores) == 0 &&
           (!sharing->has_sender || pthread_setaffinity_np(sharing->sender, sizeof *cores, cores) == 0);
}

/* Returns whether a reply had not been written yet. */
static bool write_passed_replies(const lfs_core_sharing *sharing)
{
    bool was_late = false;
    for (uint64_t number = sharing->sent; number < sharing->passed; number++)
        was_late |= write_reply(sharing, number);
    return was_late;
}

static void release(lfs_core_sharing *sharing, bool is_stalled)
{
    cpu_set_t allowed;
    sharing->streak = 0;
    if (!sharing->thread)
        return;
    bool has_starved = sharing->has_sender ? write_passed_replies(sharing) : is_stalled;
    if (has_starved || sharing->moves >= MOVES_TO_PAUSE) {
        sharing->pause = LFS_MIN(LFS_MAX(2 * sharing->pause, SHORTEST_PAUSE), LONGEST_PAUSE);
        sharing->paused_until = lfs_clock_steady() + sharing->pause;
    }
    sharing->moves = 0;
    sched_setscheduler(sharing->thread, SCHED_OTHER, &(struct sched_param){0});
    if (get_allowed_cores(&allowed))
        set_cores(sharing, sharing->thread, &allowed);
    sharing->thread = 0;
}

static void release_if_mine(void *sharing)
{
    if (lfs_core_sharing_is_mine(sharing))
        lfs_core_sharing_end(sharing, false);
}

/* Counts a request, and returns whether it is time to find out where the caller runs. */
static bool should_locate(lfs_core_sharing *sharing, pid_t caller)
{
    if (caller != sharing->caller || (sharing->thread && !lfs_core_sharing_is_mine(sharing)))
        release(sharing, false);
    sharing->caller = caller;
    sharing->streak++;
    if (sharing->streak == STREAK_TO_FORGIVE)
        sharing->pause = 0;
    if (sharing->thread)
        return lfs_clock_steady() - sharing->located_at >= LOCATE_EVERY;
    if (sharing->streak == 1)
        sharing->streak_began = lfs_clock_steady();
    if (sharing->streak < STREAK_TO_START)
        return false;
    sharing->streak = 0;
    int64_t now = lfs_clock_steady();
    /* A scheduling class that the user chose is left alone. */
    return now >= sharing->paused_until && now - sharing->streak_began < LONGEST_STREAK &&
           sched_getscheduler(0) == SCHED_OTHER;
}

static bool pin_to(const lfs_core_sharing *sharing, int core)
{
    cpu_set_t cores;
    if (core < 0 || core >= CPU_SETSIZE || !get_allowed_cores(&cores) || !CPU_ISSET(core, &cores))
        return false;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    return set_cores(sharing, 0, &cores);
}

/* Returns false if neither way is open. */
static bool prepare(lfs_core_sharing *sharing)
{
    if (sharing->way == LFS_SHARING_UNTRIED)
        sharing->way = may_return_from_idle() ? LFS_SHARING_DIRECT : LFS_SHARING_BY_SENDER;
    if (sharing->way == LFS_SHARING_BY_SENDER && sharing->sees_replies && !sharing->has_sender)
        sharing->has_sender = lfs_thread_start(&sharing->sender, run_sender, sharing, &(lfs_error){0}) == 0;
    return sharing->way == LFS_SHARING_DIRECT || sharing->has_sender;
}

/* In either class a request that nobody waits for, such as a release, does not interrupt the caller. */
static void give_way(const lfs_core_sharing *sharing)
{
    if (!sharing->has_sender)
        keep_disk_priority();
    sched_setscheduler(0, sharing->has_sender ? SCHED_BATCH : SCHED_IDLE, &(struct sched_param){0});
}

static void move_to(lfs_core_sharing *sharing, int core)
{
    bool was_sharing = sharing->thread;
    sharing->located_at = lfs_clock_steady();
    if (was_sharing && !lfs_core_sharing_is_mine(sharing))
        return;
    sharing->moves = core == sharing->core ? 0 : sharing->moves + 1;
    if ((was_sharing && !sharing->moves) || !prepare(sharing))
        return;
    sharing->core = core;
    sharing->thread = this_thread();
    lfs_thread_set_spawn_hook(release_if_mine, sharing);
    if (sharing->moves >= MOVES_TO_PAUSE || !pin_to(sharing, core))
        release(sharing, false);
    else if (!was_sharing)
        give_way(sharing);
}

void lfs_core_sharing_follow(lfs_core_sharing *sharing, const lfs_request_header *request)
{
    pid_t caller = (pid_t)request->pid;
    /* Nobody waits for a request with no pid. */
    if (!caller)
        return;
    pthread_mutex_lock(&sharing->lock);
    sharing->request = request->unique;
    /* A flush may come from within an exec, during which some kernels do not say where the caller runs. */
    bool locates = should_locate(sharing, caller) && request->opcode != LFS_OPCODE_FLUSH;
    pthread_mutex_unlock(&sharing->lock);
    if (!locates)
        return;
    /* Without the lock, since this can wait for the caller, and that for another request. */
    int core = lfs_thread_core(caller);
    LFS_LOCK_SCOPE(&sharing->lock);
    if (sharing->caller == caller && lfs_clock_steady() >= sharing->paused_until)
        move_to(sharing, core);
}

void lfs_core_sharing_end(lfs_core_sharing *sharing, bool is_stalled)
{
    /* The thread may be starving with the lock held. */
    while (pthread_mutex_trylock(&sharing->lock) != 0) {
        pid_t thread = sharing->thread;
        if (thread)
            sched_setscheduler(thread, SCHED_OTHER, &(struct sched_param){0});
        usleep(50);
    }
    release(sharing, is_stalled);
    pthread_mutex_unlock(&sharing->lock);
}
