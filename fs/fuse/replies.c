/* From 3.14 on, libfuse lets us write its replies. */
#include <fcntl.h>
#include <unistd.h>

#include "fs/fuse/handshake.h"

#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 14)
static ssize_t write_reply(int fd, struct iovec *parts, int count, void *context)
{
    lfs_adapter *adapter = context;
    const lfs_reply_header *header = parts[0].iov_base;
    lfs_fuse_amend_handshake(adapter, parts, count);
    if (lfs_core_sharing_pass_reply(&adapter->sharing, parts, count))
        return header->length;
    ssize_t written = writev(fd, parts, count);
    /* The kernel says this of a file that is stored as the mount ends, and libfuse prints any error but ENOENT. */
    if (written < 0 && errno == EINVAL && lfs_fuse_is_disconnected(adapter))
        errno = ENOENT;
    return written;
}

/* libfuse insists on having this, though the loop reads requests itself. */
static ssize_t read_request(int fd, void *bytes, size_t length, LFS_UNUSED void *context)
{
    return read(fd, bytes, length);
}

static ssize_t splice_reply(int from, off_t *from_offset, int to, off_t *to_offset, size_t length, unsigned flags,
                            LFS_UNUSED void *context)
{
    return splice(from, from_offset, to, to_offset, length, flags);
}

bool lfs_fuse_intercept_replies(lfs_adapter *adapter)
{
    static const struct fuse_custom_io io = {.writev = write_reply, .read = read_request, .splice_send = splice_reply};
    return fuse_session_custom_io(adapter->session, &io, fuse_session_fd(adapter->session)) == 0;
}
#else
bool lfs_fuse_intercept_replies(LFS_UNUSED lfs_adapter *adapter)
{
    return false;
}
#endif
