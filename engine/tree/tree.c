#include "engine/tree/tree.h"

#include "engine/table/fragment.h"
#include "engine/tree/tree_build.h"

static void tree_clear(void *object)
{
    lfs_tree *tree = object;
    if (tree->part)
        lfs_row_set_clear((lfs_row_set *)tree->part);
    lfs_unref(tree->view);
    lfs_unref(tree->whole);
    lfs_unref(tree->snapshot);
    lfs_free(tree->layouts.items);
    lfs_free(tree->listed.items);
    lfs_free(tree->column_layouts.items);
    lfs_map_clear(&tree->column_layouts_by_name);
    lfs_arena_clear(&tree->arena);
}

typedef struct {
    lfs_snapshot *snapshot;
    const char *name_option;
    const lfs_tree *whole;
    const lfs_view *view;
} tree_request;

static int load_tree(void **out, size_t *cost, void *context, lfs_error *err)
{
    const tree_request *request = context;
    lfs_snapshot *snapshot = request->snapshot;
    LFS_AUTOUNREF lfs_tree *tree = lfs_shared_new(sizeof *tree, tree_clear);
    tree->snapshot = lfs_ref(snapshot);
    tree->whole = lfs_ref(request->whole);
    tree->view = lfs_ref(request->view);
    if (request->name_option)
        tree->name_option = lfs_arena_str(&tree->arena, lfs_span_str(request->name_option));
    tree->time = lfs_manifest_time(snapshot->manifest.message);
    LFS_TRY(lfs_tree_add_layouts(tree, err));
    *cost = sizeof *tree + tree->arena.bytes + snapshot->arena.bytes;
    *out = LFS_MOVE(tree);
    return 0;
}

int lfs_tree_under(lfs_tree **out, lfs_snapshot *snapshot, const char *name_option, lfs_error *err)
{
    uint64_t option = name_option ? lfs_hash(lfs_span_str(name_option), 0) : 0;
    tree_request request = {.snapshot = snapshot, .name_option = name_option};
    return lfs_cache_get(out, snapshot->dataset->source->snapshots, LFS_CACHE_KEY('t', (uintptr_t)snapshot, option),
                         load_tree, &request, err);
}

int lfs_tree_in_view(lfs_tree **out, const lfs_tree *tree, const lfs_view *view, lfs_error *err)
{
    const lfs_tree *whole = tree->whole ? tree->whole : tree;
    if (!view) {
        *out = lfs_ref(whole);
        return 0;
    }
    tree_request request = {
        .snapshot = whole->snapshot, .name_option = whole->name_option, .whole = whole, .view = view};
    return lfs_cache_get(out, whole->snapshot->dataset->source->snapshots,
                         LFS_CACHE_KEY('T', (uintptr_t)whole, view->identity), load_tree, &request, err);
}

int lfs_tree_of_part(lfs_tree **out, const lfs_tree *whole, lfs_row_set *rows, lfs_error *err)
{
    tree_request request = {.snapshot = whole->snapshot, .name_option = whole->name_option, .whole = whole};
    void *made;
    LFS_TRY(load_tree(&made, &(size_t){0}, &request, err));
    lfs_tree *tree = made;
    lfs_row_set *part = lfs_arena_alloc(&tree->arena, 1, sizeof *part);
    *part = LFS_MOVE(*rows);
    tree->part = part;
    *out = tree;
    return 0;
}

int lfs_tree_row_count(uint64_t *out, const lfs_tree *tree, lfs_error *err)
{
    if (!tree->view)
        return lfs_snapshot_live_rows(out, tree->snapshot, err);
    LFS_AUTOUNREF lfs_selection *selection = NULL;
    LFS_TRY(lfs_view_select(&selection, tree->view, tree->snapshot, err));
    *out = selection->count;
    return 0;
}

int lfs_tree_of(lfs_tree **out, lfs_snapshot *snapshot, lfs_error *err)
{
    return lfs_tree_under(out, snapshot, snapshot->dataset->source->options.name_rule, err);
}

int lfs_tree_open(lfs_tree **out, lfs_dataset *dataset, const char *branch, const lfs_version *version, lfs_error *err)
{
    LFS_AUTOUNREF lfs_snapshot *snapshot = NULL;
    LFS_TRY(lfs_snapshot_open(&snapshot, dataset, branch, version, err));
    return lfs_tree_of(out, snapshot, err);
}

int lfs_tree_open_head(lfs_tree **out, lfs_dataset *dataset, const char *branch, lfs_error *err)
{
    LFS_AUTOUNREF lfs_snapshot *snapshot = NULL;
    LFS_TRY(lfs_snapshot_open_head(&snapshot, dataset, branch, err));
    return lfs_tree_of(out, snapshot, err);
}

const lfs_layout *lfs_tree_layout(const lfs_tree *tree, const char *name)
{
    for (size_t i = 0; i < tree->file_layout_count; i++)
        if (strcmp(tree->file_layouts[i].name, name) == 0)
            return &tree->file_layouts[i];
    return NULL;
}

const lfs_layout *lfs_tree_layout_of(const lfs_tree *tree, int32_t leaf_id)
{
    for (size_t i = 0; i < tree->file_layout_count; i++)
        if (tree->file_layouts[i].column->leaf->id == leaf_id)
            return &tree->file_layouts[i];
    return NULL;
}

const lfs_layout *lfs_tree_first_layout(const lfs_tree *tree)
{
    for (size_t i = 0; i < tree->file_layout_count; i++)
        if (!lfs_column_is_list(tree->file_layouts[i].column))
            return &tree->file_layouts[i];
    return NULL;
}

const lfs_layout *lfs_tree_naming_layout(const lfs_tree *tree)
{
    const lfs_layout *first = lfs_tree_first_layout(tree);
    if (first)
        return first;
    return tree->file_layout_count ? tree->file_layouts : &tree->bare_rows;
}

const lfs_layout *lfs_layout_for_rows(const lfs_tree *tree)
{
    return lfs_tree_first_layout(tree) ?: &tree->bare_rows;
}

const lfs_layout *lfs_tree_column_layout(const lfs_tree *tree, const char *name)
{
    return lfs_map_get(&tree->column_layouts_by_name, lfs_span_str(name));
}

const lfs_layout *lfs_tree_listed_layout(const lfs_tree *tree, const char *name)
{
    LFS_EACH (layout, &tree->listed)
        if (strcmp((*layout)->name, name) == 0)
            return *layout;
    return NULL;
}

const lfs_layout *lfs_tree_column_layout_of(const lfs_tree *tree, const lfs_field *field)
{
    LFS_EACH (layout, &tree->column_layouts)
        if ((*layout)->column->leaf == field)
            return *layout;
    return NULL;
}

const lfs_layout *lfs_tree_find_column(const lfs_tree *tree, const char *path)
{
    const lfs_layout *layout = lfs_tree_column_layout_of(tree, lfs_schema_find(&tree->snapshot->schema, path));
    return layout ? layout : lfs_tree_column_layout(tree, path);
}

int lfs_tree_check_listed(const lfs_tree *tree, const char *list, lfs_error *err)
{
    if (strlen(list) > LFS_MAX_FILES_LENGTH)
        return lfs_fail(err, EINVAL, "a list of columns has at most %d characters", LFS_MAX_FILES_LENGTH);
    LFS_AUTOFREE char *copy = lfs_strdup(list);
    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, ":");
        if (!lfs_tree_find_column(tree, name))
            return lfs_fail(err, EINVAL, "there is no column '%s'%s", name,
                            strchr(name, ',') ? "; put colons between columns" : "");
    }
    return 0;
}
