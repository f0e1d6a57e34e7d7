#include "fs/vfs/live/staging_node.h"

#include "engine/base/cancel.h"
#include "engine/base/text.h"
#include "engine/stage/staged_lines.h"
#include "fs/vfs/live/staged_rows_node.h"
#include "fs/vfs/live/staged_view_node.h"
#include "fs/vfs/snapshot/column_nodes.h"
#include "fs/vfs/snapshot/lines_node.h"

typedef struct {
    lfs_node base;
    lfs_inode *inode;
} staging_node;

static const lfs_node_kind staging_kind;

static lfs_stage *stage_of(const lfs_node_ref *ref)
{
    return ref->node->branch->stage;
}

static lfs_inode *inode_of(const lfs_node_ref *ref)
{
    assert(ref->node->kind == &staging_kind);
    return ((staging_node *)ref->node)->inode;
}

static void staging_clear(lfs_node *node)
{
    lfs_stage_unpin(node->branch->stage, ((staging_node *)node)->inode);
}

static int staging_stat(lfs_attr *out, const lfs_node_ref *ref, lfs_error *err)
{
    lfs_inode_stat stat;
    LFS_TRY(lfs_stage_stat(&stat, stage_of(ref), inode_of(ref), err));
    *out = (lfs_attr){.stat = stat.stat,
                      .ino = ref->node->ino ^ stat.number,
                      .is_unlinked = !stat.has_name,
                      .valid_for = stat.valid_for};
    return 0;
}

int lfs_staging_enter_inode(lfs_vfs_entry *out, const lfs_node_ref *parent, lfs_inode *inode, uint64_t staging_ino,
                            lfs_error *err)
{
    /* With no name in its key, an inode has one node wherever it is moved. */
    staging_node *node = lfs_node_new(sizeof *node, &staging_kind, parent->node, "", (uintptr_t)inode);
    node->inode = inode;
    node->base.ino = staging_ino;
    LFS_TRY(lfs_node_enter(out, parent->vfs, node, 0, err));
    bool has_other_names = !S_ISDIR(out->attr.stat.mode) && parent->node->branch->has_staged_views;
    out->valid_for = has_other_names ? 0 : out->attr.valid_for;
    return 0;
}

int lfs_staging_enter_root(lfs_vfs_entry *out, const lfs_node_ref *parent, lfs_error *err)
{
    uint64_t ino = lfs_hash(lfs_span_str("staging"), parent->node->ino);
    LFS_TRY(lfs_staging_enter_inode(out, parent, lfs_stage_root(stage_of(parent)), ino, err));
    out->valid_for = LFS_FOREVER;
    return 0;
}

int lfs_staging_enter_from_head(lfs_vfs_entry *out, const lfs_node_ref *parent, const lfs_tree *tree,
                                const char *directory, const char *name, lfs_error *err)
{
    const lfs_node *node = parent->node;
    lfs_version_node head = {
        .base = {.kind = &staging_kind, .id = node->id, .ino = node->ino, .branch = node->branch, .view = tree->view},
        .shown = node->branch,
        .version = tree->snapshot->version,
        .path = (char *)lfs_path_below(directory, LFS_SAMPLES_NAME)};
    lfs_node_ref in_head = {.vfs = parent->vfs, .node = &head.base, .row = LFS_NO_ROW};
    if (head.path) {
        LFS_TRY(lfs_metadata_node_enter(out, &in_head, tree, err));
        out->valid_for = 0; /* no commit takes its name away */
        return 0;
    }
    const lfs_layout *layout = lfs_tree_layout(tree, name);
    if (!layout)
        return lfs_no_such_name(name, err);
    return lfs_node_enter(out, parent->vfs, lfs_column_node_new(&head, layout, false), 0, err);
}

static int enter_from_head(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_TRY(lfs_stage_tree(&tree, NULL, stage_of(ref), err));
    LFS_AUTOFREE char *directory = lfs_stage_path_of(stage_of(ref), inode_of(ref));
    return lfs_staging_enter_from_head(out, ref, tree, directory, name, err);
}

static bool is_root(const lfs_node_ref *ref)
{
    lfs_inode *root = lfs_stage_root(stage_of(ref));
    lfs_stage_unpin(stage_of(ref), root);
    return inode_of(ref) == root;
}

static int staging_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    lfs_inode *inode;
    int result = lfs_stage_lookup(&inode, stage_of(ref), inode_of(ref), name, err);
    if (result == -ENOENT && strcmp(name, LFS_ROWS_NAME) == 0 && is_root(ref))
        return lfs_staged_rows_node_enter(out, ref, err);
    if (result == -ENOENT && lfs_view_kind_named(name) && is_root(ref))
        return lfs_staged_views_enter(out, ref, lfs_view_kind_named(name), err);
    if (result == -EXDEV)
        return enter_from_head(out, ref, name, err);
    return result < 0 ? result : lfs_staging_enter_inode(out, ref, inode, ref->node->ino, err);
}

typedef struct {
    lfs_cursor base;
    lfs_stage_listing *listing;
    bool is_remote;
} staging_cursor;

static void cursor_clear(void *cursor)
{
    lfs_unref(((staging_cursor *)cursor)->listing);
}

/* On a server a stored file is listed as a row, and so without its size if that would take a request. */
static int next_name(lfs_listed *out, lfs_cursor *base, lfs_error *err)
{
    const staging_cursor *cursor = (staging_cursor *)base;
    *out = (lfs_listed){0};
    int result = lfs_stage_listing_next(&out->name, cursor->listing, err);
    if (result > 0 && cursor->is_remote)
        out->layout = lfs_stage_listing_stored_file(&out->entry, cursor->listing);
    if (out->layout && !out->layout->members[out->entry.member].column->mode)
        out->type = S_IFREG;
    return result;
}

static int entry_of_listed(lfs_vfs_entry *out, const lfs_node_ref *ref, const lfs_listed *listed, lfs_error *err)
{
    const lfs_entry *file = &listed->entry;
    if (listed->layout)
        LFS_TRY(lfs_column_stat_file(&(lfs_stat){0}, listed->layout->members[file->member].column, file->row,
                                     file->item, true, err));
    /* The lookup may have to follow the head, which is worth waiting for. */
    lfs_cancel patient = lfs_cancel_current();
    patient.is_impatient = false;
    lfs_cancel previous = lfs_cancel_swap(patient);
    int result = staging_lookup(out, ref, listed->name, err);
    lfs_cancel_swap(previous);
    return result;
}

static int staging_list(lfs_cursor **out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTOUNREF staging_cursor *cursor = lfs_shared_new(sizeof *cursor, cursor_clear);
    cursor->base.next = next_name;
    cursor->is_remote = ref->vfs->source->store->traits.latency;
    LFS_TRY(lfs_stage_list(&cursor->listing, stage_of(ref), inode_of(ref), err));
    *out = &LFS_MOVE(cursor)->base;
    return 0;
}

static int staging_read(const lfs_node_ref *ref, lfs_range *range, lfs_error *err)
{
    return lfs_stage_read(stage_of(ref), inode_of(ref), range, err);
}

static int staging_get_value(lfs_buf *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    return lfs_stage_get_value(out, stage_of(ref), inode_of(ref), name, err);
}

static int staging_list_values(lfs_strings *out, const lfs_node_ref *ref, lfs_error *err)
{
    return lfs_stage_list_values(out, stage_of(ref), inode_of(ref), err);
}

static int staging_open(const lfs_node_ref *ref, bool for_writing, bool truncate, lfs_error *err)
{
    return lfs_stage_open(stage_of(ref), inode_of(ref), for_writing, truncate, err);
}

static int staging_write(const lfs_node_ref *ref, lfs_span bytes, uint64_t offset, lfs_error *err)
{
    return lfs_stage_write(stage_of(ref), inode_of(ref), bytes, offset, err);
}

static int staging_flush(const lfs_node_ref *ref, lfs_error *err)
{
    return lfs_stage_flush(stage_of(ref), inode_of(ref), err);
}

static int staging_close(const lfs_node_ref *ref, lfs_error *err)
{
    return lfs_stage_close(stage_of(ref), inode_of(ref), err);
}

static int staging_sync(const lfs_node_ref *ref, lfs_error *err)
{
    return lfs_stage_sync(stage_of(ref), inode_of(ref), err);
}

static int staging_change(const lfs_node_ref *ref, const lfs_stat_change *change, lfs_error *err)
{
    return lfs_stage_change(stage_of(ref), inode_of(ref), change, err);
}

static int staging_set_value(const lfs_node_ref *ref, const char *name, lfs_span value, lfs_error *err)
{
    lfs_assignment assignment = {.inode = inode_of(ref), .value = {.column = name, .text = value}};
    size_t failed;
    return lfs_stage_set_values(stage_of(ref), &assignment, 1, &failed, err);
}

static int staging_create(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, uint32_t mode,
                          const char *target, lfs_error *err)
{
    lfs_inode *made;
    LFS_TRY(lfs_stage_create(&made, stage_of(ref), inode_of(ref), name, mode, target, err));
    return lfs_staging_enter_inode(out, ref, made, ref->node->ino, err);
}

static int staging_remove(const lfs_node_ref *ref, const char *name, bool is_directory, lfs_error *err)
{
    return lfs_stage_remove(stage_of(ref), inode_of(ref), name, is_directory, err);
}

/* `path` is set to the memory that the result points to. */
static lfs_view_name name_in(char **path, const lfs_node_ref *ref, const char *name)
{
    const char *in_view = lfs_staged_view_path(ref->node);
    LFS_AUTOFREE char *directory = in_view ? lfs_strdup(in_view) : lfs_stage_path_of(stage_of(ref), inode_of(ref));
    *path = lfs_path_join(directory, name);
    return (lfs_view_name){.stage = stage_of(ref), .view = in_view ? ref->node->view : NULL, .path = *path};
}

int lfs_staging_rename(const lfs_node_ref *from, const char *name, const lfs_node_ref *to, const char *to_name,
                       bool may_replace, lfs_error *err)
{
    if (from->node->kind == &staging_kind && to->node->kind == &staging_kind)
        return lfs_stage_rename(stage_of(from), inode_of(from), name, inode_of(to), to_name, may_replace, err);
    LFS_AUTOFREE char *from_path = NULL, *to_path = NULL;
    lfs_view_name source = name_in(&from_path, from, name), destination = name_in(&to_path, to, to_name);
    return lfs_stage_view_rename(&source, &destination, may_replace, err);
}

static const lfs_node_kind staging_kind = {
    .lists_when_read = true,
    .label = "staging",
    .clear = staging_clear,
    .stat = staging_stat,
    .lookup = staging_lookup,
    .list = staging_list,
    .entry_of = entry_of_listed,
    .read = staging_read,
    .get_value = staging_get_value,
    .list_values = staging_list_values,
    .open = staging_open,
    .write = staging_write,
    .flush = staging_flush,
    .close = staging_close,
    .sync = staging_sync,
    .change = staging_change,
    .set_value = staging_set_value,
    .create = staging_create,
    .remove = staging_remove,
    .rename = lfs_staging_rename,
};
