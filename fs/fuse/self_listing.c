#include "fs/fuse/kernel_cache.h"
#include "fs/fuse/request.h"
#include "fs/host/process.h"
#include "fs/vfs/node/id.h"

enum {
    FEWEST_LOOKUPS = 8,
    ENTRIES_PER_LOOKUP = 32,    /* listing one costs about a tenth of what a file that is not listed does */
    MOST_ENTRIES = 2 << 20,     /* the reader waits for the whole listing */
    MEMORY_PER_ENTRY = 8 << 10, /* several times what the kernel takes */
    MOST_DIRECTORIES = 1 << 15
};

typedef struct {
    uint64_t id, lookups;
    uint64_t needed; /* lookups, before it is listed */
} directory;

void lfs_self_listing_clear(lfs_self_listing *listing)
{
    size_t cursor = 0;
    for (directory *each; (each = lfs_map_next(&listing->directories, &cursor));)
        lfs_free(each);
    lfs_map_clear(&listing->directories);
}

/* Needs the lock. */
static directory *find_directory(lfs_self_listing *listing, uint64_t id)
{
    directory *found = lfs_map_get(&listing->directories, lfs_span_of(&id, sizeof id));
    if (found)
        return found;
    if (listing->directories.count == MOST_DIRECTORIES)
        lfs_self_listing_clear(listing);
    found = lfs_alloc(1, sizeof *found);
    *found = (directory){.id = id, .needed = UINT64_MAX};
    lfs_map_put(&listing->directories, lfs_span_of(&found->id, sizeof found->id), found);
    return found;
}

/* Returns how many the directory has had. */
static uint64_t count_lookup(lfs_self_listing *listing, uint64_t directory_id, uint64_t file_id)
{
    LFS_LOCK_SCOPE(&listing->lock);
    directory *parent = find_directory(listing, directory_id);
    listing->looked_up[file_id % LFS_COUNT(listing->looked_up)] = file_id;
    parent->lookups++;
    if (parent->lookups >= parent->needed)
        listing->due = directory_id;
    return parent->lookups;
}

void lfs_self_listing_note_lookup(lfs_request *request, uint64_t id)
{
    lfs_self_listing *listing = &request->adapter->self_listing;
    if (!request->adapter->config->preloads || !(id & LFS_ID_ROW_BIT))
        return;
    if (count_lookup(listing, request->call.id, id) != FEWEST_LOOKUPS)
        return;
    uint64_t entries;
    if (lfs_vfs_estimate_entries(&entries, &request->call, &(lfs_error){0}) < 0)
        return;
    if (entries < 4 * FEWEST_LOOKUPS || entries > MOST_ENTRIES || entries > lfs_available_memory() / MEMORY_PER_ENTRY)
        return;
    LFS_LOCK_SCOPE(&listing->lock);
    find_directory(listing, request->call.id)->needed = entries / ENTRIES_PER_LOOKUP;
}

/* Returns 0 unless it is for this thread to list one. */
static uint64_t take_due(bool *was_looked_up, lfs_self_listing *listing, uint64_t file_id)
{
    LFS_LOCK_SCOPE(&listing->lock);
    *was_looked_up = listing->looked_up[file_id % LFS_COUNT(listing->looked_up)] == file_id;
    if (!listing->due || listing->is_listing)
        return 0;
    listing->is_listing = true;
    find_directory(listing, listing->due)->needed = UINT64_MAX;
    return LFS_MOVE(listing->due);
}

bool lfs_self_listing_note_read(lfs_request *request)
{
    lfs_adapter *adapter = request->adapter;
    lfs_self_listing *listing = &adapter->self_listing;
    bool was_looked_up;
    uint64_t due = take_due(&was_looked_up, listing, request->call.id);
    if (!due)
        return was_looked_up;
    LFS_AUTOFREE char *path = lfs_vfs_directory_path(&(lfs_call){.vfs = adapter->vfs, .id = due});
    if (path)
        lfs_kernel_cache_list(adapter, path, request->call.pid);
    LFS_LOCK_SCOPE(&listing->lock);
    listing->is_listing = false;
    return was_looked_up;
}
