/* What every handler does with its request. */
#pragma once

#include "engine/base/cancel.h"
#include "fs/fuse/adapter.h"

enum {
    LFS_SMALLEST_SPLICE = 64 << 10 /* less is copied sooner than a pipe is set up */
};

/* While it lives, the thread's work is given up if the caller is being killed or the mount is ending. */
typedef struct lfs_request {
    fuse_req_t req;
    lfs_adapter *adapter;
    lfs_call call;
    const char *operation, *name; /* for the log */
    lfs_error err;
} lfs_request;

void lfs_request_begin(lfs_request *request, fuse_req_t req, fuse_ino_t id, const char *operation, const char *name);
void lfs_request_clear(lfs_request *request);

// NOLINTBEGIN(bugprone-macro-parentheses): `request` is a name being declared
#define LFS_REQUEST(request, req, id, operation, name)                                                                 \
    LFS_AUTO(lfs_request) request;                                                                                     \
    lfs_request_begin(&(request), req, id, operation, name)
// NOLINTEND(bugprone-macro-parentheses)

/* If `result` is a failure, reports it, replies with its errno and returns true. */
bool lfs_request_failed(lfs_request *request, int result);
/* For a request whose answer is only an errno. */
void lfs_reply_result(lfs_request *request, int result);
void lfs_reply_attributes(lfs_request *request);
void lfs_reply_entry(lfs_request *request, const lfs_vfs_entry *entry);

struct stat lfs_fuse_stat(const lfs_adapter *adapter, const lfs_attr *attr);
/* Counts it as given. */
struct fuse_entry_param lfs_fuse_entry(lfs_adapter *adapter, const lfs_vfs_entry *entry);
/* The range as libfuse takes it: from the located file if there is one, and otherwise from the range's memory. */
struct fuse_bufvec lfs_fuse_content(const lfs_row_bytes *located, lfs_range range);
double lfs_fuse_timeout(int64_t valid_for);
