/* Answering a program on its own core.
 *
 * Most of a round trip is spent waking a core that has gone idle meanwhile. So while one thread sends request after
 * request, the thread that answers moves to its core, and the two take turns.
 *
 * That alone would fail: a reply wakes the caller on some other core, since its own is busy with the reply. But the
 * kernel counts a core as free while it runs only threads of the idle scheduling class. An ordinary user's thread
 * cannot leave that class again, and any other work starves it, so it must hold nothing that others wait for. Hence a
 * second thread on that core, the sender, which stays in the idle class and only writes replies that are ready. If it
 * does not get to run, the watchdog ends the sharing and writes them too. The kernel ignores a second reply to a
 * request. */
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

    pthread_mutex_t lock;
    _Atomic pid_t thread; /* that shares a core; 0 if none does */
    int core;
    unsigned moves; /* times in a row that the caller was found on another core */
    pid_t caller;
    unsigned streak; /* of the caller's requests */
    int64_t streak_began, located_at, paused_until, pause;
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
/* From any thread. If the sender has been starved, it does not start again for a while. */
void lfs_core_sharing_end(lfs_core_sharing *sharing);
