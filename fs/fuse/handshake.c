/* What is agreed with the kernel at the start. libfuse before 3.17 cannot ask for three things that matter here:
 * parallel lookups in a directory, passthrough, and not being asked about set-id bits before each write. From 3.14 on
 * it lets us see the exchange, so there they are added to its reply. */
#include "fs/fuse/handshake.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "engine/base/descriptors.h"
#include "fs/fuse/protocol.h"

#define PATCHES_REPLY (FUSE_VERSION >= FUSE_MAKE_VERSION(3, 14) && FUSE_VERSION < FUSE_MAKE_VERSION(3, 17))

enum {
    DESCRIPTORS_PER_PIPE = 16 /* so pipes take an eighth of them at most */
};

/* The kernel lends descriptors only for a process with CAP_SYS_ADMIN. */
static LFS_UNUSED bool wants_passthrough(const lfs_adapter *adapter)
{
    return adapter->uid == 0 && adapter->config->store->has_local_files;
}

#if PATCHES_REPLY
static void add_features(lfs_adapter *adapter, lfs_init_reply *reply)
{
    uint64_t wanted = LFS_INIT_PARALLEL_LOOKUPS | LFS_INIT_CLEARS_SET_ID;
    if (wants_passthrough(adapter))
        wanted |= LFS_INIT_HAS_HIGH_FLAGS | LFS_INIT_PASSTHROUGH;
    uint64_t added = adapter->offered & wanted;
    reply->flags |= (uint32_t)added;
    reply->high_flags |= (uint32_t)(added >> 32);
    adapter->can_pass_through = added & LFS_INIT_PASSTHROUGH;
    reply->stack_depth = adapter->can_pass_through;
}

#endif

void lfs_fuse_amend_handshake(LFS_UNUSED lfs_adapter *adapter, LFS_UNUSED const struct iovec *parts,
                              LFS_UNUSED int count)
{
#if PATCHES_REPLY
    const lfs_reply_header *header = parts[0].iov_base;
    if (count == 2 && parts[1].iov_len == sizeof(lfs_init_reply) && header->unique == adapter->init_unique)
        add_features(adapter, parts[1].iov_base);
#endif
}

void lfs_fuse_prepare_handshake(lfs_adapter *adapter, const struct fuse_buf *first)
{
    const lfs_init_request *request = first->mem;
    adapter->init_unique = request->header.unique;
    adapter->offered = request->flags;
    if ((request->flags & LFS_INIT_HAS_HIGH_FLAGS) && first->size >= sizeof *request)
        adapter->offered |= (uint64_t)request->high_flags << 32;
}

void lfs_fuse_shake_hands(void *context, struct fuse_conn_info *connection)
{
    lfs_adapter *adapter = context;
    /* Entries with every listing: a program that lists nearly always goes on to stat or open. */
    unsigned unwanted =
        FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ | FUSE_CAP_IOCTL_DIR;
    unsigned wanted = FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_SPLICE_WRITE | FUSE_CAP_PARALLEL_DIROPS;
#ifdef FUSE_CAP_PASSTHROUGH
    wanted |= FUSE_CAP_HANDLE_KILLPRIV_V2 | (wants_passthrough(adapter) ? FUSE_CAP_PASSTHROUGH : 0);
    adapter->can_pass_through = wanted & connection->capable & FUSE_CAP_PASSTHROUGH;
#endif
    connection->want = (connection->want & ~unwanted) | (connection->capable & wanted);
    connection->max_write = LFS_MIN(connection->max_write, LFS_LARGEST_WRITE);
    connection->max_background = 64;
    connection->congestion_threshold = 48;
    adapter->can_skip_open = adapter->config->read_only && (connection->capable & FUSE_CAP_NO_OPEN_SUPPORT);
    adapter->can_splice = (connection->want & FUSE_CAP_SPLICE_WRITE) && adapter->config->store->has_local_files;
    adapter->spare_pipes = (int)LFS_MIN(lfs_descriptor_share(DESCRIPTORS_PER_PIPE), LFS_MAX_RECEIVERS + 1);
    adapter->direct_writes_cohere = connection->proto_minor >= 39;
    adapter->is_initialised = true;
}

/* The exchange can only narrow the kernel's 128 KB, and only root can widen it. A block cache reads ahead itself. */
void lfs_fuse_widen_read_ahead(const lfs_adapter *adapter)
{
    if (!adapter->device || !adapter->config->store->has_local_files)
        return;
    LFS_AUTOFREE char *path =
        lfs_format("/sys/class/bdi/%u:%u/read_ahead_kb", major(adapter->device), minor(adapter->device));
    LFS_AUTO(lfs_fd) fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        lfs_fd_write(fd, lfs_span_str("1024"), 0, &(lfs_error){0});
}
