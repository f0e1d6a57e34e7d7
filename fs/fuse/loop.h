/* The request loop. */
#pragma once

#include "fs/fuse/adapter.h"

/* Answers requests on as many threads as they need, until the session ends or `stop_fd` becomes readable. On return
 * the adapter is stopping, and no thread is left waiting for the kernel. */
int lfs_fuse_loop(lfs_adapter *adapter, int stop_fd, lfs_error *err);
/* For a thread that is answering, and about to send requests of its own. False if no other can answer those. */
bool lfs_fuse_ensure_receiver(lfs_adapter *adapter);
