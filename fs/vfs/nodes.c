/* The table of nodes. What is in a snapshot's column is left out of it: such an id is ROW_BIT or DERIVED_BIT, the id of
 * the column's node, and a place in the column. */
#include "fs/vfs/node.h"
#include "fs/vfs/rows.h"

#define ROW_BIT ((uint64_t)1 << 63)
#define DERIVED_BIT ((uint64_t)1 << 62)

enum {
    ROW_BITS = 40,
    COLUMN_IDS = 1 << 22 /* lower ids are for columns, and are reused in rotation */
};

static lfs_span id_key(const uint64_t *id)
{
    return lfs_span_of(id, sizeof *id);
}

void lfs_at_clear(lfs_at *at)
{
    lfs_unref(LFS_MOVE(at->node));
}

static bool is_in_column(uint64_t id)
{
    return id & (ROW_BIT | DERIVED_BIT);
}

static lfs_node *find_in_table(lfs_vfs *vfs, uint64_t id)
{
    LFS_LOCK_SCOPE(&vfs->lock);
    return lfs_ref(id == LFS_ROOT_ID ? vfs->root : lfs_map_get(&vfs->by_id, id_key(&id)));
}

int lfs_at_find(lfs_at *out, const lfs_call *call, lfs_error *err)
{
    uint64_t id = call->id;
    LFS_AUTOUNREF lfs_node *node = find_in_table(call->vfs, is_in_column(id) ? (id >> ROW_BITS) % COLUMN_IDS : id);
    if (!node || (is_in_column(id) && !node->kind->rows))
        return lfs_fail(err, ESTALE, "the node has been forgotten");
    lfs_at at = {call->vfs, node, id & ROW_BIT ? id % LFS_MAX_TABLE_ROWS : LFS_NO_ROW, call->pid};
    lfs_node *derived = NULL;
    if (id & DERIVED_BIT)
        LFS_TRY(node->kind->derive(&derived, &at, id, err));
    at.node = derived ?: LFS_MOVE(node);
    *out = at;
    return 0;
}

const lfs_vnode_kind *lfs_at_kind(const lfs_at *at)
{
    return at->row == LFS_NO_ROW ? at->node->kind : at->node->kind->rows;
}

bool lfs_vfs_is_row(uint64_t id)
{
    return id & ROW_BIT;
}

uint64_t lfs_row_node_id(uint64_t column_id, uint64_t row)
{
    return ROW_BIT | column_id << ROW_BITS | row;
}

uint64_t lfs_derived_node_id(uint64_t column_id, uint64_t place)
{
    return DERIVED_BIT | column_id << ROW_BITS | place;
}

static void node_clear(void *object)
{
    lfs_node *node = object;
    if (node->kind->clear)
        node->kind->clear(node);
    lfs_free(node->name);
    lfs_buf_clear(&node->key);
}

void *lfs_node_new(size_t size, const lfs_vnode_kind *kind, const lfs_node *parent, const char *name, uint64_t variant)
{
    static const lfs_node above_root = {.stat.mode = S_IFDIR | 0755};
    lfs_node *node = lfs_shared_new(size, node_clear);
    parent = parent ?: &above_root;
    *node = (lfs_node){kind,
                       0,
                       parent->id,
                       lfs_hash(lfs_span_str(name), parent->ino),
                       lfs_strdup(name),
                       parent->branch,
                       {S_IFDIR | 0755, 0, parent->stat.mtime}};
    memcpy(node->guards, parent->guards, sizeof node->guards);
    lfs_buf_add_le(&node->key, *name ? parent->id : 0, 8);
    lfs_buf_add_le(&node->key, variant, 8);
    lfs_buf_add_str(&node->key, name);
    return node;
}

void lfs_node_add_guard(lfs_node *node)
{
    memmove(node->guards + 1, node->guards, sizeof node->guards - sizeof *node->guards);
    node->guards[0] = lfs_hash(lfs_span_str(node->name), node->parent_id);
}

static uint64_t free_column_id(lfs_vfs *vfs)
{
    for (unsigned tries = 0; tries < COLUMN_IDS; tries++) {
        uint64_t id = vfs->next_column_id++ % COLUMN_IDS;
        if (id > LFS_ROOT_ID && !lfs_map_get(&vfs->by_id, id_key(&id)))
            return id;
    }
    return 0;
}

static int register_node(lfs_node **out, lfs_vfs *vfs, lfs_node *made, lfs_error *err)
{
    LFS_AUTOUNREF lfs_node *fresh = made;
    LFS_LOCK_SCOPE(&vfs->lock);
    lfs_node *node = lfs_map_get(&vfs->by_key, lfs_buf_span(&fresh->key));
    if (!node) {
        fresh->id = fresh->kind->rows ? free_column_id(vfs) : COLUMN_IDS + vfs->next_id++;
        if (!fresh->id)
            return lfs_fail(err, ENFILE, "the kernel holds too many columns of too many versions");
        node = LFS_MOVE(fresh);
        lfs_map_put(&vfs->by_id, id_key(&node->id), node);
        lfs_map_put(&vfs->by_key, lfs_buf_span(&node->key), node);
        if (node->can_go_stale)
            lfs_map_put(&vfs->stale_candidates, id_key(&node->id), node);
    }
    node->lookups++;
    *out = node;
    return 0;
}

int lfs_node_register(lfs_vfs_entry *out, lfs_vfs *vfs, void *node, lfs_error *err)
{
    lfs_node *registered;
    LFS_TRY(register_node(&registered, vfs, node, err));
    out->id = registered->id;
    return 0;
}

int lfs_node_enter(lfs_vfs_entry *out, lfs_vfs *vfs, void *node, int64_t valid_for, lfs_error *err)
{
    lfs_at at = {vfs, NULL, LFS_NO_ROW};
    LFS_TRY(register_node(&at.node, vfs, node, err));
    *out = (lfs_vfs_entry){at.node->id, .valid_for = valid_for};
    int result = at.node->kind->stat(&out->attr, &at, err);
    if (result < 0)
        lfs_vfs_forget(vfs, out->id, 1);
    return result;
}

void lfs_vfs_forget(lfs_vfs *vfs, uint64_t id, uint64_t lookups)
{
    if (is_in_column(id))
        return;
    LFS_AUTOUNREF lfs_node *dropped = NULL;
    LFS_LOCK_SCOPE(&vfs->lock);
    lfs_node *node = lfs_map_get(&vfs->by_id, id_key(&id));
    if (!node || (node->lookups -= LFS_MIN(lookups, node->lookups)))
        return;
    dropped = lfs_map_remove(&vfs->by_id, id_key(&id));
    lfs_map_remove(&vfs->by_key, lfs_buf_span(&node->key));
    lfs_map_remove(&vfs->stale_candidates, id_key(&id));
}

uint64_t lfs_node_id_by_key(lfs_vfs *vfs, lfs_span key)
{
    LFS_LOCK_SCOPE(&vfs->lock);
    const lfs_node *node = lfs_map_get(&vfs->by_key, key);
    return node ? node->id : 0;
}

int lfs_node_fixed_stat(lfs_attr *out, const lfs_at *at, LFS_UNUSED lfs_error *err)
{
    *out = (lfs_attr){at->node->stat, at->node->ino, false, LFS_FOREVER};
    return 0;
}

int lfs_no_such_name(const char *name, lfs_error *err)
{
    return lfs_fail(err, ENOENT, "there is no '%s'", name);
}

void lfs_vfs_invalidate(lfs_vfs *vfs, uint64_t id, const char *name)
{
    if (id && vfs->invalidate)
        vfs->invalidate(id == vfs->root->id ? LFS_ROOT_ID : id, name, vfs->invalidator_context);
}

void lfs_vfs_revalidate(lfs_vfs *vfs, const lfs_branch *only_head_of)
{
    LFS_AUTOVEC(lfs_node *) nodes = {0};
    pthread_mutex_lock(&vfs->lock);
    size_t cursor = 0;
    for (lfs_node *node; (node = lfs_map_next(&vfs->stale_candidates, &cursor));)
        if (!only_head_of || (node->branch == only_head_of && S_ISLNK(node->stat.mode)))
            LFS_PUSH(&nodes, lfs_ref(node));
    pthread_mutex_unlock(&vfs->lock);
    /* Only what has changed: a shell inside a directory whose name is dropped can no longer tell where it is. */
    LFS_EACH (each, &nodes) {
        LFS_AUTOUNREF lfs_node *node = *each;
        lfs_vfs_entry now = {0};
        if (!only_head_of && lfs_vfs_lookup(&now, &(lfs_call){vfs, node->parent_id}, node->name, &(lfs_error){0}) == 0)
            lfs_vfs_forget(vfs, now.id, 1);
        if (now.id != node->id)
            lfs_vfs_invalidate(vfs, node->parent_id, node->name);
    }
}
