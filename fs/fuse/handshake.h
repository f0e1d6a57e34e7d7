/* What is agreed with the kernel at the start. */
#pragma once

#include <sys/uio.h>

#include "fs/fuse/adapter.h"

/* Call with the first request, before libfuse sees it. */
void lfs_fuse_prepare_handshake(lfs_adapter *adapter, const struct fuse_buf *first);
/* The handler of that request. */
void lfs_fuse_shake_hands(void *context, struct fuse_conn_info *connection);
/* Call once it has been answered. */
void lfs_fuse_widen_read_ahead(const lfs_adapter *adapter);
/* Call with each reply before it is sent. */
void lfs_fuse_amend_handshake(lfs_adapter *adapter, const struct iovec *parts, int count);
