/* A recursive delete fails on each file in a tag, and then some go on to remove the tag itself, which would work. So a
 * process that has just been refused a removal inside a ref may not remove the ref. */
#include "engine/base/clock.h"
#include "fs/vfs/node.h"
#include "fs/vfs/process.h"

#define JUST_NOW (3 * LFS_SECOND)

/* Needs the lock. */
static lfs_refusal *find_refusal(lfs_vfs *vfs, pid_t process, uint64_t guard)
{
    for (size_t i = 0; i < LFS_COUNT(vfs->refusals); i++)
        if (vfs->refusals[i].process == process && vfs->refusals[i].guard == guard)
            return &vfs->refusals[i];
    return NULL;
}

void lfs_guard_note_refusal(const lfs_at *at)
{
    lfs_vfs *vfs = at->vfs;
    pid_t process = lfs_thread_process(at->pid); /* a parallel delete has several threads */
    LFS_LOCK_SCOPE(&vfs->lock);
    for (size_t i = 0; i < LFS_GUARDS && at->node->guards[i]; i++) {
        lfs_refusal *refusal = find_refusal(vfs, process, at->node->guards[i]);
        refusal = refusal ?: &vfs->refusals[vfs->next_refusal++ % LFS_COUNT(vfs->refusals)];
        *refusal = (lfs_refusal){process, at->node->guards[i], lfs_clock_steady()};
    }
}

int lfs_guard_check(const lfs_at *parent, const char *name, lfs_error *err)
{
    pid_t process = lfs_thread_process(parent->pid);
    LFS_LOCK_SCOPE(&parent->vfs->lock);
    const lfs_refusal *refusal = find_refusal(parent->vfs, process, lfs_hash(lfs_span_str(name), parent->node->id));
    if (refusal && lfs_clock_steady() - refusal->time < JUST_NOW)
        return lfs_reject(err, ENOTEMPTY, "a recursive delete does not remove '%s'; use rmdir on it alone", name);
    return 0;
}
