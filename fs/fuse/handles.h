/* The directories that are open, and the files that are open for writing. The kernel releases them in its own time,
 * and not at all once it is unmounted, so they are listed here to be closed at the end. */
#pragma once

#include <sys/queue.h>

#include "engine/base/lock.h"
#include "fs/vfs/vfs.h"

typedef struct lfs_handle {
    LIST_ENTRY(lfs_handle) link;
    lfs_call call;
    lfs_directory *directory; /* one of these two */
    lfs_writing *writing;
    uint64_t sent_to; /* the furthest offset in the directory */
} lfs_handle;

typedef struct {
    pthread_mutex_t lock;
    LIST_HEAD(, lfs_handle) open;
} lfs_handles;

/* Returns the number for the kernel to keep. */
uint64_t lfs_handle_add(lfs_handles *handles, lfs_handle handle);
int lfs_handle_close(lfs_handles *handles, uint64_t number, lfs_error *err);
/* Files that are still open for writing stay unfinished, as after a crash. */
void lfs_handles_clear(lfs_handles *handles);

static inline lfs_handle *lfs_handle_at(uint64_t number)
{
    return (lfs_handle *)(uintptr_t)number;
}
