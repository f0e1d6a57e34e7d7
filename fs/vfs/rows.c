#include "fs/vfs/rows.h"

#include "engine/base/text.h"
#include "fs/vfs/node/id.h"
#include "fs/vfs/node/state.h"
#include "fs/vfs/snapshot/column_nodes.h"

void lfs_row_bytes_clear(lfs_row_bytes *bytes)
{
    lfs_unref(bytes->blob);
    lfs_fd_clear(&bytes->fd);
}

static bool is_row(uint64_t id)
{
    return id & LFS_ID_ROW_BIT;
}

bool lfs_vfs_row_ids(uint64_t *first, uint64_t *count, const lfs_call *call)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    lfs_error ignored;
    if (!is_row(call->id) || lfs_node_ref_find(&ref, call, &ignored) < 0)
        return false;
    *first = lfs_row_node_id(ref.node->id, 0);
    *count = ((const lfs_version_node *)ref.node)->cells;
    return true;
}

int lfs_vfs_estimate_entries(uint64_t *out, const lfs_call *call, lfs_error *err)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    LFS_TRY(lfs_node_ref_find(&ref, call, err));
    return lfs_column_node_estimate_entries(out, &ref, err);
}

char *lfs_vfs_directory_path(const lfs_call *call)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    const lfs_node *root = call->vfs->root;
    if (lfs_node_ref_find(&ref, call, &(lfs_error){0}) < 0)
        return NULL;
    if (ref.node->id == root->id)
        return lfs_strdup("");

    /* A derived node may not know its parent, but knows its path in the column. */
    uint64_t above_id = ref.node->parent_id;
    const char *rest = ref.node->name;
    if (!lfs_id_is_in_table(call->id)) {
        above_id = lfs_id_directory(call->id);
        rest = ((const lfs_version_node *)ref.node)->path;
    }
    if (!lfs_id_is_in_table(call->id) && !lfs_id_is_in_table(root->id)) {
        above_id = LFS_ROOT_ID;
        rest = lfs_path_below(rest, ((const lfs_version_node *)root)->path);
    }
    LFS_AUTOFREE char *above = lfs_vfs_directory_path(&(lfs_call){.vfs = call->vfs, .id = above_id});
    return above && rest ? lfs_path_join(above, rest) : NULL;
}

bool lfs_vfs_is_generated(const lfs_call *call)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    lfs_error ignored;
    return is_row(call->id) && lfs_node_ref_find(&ref, call, &ignored) == 0 && lfs_column_node_is_generated(&ref);
}

int lfs_vfs_locate(lfs_row_bytes *out, const lfs_call *call, uint64_t at_least, lfs_error *err)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    struct stat status;
    if (!is_row(call->id))
        return -ENOTSUP;
    LFS_TRY(lfs_node_ref_find(&ref, call, err));
    LFS_TRY(lfs_column_node_blob(&out->blob, &ref, err));
    const lfs_blob *blob = out->blob;
    /* An external file can change under us, and the kernel would take a short read for the end. */
    if (blob->form != LFS_BLOB_RAW || blob->size < at_least || blob->is_external ||
        !blob->object.store->traits.has_local_files)
        return 0;
    LFS_TRY(lfs_store_open_fd(&out->fd, blob->object.store, blob->object.key, err));
    if (fstat(out->fd, &status) < 0 || (uint64_t)status.st_size < blob->position + blob->size)
        return lfs_fail(err, EIO, "the file is cut short");
    out->is_whole_file = (uint64_t)status.st_size == blob->size;
    return 0;
}
