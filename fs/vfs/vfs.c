/* A mount's life, and the calls that only read. */
#include "fs/vfs/vfs.h"

#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/text.h"
#include "engine/table/fragment.h"
#include "engine/tree/filename.h"
#include "fs/host/log.h"
#include "fs/vfs/live/catalog_node.h"
#include "fs/vfs/live/command_nodes.h"
#include "fs/vfs/snapshot/version_node.h"

enum {
    MAX_SUBDIR_LINKS = 8,
    MAX_VIEW_ARGUMENT = 1024 /* the longest name that every kernel passes on */
};

/* The version that a mount of a dataset shows first. */
static int open_shown_tree(lfs_tree **out, const lfs_node *root, lfs_error *err)
{
    if (root->kind->is_immutable)
        return lfs_version_node_tree(out, root, err);
    lfs_version head;
    LFS_TRY(lfs_dataset_head(&head, NULL, root->branch->dataset, root->branch->name, err));
    return lfs_tree_open(out, root->branch->dataset, root->branch->name, &head, err);
}

/* A mistyped rule would otherwise be passed over in silence, as one that does not apply. */
static int check_name_rule(const char *text, const lfs_tree *tree, lfs_error *err)
{
    LFS_AUTO(lfs_arena) arena = {0};
    if (lfs_rule_parse(&(lfs_rule){0}, text, &tree->snapshot->schema, &arena, err) < 0)
        return lfs_fail(err, EINVAL, "name=%s: %s; schema.json lists the columns", text, err->message);
    return 0;
}

/* The first fragment's files stand for all: they may be gone, of an unknown format, or where we may not read. It is not
 * worth a round trip. */
static int open_first_fragment(const lfs_snapshot *snapshot, lfs_error *err)
{
    LFS_AUTOUNREF lfs_file *file = NULL;
    if (snapshot->dataset->root.store->traits.latency || !snapshot->fragment_count)
        return 0;
    LFS_AUTOUNREF const lfs_bitmap *deleted = NULL;
    LFS_TRY(lfs_fragment_deletions(&deleted, snapshot, &snapshot->fragments[0], err));
    const Pb__Fragment *first = snapshot->fragments[0].message;
    return first->n_files ? lfs_fragment_open_file(&file, snapshot, first->files[0], err) : 0;
}

static int check_dataset(lfs_vfs *vfs, lfs_error *err)
{
    const lfs_node *root = vfs->root;
    lfs_options *options = &vfs->source->options;
    bool is_mount = vfs->config.mount_point != NULL;
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    lfs_error problem;
    if (is_mount && !options->read_only && lfs_branch_check_writable(root->branch, &problem) < 0) {
        lfs_log(LOG_WARNING, "mounting it read-only, since %s", problem.message);
        options->read_only = true;
    }
    if (!is_mount && !options->name_rule && !options->listed_columns)
        return 0;
    int result = open_shown_tree(&tree, root, &problem);
    if (result == 0 && options->name_rule)
        LFS_TRY(check_name_rule(options->name_rule, tree, err));
    if (result == 0 && options->listed_columns && lfs_tree_check_listed(tree, options->listed_columns, err) < 0)
        return lfs_fail(err, EINVAL, "files=%s: %s; schema.json lists the columns", options->listed_columns,
                        err->message);
    if (result == 0 && is_mount)
        result = open_first_fragment(tree->snapshot, &problem);
    /* Older versions may be readable, and the head may be mended, so this is no reason to refuse. */
    if (result < 0 && is_mount)
        lfs_log(LOG_WARNING, "%s/ cannot be read: %s", root->kind->is_immutable ? vfs->config.subdir : "latest",
                problem.message);
    return 0;
}

/* The lookups are never forgotten, since the ids of rows lead through directories above the new root. */
static int descend(uint64_t *id, lfs_vfs *vfs, const char *path, unsigned links, lfs_error *err)
{
    LFS_AUTOFREE char *copy = lfs_strdup(path);
    char *rest = copy;
    while (rest) {
        const char *name = strsep(&rest, "/");
        LFS_AUTO(lfs_node_ref) ref = {0};
        lfs_vfs_entry entry;
        char target[LFS_MAX_COMPONENT + 1] = "";
        if (!*name || strcmp(name, ".") == 0)
            continue;
        if (links && strcmp(name, "..") == 0) {
            LFS_TRY(lfs_node_ref_of_id(&ref, vfs, *id, err));
            *id = ref.node->parent_id;
            continue;
        }
        LFS_TRY(lfs_vfs_lookup(&entry, &(lfs_call){.vfs = vfs, .id = *id}, name, err));
        if (!entry.id)
            return lfs_no_such_name(name, err);
        LFS_TRY(lfs_node_ref_of_id(&ref, vfs, entry.id, err));
        if (S_ISDIR(entry.attr.stat.mode)) {
            *id = entry.id;
            continue;
        }
        if (!S_ISLNK(entry.attr.stat.mode) || !ref.node->can_go_stale || links == MAX_SUBDIR_LINKS)
            return lfs_fail(err, ENOTDIR, "'%s' is not a directory", name);
        LFS_TRY(lfs_vfs_read(&(lfs_call){.vfs = vfs, .id = entry.id},
                             &(lfs_range){.length = sizeof target - 1, .out = target}, err));
        LFS_TRY(descend(id, vfs, target, links + 1, err));
    }
    return 0;
}

static int open_root(lfs_vfs *vfs, lfs_error *err)
{
    LFS_AUTO(lfs_catalog_entry) top = {0};
    LFS_AUTO(lfs_node_ref) root = {0};
    lfs_vfs_entry entry;
    LFS_TRY(lfs_catalog_root(&top, vfs->source, err));
    lfs_node *whole = lfs_catalog_node_new(vfs, NULL, "", &top);
    whole->view = lfs_ref(vfs->config.view);
    LFS_TRY(lfs_node_register(&entry, vfs, whole, err));
    if (vfs->config.subdir && descend(&entry.id, vfs, vfs->config.subdir, 0, err) < 0)
        return lfs_error_wrap(err, "subdir=%s", vfs->config.subdir);
    LFS_TRY(lfs_node_ref_of_id(&root, vfs, entry.id, err));
    vfs->root = LFS_MOVE(root.node);
    return vfs->root->branch ? check_dataset(vfs, err) : 0;
}

int lfs_vfs_new(lfs_vfs **out, lfs_source *source, const lfs_vfs_config *config, lfs_error *err)
{
    lfs_vfs *vfs = lfs_alloc(1, sizeof *vfs);
    *vfs = (lfs_vfs){.source = source,
                     .config = *config,
                     .owner = geteuid(),
                     .started = lfs_clock_wall(),
                     .last_tidied = lfs_clock_steady()};
    if (config->mount_point)
        vfs->control_path = lfs_path_join(config->mount_point, LFS_CONTROL_NAME);
    pthread_mutex_init(&vfs->lock, NULL);
    vfs->derived_nodes = lfs_cache_new(lfs_derived_nodes_budget(source));
    if (config->mount_point)
        vfs->prefetcher = lfs_prefetcher_new(source);
    if (open_root(vfs, err) < 0) {
        lfs_vfs_free(vfs);
        return lfs_error_result(err);
    }
    *out = vfs;
    return 0;
}

static void drop_all(lfs_map *map)
{
    size_t cursor = 0;
    for (void *object; (object = lfs_map_next(map, &cursor));)
        lfs_unref(object);
    lfs_map_clear(map);
}

void lfs_vfs_free(lfs_vfs *vfs)
{
    lfs_prefetcher_free(vfs->prefetcher);
    lfs_unref(vfs->root);
    lfs_cache_free(vfs->derived_nodes);
    drop_all(&vfs->by_id);
    drop_all(&vfs->exchanges);
    LFS_AUTOFREE lfs_branches branches = lfs_vfs_branches(vfs);
    LFS_EACH (branch, &branches)
        lfs_branch_free(*branch);
    lfs_map_clear(&vfs->by_key);
    lfs_map_clear(&vfs->stale_candidates);
    lfs_map_clear(&vfs->branches);
    lfs_free(vfs->control_path);
    lfs_free(vfs);
}

void lfs_vfs_set_invalidator(lfs_vfs *vfs, lfs_invalidator *invalidate, void *context)
{
    vfs->invalidate = invalidate;
    vfs->invalidator_context = context;
}

int lfs_vfs_lookup(lfs_vfs_entry *out, const lfs_call *call, const char *name, lfs_error *err)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    LFS_TRY(lfs_node_ref_find(&ref, call, err));
    const lfs_node_kind *kind = lfs_node_ref_kind(&ref);
    if (!kind->lookup)
        return lfs_fail(err, ENOTDIR, "'%s' is not in a directory", name);
    size_t longest = kind->takes_arguments ? MAX_VIEW_ARGUMENT : LFS_MAX_COMPONENT;
    if (strlen(name) > longest)
        return lfs_fail(err, ENAMETOOLONG, "a name here has at most %zu bytes", longest);
    int result = kind->lookup(out, &ref, name, err);
    if (result == -ENOENT && ref.node == call->vfs->root && strcmp(name, LFS_CONTROL_NAME) == 0)
        return lfs_node_enter(out, ref.vfs, lfs_control_node_new(ref.node), 0, err);
    if (result == -ENOENT && kind->is_immutable) {
        *out = (lfs_vfs_entry){.valid_for = LFS_FOREVER};
        return 0;
    }
    return result;
}

void lfs_vfs_forget(lfs_vfs *vfs, uint64_t id, uint64_t lookups)
{
    lfs_node_forget(vfs, id, lookups);
}

int lfs_vfs_stat(lfs_attr *out, const lfs_call *call, lfs_error *err)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    LFS_TRY(lfs_node_ref_find(&ref, call, err));
    return lfs_node_ref_kind(&ref)->stat(out, &ref, err);
}

int lfs_vfs_read(const lfs_call *call, lfs_range *range, lfs_error *err)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    LFS_TRY(lfs_node_ref_find(&ref, call, err));
    if (lfs_node_ref_kind(&ref)->read)
        return lfs_node_ref_kind(&ref)->read(&ref, range, err);
    range->length = 0;
    return 0;
}

int lfs_vfs_get_value(lfs_buf *out, const lfs_call *call, const char *name, lfs_error *err)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    LFS_TRY(lfs_node_ref_find(&ref, call, err));
    const lfs_node_kind *kind = lfs_node_ref_kind(&ref);
    return kind->get_value ? kind->get_value(out, &ref, name, err) : lfs_fail(err, ENODATA, "it is no row");
}

int lfs_vfs_list_values(lfs_strings *out, const lfs_call *call, lfs_error *err)
{
    LFS_AUTO(lfs_node_ref) ref = {0};
    LFS_TRY(lfs_node_ref_find(&ref, call, err));
    const lfs_node_kind *kind = lfs_node_ref_kind(&ref);
    return kind->list_values ? kind->list_values(out, &ref, err) : 0;
}

/* The disk that the directory is on, or would be on. */
static struct statvfs disk_of(const char *directory)
{
    LFS_AUTOFREE char *path = lfs_strdup(directory);
    struct statvfs disk = {.f_bsize = 4096, .f_frsize = 4096};
    while (statvfs(*path ? path : "/", &disk) < 0) {
        char *slash = strrchr(path, '/');
        if (!slash)
            break;
        *slash = '\0';
    }
    return disk;
}

/* An object store has no size, so the local disk that serves it stands in. What is written must also fit in staging. */
void lfs_vfs_statfs(struct statvfs *out, lfs_vfs *vfs)
{
    const lfs_options *options = &vfs->source->options;
    const lfs_store *store = vfs->source->store;
    const char *stand_in = options->read_only ? options->store.cache_dir : options->state_dir;
    *out = disk_of(store->traits.has_local_files ? store->uri : stand_in);
    out->f_namemax = LFS_MAX_COMPONENT;
    if (options->read_only || !out->f_frsize)
        return;
    struct statvfs staging = disk_of(options->state_dir);
    out->f_bavail = LFS_MIN(out->f_bavail, staging.f_bavail * staging.f_frsize / out->f_frsize);
}
