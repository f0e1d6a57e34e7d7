/* The kernel keeps none of these names: any change to staging, and any new head, may change what they mean. */
#include "fs/vfs/live/staged_view_node.h"

#include "engine/base/text.h"
#include "fs/vfs/live/staging_node.h"
#include "fs/vfs/snapshot/view_nodes.h"

typedef struct {
    lfs_node base;
    const lfs_view_kind *view_kind; /* of a directory that leads to views */
    char *path;                     /* below that kind's directory, or else below the view's top */
    uint64_t staging_ino;
} view_node;

static const lfs_node_kind arguments_kind, top_kind, columns_kind, directory_kind;

static const view_node *node_of(const lfs_node_ref *ref)
{
    return (const view_node *)ref->node;
}

static void view_clear(lfs_node *node)
{
    lfs_free(((view_node *)node)->path);
}

static view_node *node_below(const lfs_node_kind *kind, const lfs_node_ref *parent, const char *name, uint64_t variant)
{
    view_node *node = lfs_node_new(sizeof *node, kind, parent->node, name, variant);
    node->staging_ino = node_of(parent)->staging_ino;
    node->path = kind == &top_kind ? lfs_strdup("") : lfs_path_join(node_of(parent)->path, name);
    return node;
}

static int enter_below(lfs_vfs_entry *out, const lfs_node_kind *kind, const lfs_node_ref *parent, const char *name,
                       lfs_error *err)
{
    return lfs_node_enter(out, parent->vfs, node_below(kind, parent, name, 0), 0, err);
}

static int tree_of(lfs_tree **out, const lfs_node_ref *ref, lfs_error *err)
{
    return lfs_stage_view_tree(out, ref->node->branch->stage, ref->node->view, err);
}

static int enter_kind(lfs_vfs_entry *out, const lfs_node_ref *parent, const lfs_view_kind *kind, uint64_t staging_ino,
                      lfs_error *err)
{
    view_node *node = lfs_node_new(sizeof *node, &arguments_kind, parent->node, kind->name, 0);
    node->view_kind = kind;
    node->path = lfs_strdup("");
    node->staging_ino = staging_ino;
    return lfs_node_enter(out, parent->vfs, node, 0, err);
}

int lfs_staged_views_enter(lfs_vfs_entry *out, const lfs_node_ref *parent, const lfs_view_kind *kind, lfs_error *err)
{
    return enter_kind(out, parent, kind, parent->node->ino, err);
}

static int arguments_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    const view_node *parent = node_of(ref);
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_AUTOUNREF lfs_view *view = NULL;
    LFS_TRY(tree_of(&tree, ref, err));
    LFS_TRY(lfs_view_enter(&view, parent->view_kind,
                           &(lfs_view_argument){.tree = tree, .earlier = parent->path, .name = name}, err));
    view_node *node = node_below(view ? &top_kind : &arguments_kind, ref, name, lfs_view_identity(view));
    if (view) {
        lfs_unref(node->base.view);
        node->base.view = LFS_MOVE(view);
        if (!atomic_exchange(&ref->node->branch->has_staged_views, true))
            lfs_stage_forget_file_names(ref->node->branch->stage);
    } else {
        node->view_kind = parent->view_kind;
    }
    return lfs_node_enter(out, ref->vfs, node, 0, err);
}

static int arguments_list(lfs_cursor **out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_TRY(tree_of(&tree, ref, err));
    *out = lfs_view_arguments_cursor_new(tree, node_of(ref)->view_kind, node_of(ref)->path);
    return 0;
}

static int enter_layout(lfs_vfs_entry *out, const lfs_node_ref *ref, const lfs_tree *tree, const lfs_layout *layout,
                        const char *name, lfs_error *err)
{
    if (!layout)
        return lfs_no_such_name(name, err);
    if (!lfs_layout_is_samples(layout) && lfs_column_is_list(layout->column))
        return lfs_staging_enter_from_head(out, ref, tree, node_of(ref)->path, name, err);
    return enter_below(out, &directory_kind, ref, name, err);
}

static int top_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    const lfs_view_kind *kind = lfs_view_kind_named(name);
    if (kind)
        return enter_kind(out, ref, kind, node_of(ref)->staging_ino, err);
    if (strcmp(name, LFS_COLUMNS_NAME) == 0)
        return enter_below(out, &columns_kind, ref, name, err);
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_TRY(tree_of(&tree, ref, err));
    bool is_samples = strcmp(name, LFS_SAMPLES_NAME) == 0;
    return enter_layout(out, ref, tree, is_samples ? &tree->samples : lfs_tree_listed_layout(tree, name), name, err);
}

static int columns_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_TRY(tree_of(&tree, ref, err));
    return enter_layout(out, ref, tree, lfs_tree_column_layout(tree, name), name, err);
}

static int layouts_list(lfs_cursor **out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_TRY(tree_of(&tree, ref, err));
    bool is_top = ref->node->kind == &top_kind;
    *out = lfs_name_cursor_new();
    LFS_EACH (layout, is_top ? &tree->listed : &tree->column_layouts)
        if (is_top || lfs_layout_is_listed_in_columns(*layout))
            lfs_name_cursor_add(*out, (*layout)->name, S_IFDIR);
    return 0;
}

static lfs_view_name name_in(const lfs_node_ref *ref, const char *path)
{
    return (lfs_view_name){.stage = ref->node->branch->stage, .view = ref->node->view, .path = path};
}

/* Takes over the pin. `file` is NULL for a directory. */
static int enter_found(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_inode *file, lfs_error *err)
{
    if (!file)
        return enter_below(out, &directory_kind, ref, name, err);
    return lfs_staging_enter_inode(out, ref, file, node_of(ref)->staging_ino, err);
}

static int directory_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    LFS_AUTOFREE char *path = lfs_path_join(node_of(ref)->path, name);
    lfs_view_name found = name_in(ref, path);
    lfs_inode *file;
    int result = lfs_stage_view_lookup(&file, &found, err);
    if (result != -EXDEV)
        return result < 0 ? result : enter_found(out, ref, name, file, err);
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_TRY(tree_of(&tree, ref, err));
    return lfs_staging_enter_from_head(out, ref, tree, node_of(ref)->path, name, err);
}

typedef struct {
    lfs_cursor base;
    lfs_view_listing *listing;
} view_cursor;

static void cursor_clear(void *cursor)
{
    lfs_unref(((view_cursor *)cursor)->listing);
}

static int next_name(lfs_listed *out, lfs_cursor *cursor, lfs_error *err)
{
    *out = (lfs_listed){0};
    return lfs_view_listing_next(&out->name, ((view_cursor *)cursor)->listing, err);
}

static int directory_list(lfs_cursor **out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTOUNREF view_cursor *cursor = lfs_shared_new(sizeof *cursor, cursor_clear);
    lfs_view_name directory = name_in(ref, node_of(ref)->path);
    cursor->base.next = next_name;
    LFS_TRY(lfs_stage_view_list(&cursor->listing, &directory, err));
    *out = &LFS_MOVE(cursor)->base;
    return 0;
}

static int directory_create(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, uint32_t mode,
                            const char *target, lfs_error *err)
{
    LFS_AUTOFREE char *path = lfs_path_join(node_of(ref)->path, name);
    lfs_view_name made = name_in(ref, path);
    lfs_inode *file;
    LFS_TRY(lfs_stage_view_create(&file, &made, mode, target, err));
    return enter_found(out, ref, name, file, err);
}

static int directory_remove(const lfs_node_ref *ref, const char *name, bool is_directory, lfs_error *err)
{
    LFS_AUTOFREE char *path = lfs_path_join(node_of(ref)->path, name);
    lfs_view_name removed = name_in(ref, path);
    return lfs_stage_view_remove(&removed, is_directory, err);
}

/* They have no attributes of their own, and `cp -a` or `rsync` should not fail for that. */
static int directory_change(LFS_UNUSED const lfs_node_ref *ref, LFS_UNUSED const lfs_stat_change *change,
                            LFS_UNUSED lfs_error *err)
{
    return 0;
}

const char *lfs_staged_view_path(const lfs_node *node)
{
    return node->kind == &directory_kind ? ((const view_node *)node)->path : NULL;
}

static const lfs_node_kind arguments_kind = {.takes_arguments = true,
                                             .clear = view_clear,
                                             .stat = lfs_node_fixed_stat,
                                             .lookup = arguments_lookup,
                                             .list = arguments_list};
static const lfs_node_kind top_kind = {
    .clear = view_clear, .stat = lfs_node_fixed_stat, .lookup = top_lookup, .list = layouts_list};
static const lfs_node_kind columns_kind = {
    .clear = view_clear, .stat = lfs_node_fixed_stat, .lookup = columns_lookup, .list = layouts_list};
static const lfs_node_kind directory_kind = {
    .lists_when_read = true,
    .clear = view_clear,
    .stat = lfs_node_fixed_stat,
    .lookup = directory_lookup,
    .list = directory_list,
    .entry_of = lfs_entry_by_lookup,
    .change = directory_change,
    .create = directory_create,
    .remove = directory_remove,
    .rename = lfs_staging_rename,
};
