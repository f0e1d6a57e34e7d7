/* Answering a program on its own core.
 *
 * Most of a round trip is spent waking a core that has gone idle meanwhile. So while one thread sends request after
 * request, the thread that answers moves to its core, and the two take turns.
 *
 * That alone would fail: a reply wakes the caller on some other core, since its own is busy with the reply. But the
 * kernel counts a core as free while it runs only threads of the idle scheduling class, so such a thread must write the
 * reply. Any other work starves it, and the watchdog ends the sharing as soon as it sees no progress.
 *
 * - With the right to raise a priority, the thread that answers takes that class itself, and the watchdog brings it
 * back.
 * - An ordinary user's thread could never leave the class, so it must hold nothing that others wait for. A second
 * thread on that core, the sender, stays in it and only writes replies that are ready, which costs one more switch. The
 *   watchdog writes those that are late. The kernel ignores a second reply to a request. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "engine/base/lock.h"
#include "fs/fuse/rescuer.h"

typedef struct {
    const lfs_rescuer *rescuer;
    atomic_bool sees_replies; /* which the sender needs */

    pthread_mutex_t lock;
    _Atomic pid_t thread; /* that shares a core; 0 if none does */
    int core;
    unsigned moves; /* times in a row that the caller was found on another core */
    pid_t caller;
    unsigned streak; /* of the caller's requests */
    int64_t streak_began, located_at, paused_until, pause;
    enum {
        LFS_SHARING_UNTRIED,
        LFS_SHARING_DIRECT,
        LFS_SHARING_BY_SENDER
    } way;
    uint64_t request; /* the caller's, which that thread is answering */

    /* The sender takes no lock. The replies from number `sent` to before `passed` are its to write. The caller
     * may ask again before the sender has seen its write return, so there is room for several. */
    pthread_t sender;
    bool has_sender;
    sem_t has_work;
    lfs_buf replies[LFS_PASSED_REPLIES];
    _Atomic uint64_t passed, sent;
} lfs_core_sharing;

void lfs_core_sharing_init(lfs_core_sharing *sharing, const lfs_rescuer *rescuer);
/* Call once it has ended for good. */
void lfs_core_sharing_clear(lfs_core_sharing *sharing);

/* Call on the only busy thread, before it answers a quick request. */
void lfs_core_sharing_follow(lfs_core_sharing *sharing, const lfs_request_header *request);
/* Whether the calling thread is the one that shares a core. */
bool lfs_core_sharing_is_mine(const lfs_core_sharing *sharing);
/* Whether it is, and the sender is waiting for it to sleep. */
bool lfs_core_sharing_has_passed_reply(const lfs_core_sharing *sharing);
/* Call with any message to the kernel. If this returns false, the caller writes it. */
bool lfs_core_sharing_pass_reply(lfs_core_sharing *sharing, const struct iovec *parts, int count);
/* From any thread. `is_stalled`: a request is waiting, and none has been received for a while. After starving, sharing
 * does not start again for a time. */
void lfs_core_sharing_end(lfs_core_sharing *sharing, bool is_stalled);
