#include "fs/vfs/snapshot/view_nodes.h"

#include "engine/base/text.h"
#include "engine/tree/filename.h"
#include "fs/vfs/snapshot/snapshot_node.h"

static const lfs_node_kind arguments_kind;

/* Its `path` is the names that have followed the kind's own. */
static lfs_node *arguments_node_new(const lfs_version_node *parent, const char *name, const lfs_view_kind *kind,
                                    char *path)
{
    lfs_version_node *node = lfs_version_node_below(&arguments_kind, parent, name);
    node->view_kind = kind;
    node->path = path;
    return &node->base;
}

static int arguments_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    const lfs_version_node *node = (const lfs_version_node *)ref->node;
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_AUTOUNREF lfs_view *view = NULL;
    LFS_TRY(lfs_version_node_tree(&tree, ref->node, err));
    LFS_TRY(lfs_view_enter(&view, node->view_kind,
                           &(lfs_view_argument){.tree = tree, .earlier = node->path, .name = name}, err));
    lfs_node *below = view ? lfs_view_node_new(node, name, view)
                           : arguments_node_new(node, name, node->view_kind, lfs_path_join(node->path, name));
    return lfs_node_enter(out, ref->vfs, below, LFS_FOREVER, err);
}

lfs_cursor *lfs_view_arguments_cursor_new(const lfs_tree *tree, const lfs_view_kind *kind, const char *earlier)
{
    const lfs_schema *schema = &tree->snapshot->schema;
    lfs_cursor *cursor = lfs_name_cursor_new();
    for (size_t i = 0; kind->takes_column && !*earlier && i < schema->field_count; i++) {
        LFS_AUTO(lfs_buf) name = {0};
        lfs_view_add_column_name(&name, schema->fields[i]);
        if (kind->takes_column(schema->fields[i]) && lfs_name_is_presentable(lfs_buf_span(&name)))
            lfs_name_cursor_add(cursor, lfs_buf_str(&name), S_IFDIR);
    }
    return cursor;
}

static int arguments_list(lfs_cursor **out, const lfs_node_ref *ref, lfs_error *err)
{
    const lfs_version_node *node = (const lfs_version_node *)ref->node;
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_TRY(lfs_version_node_tree(&tree, ref->node, err));
    *out = lfs_view_arguments_cursor_new(tree, node->view_kind, node->path);
    return 0;
}

static const lfs_node_kind arguments_kind = {.is_immutable = true,
                                             .takes_arguments = true,
                                             .clear = lfs_version_node_clear,
                                             .stat = lfs_node_fixed_stat,
                                             .lookup = arguments_lookup,
                                             .list = arguments_list};

lfs_node *lfs_view_kind_node_new(const lfs_version_node *parent, const lfs_view_kind *kind)
{
    return arguments_node_new(parent, kind->name, kind, lfs_strdup(""));
}
