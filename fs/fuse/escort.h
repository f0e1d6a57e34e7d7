/* Answering a program on its own core.
 *
 * Most of a round trip is spent waking the caller on a core that has gone idle meanwhile. So while one thread sends
 * request after request, the thread that answers moves to its core and takes the idle scheduling class. The kernel then
 * still counts that core as free and wakes the caller there, and the two take turns.
 *
 * Any other work on that core would starve an idle thread. The watchdog ends the escort as soon as it sees no progress,
 * which takes the right to raise a priority; without that right there is no escort. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include "engine/base/lock.h"

typedef struct {
    pthread_mutex_t lock;
    _Atomic pid_t thread; /* that escorts; 0 if none does */
    int core;
    pid_t caller;
    unsigned streak; /* of the caller's requests */
    int64_t streak_began, located_at, paused_until, pause;
    enum {
        LFS_ESCORT_UNTRIED,
        LFS_ESCORT_ALLOWED,
        LFS_ESCORT_FORBIDDEN
    } permission;
} lfs_escort;

/* Call on the only busy thread, for a quick request. `was_waiting`: the request was there as soon as it looked. */
void lfs_escort_follow(lfs_escort *escort, pid_t caller, bool was_waiting);
/* Whether the calling thread escorts. */
bool lfs_escort_is_me(const lfs_escort *escort);
/* From any thread. `was_stalled` keeps the next escort away for a while. */
void lfs_escort_end(lfs_escort *escort, bool was_stalled);
