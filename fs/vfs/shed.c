#include "fs/vfs/shed.h"

#include "engine/base/clock.h"
#include "engine/stage/shed.h"
#include "fs/vfs/node.h"

enum {
    BYTES_PER_NODE = 1024 /* with its slot, inode and blob */
};

static size_t node_count(lfs_vfs *vfs)
{
    LFS_LOCK_SCOPE(&vfs->lock);
    return vfs->by_id.count;
}

int64_t lfs_vfs_shed(lfs_vfs *vfs)
{
    size_t allowed = (vfs->source->options.memory / 4 - lfs_derived_nodes_budget(vfs->source)) / BYTES_PER_NODE;
    size_t count = node_count(vfs);
    bool has_grown = count > vfs->nodes_at_last_look;
    vfs->nodes_at_last_look = count;
    /* What stayed last time, such as staged files, will stay again. */
    vfs->nodes_that_stayed = LFS_MIN(vfs->nodes_that_stayed, count);
    if (count - vfs->nodes_that_stayed > allowed) {
        LFS_AUTOFREE lfs_branches branches = lfs_vfs_branches(vfs);
        size_t shed = 0;
        LFS_EACH (branch, &branches)
            shed += lfs_stage_shed((*branch)->stage);
        vfs->nodes_that_stayed = count - LFS_MIN(shed, count);
    }
    return has_grown ? LFS_SECOND / 10 : LFS_SECOND;
}
