#include "fs/fuse/kernel_cache.h"

#include <dirent.h>

#include "engine/base/cancel.h"
#include "engine/base/descriptors.h"
#include "engine/base/text.h"
#include "fs/fuse/loop.h"
#include "fs/host/mounts.h"
#include "fs/host/process.h"

enum {
    ENTRIES_PER_LOOK = 2048
};

/* The count comes first, so that the loop either sees this call or is seen to be stopping. */
static bool begin_call(lfs_adapter *adapter)
{
    adapter->kernel_cache_calls++;
    if (!adapter->is_stopping)
        return true;
    adapter->kernel_cache_calls--;
    return false;
}

void lfs_kernel_cache_drop(uint64_t id, const char *name, void *context)
{
    lfs_adapter *adapter = context;
    if (!begin_call(adapter))
        return;
    if (name)
        fuse_lowlevel_notify_inval_entry(adapter->session, id, name, strlen(name));
    else
        fuse_lowlevel_notify_inval_inode(adapter->session, id, -1, 0);
    adapter->kernel_cache_calls--;
}

/* libfuse logs an error if the kernel refuses a splice, though not if it refuses a write. So an empty write asks first
 * whether the kernel knows the file. */
static int store(struct fuse_session *session, uint64_t id, struct fuse_bufvec *content)
{
    if (!(content->buf[0].flags & FUSE_BUF_IS_FD))
        return fuse_lowlevel_notify_store(session, id, 0, content, FUSE_BUF_NO_SPLICE);
    struct fuse_bufvec nothing = FUSE_BUFVEC_INIT(0);
    int result = fuse_lowlevel_notify_store(session, id, 0, &nothing, FUSE_BUF_NO_SPLICE);
    return result ? result : fuse_lowlevel_notify_store(session, id, 0, content, 0);
}

bool lfs_kernel_cache_store(lfs_adapter *adapter, uint64_t id, struct fuse_bufvec *content)
{
    if (!begin_call(adapter))
        return false;
    int result = store(adapter->session, id, content);
    adapter->kernel_cache_calls--;
    return result == 0;
}

static void list(const char *path, pid_t reader)
{
    DIR *stream = lfs_open_directory(path);
    if (!stream)
        return;
    for (size_t count = 1; readdir(stream) && !lfs_cancelled(); count++)
        /* The kernel does not interrupt a read, and the mount should be free soon after its reader has gone. */
        if (count % ENTRIES_PER_LOOK == 0 && reader && lfs_thread_is_being_stopped(reader))
            break;
    closedir(stream);
}

void lfs_kernel_cache_list(lfs_adapter *adapter, const char *path, pid_t reader)
{
    const char *mount_point = adapter->config->mount_point;
    /* The mount may have been moved, covered or detached. */
    if (!adapter->device || lfs_device_at(mount_point) != adapter->device || !begin_call(adapter))
        return;
    LFS_AUTOFREE char *whole_path = lfs_path_join(mount_point, path);
    if (lfs_fuse_ensure_receiver(adapter))
        list(whole_path, reader);
    adapter->kernel_cache_calls--;
}
