/* Finds the local files that some contents fill from end to end. Such a pack can become a sidecar as it is, where any
 * other would bring along bytes that were removed. */
#pragma once

#include "engine/base/map.h"

typedef struct lfs_content lfs_content;

typedef struct {
    const char *path;
    LFS_VEC(const lfs_content *) contents;
    uint32_t blob_id; /* for the caller; 0 at first */
    enum {
        LFS_PACK_UNEXAMINED,
        LFS_PACK_FILLED,
        LFS_PACK_NOT_FILLED
    } state;
} lfs_pack;

/* Starts from {0}, and borrows the contents. */
typedef struct {
    lfs_map by_path;
} lfs_packs;

void lfs_packs_clear(lfs_packs *packs);
/* Ignores all but ranges of files that may be linked. */
void lfs_packs_add(lfs_packs *packs, const lfs_content *content);
/* Once all are added: the pack that a content is in, or NULL unless that is filled and worth a file of its own. */
lfs_pack *lfs_packs_find(lfs_packs *packs, const lfs_content *content);
