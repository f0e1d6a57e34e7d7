/* A small process that frees the readers of a daemon that is killed while it waits for the kernel.
 *
 * The kernel ends all requests once the last descriptor of the connection is closed, so a dead daemon normally holds
 * nobody up. But storing a page or dropping a name (kernel_cache.h) waits for a lock in the kernel, where no signal
 * reaches it, and the lock's holder may be waiting for an answer from us. If SIGKILL takes the other threads just then,
 * that thread never ends, so the descriptor is never closed, so the holder never lets go. The kernel has no form of
 * these calls that does not wait, and only root can be sure of a way to abort a connection.
 *
 * So somebody must outlive the daemon, and answer. The rescuer sleeps on a robust mutex that the daemon's main thread
 * holds. If that thread dies, the rescuer fails each request that the daemon had received, and each that comes, until
 * the daemon is gone. It is neither the daemon's child nor in its session, and has another name, so that the same
 * `kill` does not take both. */
#pragma once

#include <pthread.h>

#include "engine/base/fileio.h"
#include "fs/fuse/protocol.h"

enum {
    LFS_MAX_RECEIVERS = 256,
    LFS_PASSED_REPLIES = 4 /* that may wait for the sender of core_sharing.h */
};

/* Memory that both processes see. */
typedef struct {
    pthread_mutex_t daemon_lives;
    /* The kernel writes each request's header straight here, so no moment leaves a received request unknown. */
    lfs_request_header received[LFS_MAX_RECEIVERS];
    _Atomic uint64_t passed[LFS_PASSED_REPLIES]; /* the requests that those answer */
} lfs_rescue_memory;

typedef struct {
    int device;
    lfs_rescue_memory *shared;
    lfs_fd lifeline; /* a pipe, by which each process learns that the other has ended */
} lfs_rescuer;

/* Call these two on one thread, which lives as long as the mount and never waits for the kernel's locks. */
int lfs_rescuer_start(lfs_rescuer *out, int device, lfs_error *err);
void lfs_rescuer_stop(lfs_rescuer *rescuer);
/* Starts another if it has been killed. From one thread at a time. */
int lfs_rescuer_keep_alive(lfs_rescuer *rescuer, lfs_error *err);

/* read(2) of the next request, by the thread with this index. */
ssize_t lfs_rescuer_receive(const lfs_rescuer *rescuer, size_t receiver, void *bytes, size_t size);
