/* Lists a directory on behalf of a program that has its own list of names.
 *
 * Such a program costs a lookup for each file, and none of them can be preloaded, since the kernel takes files that
 * nobody has asked for only from a listing. So once a share of a directory's files have been looked up singly, the
 * daemon lists that directory through its own mount.
 *
 * It does so while it answers a read. The reader keeps the mount busy then, so no unmount fails on our account. While
 * answering a lookup, the listing would wait for that very name. */
#pragma once

#include "engine/base/lock.h"
#include "engine/base/map.h"

typedef struct {
    pthread_mutex_t lock;
    lfs_map directories; /* in which files have been looked up, by id */
    uint64_t due;        /* the directory to list next, or 0 */
    bool is_listing;
    uint64_t looked_up[64]; /* recent files, by the low bits of their ids */
} lfs_self_listing;

struct lfs_request;

void lfs_self_listing_clear(lfs_self_listing *listing);
/* Call for a lookup that has found the node `id`. */
void lfs_self_listing_note_lookup(struct lfs_request *request, uint64_t id);
/* Call for a read at the start of a file, before replying. Returns whether the file had to be looked up. */
bool lfs_self_listing_note_read(struct lfs_request *request);
