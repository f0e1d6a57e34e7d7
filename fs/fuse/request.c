#include "fs/fuse/request.h"

#include "engine/base/clock.h"
#include "fs/host/process.h"

enum {
    PREFERRED_IO = 128 << 10
};

/* The kernel interrupts a request for any signal, and programs do not expect EINTR from a file for a timer's. */
static bool is_cancelled(void *context)
{
    const lfs_request *request = context;
    return request->adapter->is_stopping ||
           (fuse_req_interrupted(request->req) && lfs_thread_is_being_stopped(request->call.pid));
}

void lfs_request_begin(lfs_request *request, fuse_req_t req, fuse_ino_t id, const char *operation, const char *name)
{
    const struct fuse_ctx *caller = fuse_req_ctx(req);
    request->req = req;
    request->adapter = fuse_req_userdata(req);
    request->call = (lfs_call){.vfs = request->adapter->vfs, .id = id, .pid = caller->pid, .uid = caller->uid};
    request->operation = operation;
    request->name = name;
    lfs_cancel_swap((lfs_cancel){.requested = is_cancelled, .context = request});
    lfs_vfs_trace(&request->call, operation, name);
}

void lfs_request_clear(LFS_UNUSED lfs_request *request)
{
    lfs_cancel_swap((lfs_cancel){0});
}

/* Some codes would tell the kernel or the program something untrue: that an operation is never supported, or that
 * trying again at once will help. */
static int errno_for(const lfs_request *request)
{
    int code = request->err.code;
    if (code == EAGAIN)
        return EBUSY;
    if (code == ENOTSUP || code == E2BIG)
        return strstr(request->operation, "xattr") ? code : EIO;
    return code <= 0 || code == ENOSYS ? EIO : code;
}

bool lfs_request_failed(lfs_request *request, int result)
{
    if (result >= 0)
        return false;
    lfs_vfs_report(&request->call, request->operation, request->name, &request->err);
    fuse_reply_err(request->req, errno_for(request));
    return true;
}

void lfs_reply_result(lfs_request *request, int result)
{
    if (!lfs_request_failed(request, result))
        fuse_reply_err(request->req, 0);
}

bool lfs_fuse_may_splice(lfs_adapter *adapter)
{
    static _Thread_local bool has_asked, has_pipe;
    if (!has_asked)
        has_pipe = atomic_fetch_sub(&adapter->spare_pipes, 1) > 0;
    has_asked = true;
    return adapter->can_splice && has_pipe;
}

struct fuse_bufvec lfs_fuse_content(const lfs_row_bytes *located, lfs_range range)
{
    struct fuse_bufvec content = FUSE_BUFVEC_INIT(range.length);
    content.buf[0].mem = range.out;
    if (located->fd >= 0) {
        content.buf[0] = (struct fuse_buf){.size = range.length,
                                           .flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK | FUSE_BUF_FD_RETRY,
                                           .fd = located->fd,
                                           .pos = (off_t)(located->blob->position + range.offset)};
        located->blob->object.store->stats.bytes_read += range.length;
    }
    return content;
}

double lfs_fuse_timeout(int64_t valid_for)
{
    return valid_for == LFS_FOREVER ? 1e9 : (double)valid_for / (double)LFS_SECOND;
}

struct stat lfs_fuse_stat(const lfs_adapter *adapter, const lfs_attr *attr)
{
    struct timespec time = lfs_time_to_timespec(attr->stat.mtime);
    return (struct stat){.st_ino = attr->ino >> 1 ?: 1, /* some programs keep it in a signed number */
                         .st_mode = attr->stat.mode,
                         .st_nlink = !attr->is_unlinked,
                         .st_uid = adapter->uid,
                         .st_gid = adapter->gid,
                         .st_size = (off_t)attr->stat.size,
                         .st_blksize = PREFERRED_IO,
                         .st_blocks = (blkcnt_t)((attr->stat.size + 511) / 512),
                         .st_atim = time,
                         .st_mtim = time,
                         .st_ctim = time};
}

struct fuse_entry_param lfs_fuse_entry(lfs_adapter *adapter, const lfs_vfs_entry *entry)
{
    adapter->entries_given++;
    return (struct fuse_entry_param){.ino = entry->id,
                                     .attr = lfs_fuse_stat(adapter, &entry->attr),
                                     .attr_timeout = lfs_fuse_timeout(entry->attr.valid_for),
                                     .entry_timeout = lfs_fuse_timeout(entry->valid_for)};
}

void lfs_reply_entry(lfs_request *request, const lfs_vfs_entry *entry)
{
    struct fuse_entry_param reply = lfs_fuse_entry(request->adapter, entry);
    if (fuse_reply_entry(request->req, &reply) < 0)
        lfs_vfs_forget(request->call.vfs, entry->id, 1);
}

void lfs_reply_attributes(lfs_request *request)
{
    lfs_attr attr;
    if (lfs_request_failed(request, lfs_vfs_stat(&attr, &request->call, &request->err)))
        return;
    struct stat status = lfs_fuse_stat(request->adapter, &attr);
    fuse_reply_attr(request->req, &status, lfs_fuse_timeout(attr.valid_for));
}
