#include "fs/fuse/escort.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/base/thread.h"
#include "fs/vfs/process.h"

#define LONGEST_STREAK (20 * LFS_SECOND / 1000) /* a slower caller would gain next to nothing */
#define LOCATE_EVERY (LFS_SECOND / 1000)
#define SHORTEST_PAUSE (LFS_SECOND / 100)
#define LONGEST_PAUSE (4 * LFS_SECOND)

enum {
    STREAK_TO_START = 32,
    STREAK_TO_FORGIVE = 2048,
    LOWEST_NICE = -20,
    IOPRIO_OF_THREAD = 1,
    IOPRIO_CLASS_SHIFT = 13,
    IOPRIO_BEST_EFFORT = 2
};

static pid_t this_thread(void)
{
    static _Thread_local pid_t known;
    return known = known ?: gettid();
}

bool lfs_escort_is_me(const lfs_escort *escort)
{
    return escort->thread == this_thread();
}

/* Whoever may lower a nice value may also leave the idle class. A class that the user chose is left alone. */
static bool may_return_from_idle(void)
{
    id_t thread = (id_t)this_thread();
    int nice = getpriority(PRIO_PROCESS, thread);
    return sched_getscheduler(0) == SCHED_OTHER && nice > LOWEST_NICE &&
           setpriority(PRIO_PROCESS, thread, nice - 1) == 0 && setpriority(PRIO_PROCESS, thread, nice) == 0;
}

/* Unless one is set, the priority of a thread's disk requests follows its class. */
static void keep_disk_priority(void)
{
    long level = (getpriority(PRIO_PROCESS, (id_t)this_thread()) - LOWEST_NICE) / 5;
    if (syscall(SYS_ioprio_get, IOPRIO_OF_THREAD, 0) >> IOPRIO_CLASS_SHIFT == 0)
        syscall(SYS_ioprio_set, IOPRIO_OF_THREAD, 0, IOPRIO_BEST_EFFORT << IOPRIO_CLASS_SHIFT | level);
}

/* Needs the lock. The main thread never escorts, so it has the cores that the daemon was given. */
static void release(lfs_escort *escort)
{
    cpu_set_t allowed;
    escort->streak = 0;
    if (!escort->thread)
        return;
    sched_setscheduler(escort->thread, SCHED_OTHER, &(struct sched_param){0});
    if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0)
        sched_setaffinity(escort->thread, sizeof allowed, &allowed);
    escort->thread = 0;
}

static void release_if_me(void *escort)
{
    if (lfs_escort_is_me(escort))
        lfs_escort_end(escort, false);
}

/* Needs the lock. Counts a request, and returns whether it is time to find out where the caller runs. */
static bool should_locate(lfs_escort *escort, pid_t caller, bool was_waiting)
{
    if (caller != escort->caller || (escort->thread && !lfs_escort_is_me(escort)))
        release(escort);
    escort->caller = caller;
    if (++escort->streak == STREAK_TO_FORGIVE)
        escort->pause = 0;
    if (escort->thread) /* on its caller's core it mostly runs only once there is a request */
        return !was_waiting && lfs_clock_steady() - escort->located_at >= LOCATE_EVERY;
    if (escort->streak == 1)
        escort->streak_began = lfs_clock_steady();
    if (escort->streak < STREAK_TO_START)
        return false;
    escort->streak = 0;
    if (escort->permission == LFS_ESCORT_UNTRIED)
        escort->permission = may_return_from_idle() ? LFS_ESCORT_ALLOWED : LFS_ESCORT_FORBIDDEN;
    int64_t now = lfs_clock_steady();
    return escort->permission == LFS_ESCORT_ALLOWED && now >= escort->paused_until &&
           now - escort->streak_began < LONGEST_STREAK;
}

static bool pin_to(int core)
{
    cpu_set_t cores;
    if (core < 0 || core >= CPU_SETSIZE || sched_getaffinity(getpid(), sizeof cores, &cores) < 0 ||
        !CPU_ISSET(core, &cores))
        return false;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    return sched_setaffinity(0, sizeof cores, &cores) == 0;
}

/* Needs the lock. */
static void move_to(lfs_escort *escort, int core)
{
    bool was_escorting = escort->thread;
    escort->located_at = lfs_clock_steady();
    if (was_escorting && (!lfs_escort_is_me(escort) || core == escort->core))
        return;
    if (!pin_to(escort->core = core)) {
        release(escort);
        return;
    }
    if (was_escorting)
        return;
    escort->thread = this_thread();
    lfs_thread_set_spawn_hook(release_if_me, escort);
    keep_disk_priority();
    if (sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) < 0) {
        escort->permission = LFS_ESCORT_FORBIDDEN;
        release(escort);
    }
}

void lfs_escort_follow(lfs_escort *escort, pid_t caller, bool was_waiting)
{
    pthread_mutex_lock(&escort->lock);
    bool locates = should_locate(escort, caller, was_waiting);
    pthread_mutex_unlock(&escort->lock);
    if (!locates)
        return;
    /* Without the lock, since this can wait for the caller, and that for another request. */
    int core = lfs_thread_core(caller);
    LFS_LOCK_SCOPE(&escort->lock);
    if (escort->caller == caller && lfs_clock_steady() >= escort->paused_until)
        move_to(escort, core);
}

void lfs_escort_end(lfs_escort *escort, bool was_stalled)
{
    /* It may be starving with the lock held. */
    while (pthread_mutex_trylock(&escort->lock) != 0) {
        pid_t thread = escort->thread;
        if (thread)
            sched_setscheduler(thread, SCHED_OTHER, &(struct sched_param){0});
        usleep(50);
    }
    if (escort->thread && was_stalled) {
        escort->pause = LFS_MIN(LFS_MAX(2 * escort->pause, SHORTEST_PAUSE), LONGEST_PAUSE);
        escort->paused_until = lfs_clock_steady() + escort->pause;
    }
    release(escort);
    pthread_mutex_unlock(&escort->lock);
}
