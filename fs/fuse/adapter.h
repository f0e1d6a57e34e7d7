/* The state of one mount's connection to the kernel. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>
#include <stdatomic.h>

#include "fs/fuse/core_sharing.h"
#include "fs/fuse/handles.h"
#include "fs/fuse/opening.h"
#include "fs/fuse/preload.h"
#include "fs/fuse/rescuer.h"
#include "fs/fuse/self_listing.h"
#include "fs/fuse/session.h"
#include "fs/vfs/rows.h"

/* The session's user data. */
typedef struct {
    lfs_vfs *vfs;
    const lfs_fuse_config *config;
    struct fuse_session *session;
    uid_t uid;
    gid_t gid;
    dev_t device;                  /* of the mount; 0 if it is unknown */
    uint64_t init_unique, offered; /* the kernel's first request, and the features in it */
    bool can_skip_open, can_splice;
    atomic_bool can_pass_through;
    bool direct_writes_cohere; /* a write that bypasses the page cache also drops what that holds */
    atomic_bool is_initialised, is_stopping;
    atomic_uint kernel_cache_calls;  /* that have not returned yet */
    atomic_int spare_pipes;          /* see lfs_fuse_may_splice */
    _Atomic uint64_t entries_given;  /* ever; the kernel may have kept them all */
    struct lfs_receivers *receivers; /* while the loop runs */
    lfs_fd holder;                   /* see holder.h */
    lfs_rescuer rescuer;
    lfs_core_sharing sharing;
    lfs_handles handles;
    lfs_opening opening;
    lfs_preload preload;
    lfs_self_listing self_listing;
} lfs_adapter;

/* For lfs_cancel, with the adapter as its context. */
bool lfs_fuse_is_stopping(void *adapter);
/* Whether the kernel has ended the connection. */
bool lfs_fuse_is_disconnected(const lfs_adapter *adapter);
/* libfuse keeps a pipe for each thread that has spliced, so where descriptors are few, only some threads may. */
bool lfs_fuse_may_splice(lfs_adapter *adapter);

/* Has replies pass through the handshake and core sharing on their way. False if libfuse is too old for that. */
bool lfs_fuse_intercept_replies(lfs_adapter *adapter);

/* The handlers that only read, and those that change something. */
void lfs_fuse_add_reading(struct fuse_lowlevel_ops *operations);
void lfs_fuse_add_writing(struct fuse_lowlevel_ops *operations);
