/* Stages a path as it was, through the calls that a program working in staging/ would cause. Files that must move are
 * first set aside, since they may be in each other's way. Then what does not belong goes, and last each file is put in
 * its place and given its old bytes and values. */
#include <sys/stat.h>

#include "engine/base/cancel.h"
#include "engine/base/random.h"
#include "engine/base/text.h"
#include "engine/ops/restore/restore.h"
#include "engine/ops/restore/restore_places.h"

enum {
    MAX_DEPTH = 512
};

typedef struct {
    lfs_restoring job;
    lfs_restore_places places;
    lfs_inode *top; /* the column's directory; pinned */
    lfs_map wanted; /* the paths that stay, with the directories above them */
} restoring_path;

static void restoring_path_clear(restoring_path *work)
{
    if (work->top)
        lfs_stage_unpin(work->job.stage, work->top);
    lfs_map_clear(&work->wanted);
    lfs_restore_places_clear(&work->places);
    lfs_free(work->job.fields.items);
}

static int list_staged(lfs_strings *out, lfs_stage *stage, lfs_inode *directory, lfs_error *err)
{
    LFS_AUTOUNREF lfs_stage_listing *listing = NULL;
    const char *name;
    LFS_TRY(lfs_stage_list(&listing, stage, directory, err));
    while (LFS_TRY_NEXT(lfs_stage_listing_next(&name, listing, err)))
        LFS_PUSH(out, lfs_strdup(name));
    return 0;
}

static int check_depth(unsigned depth, lfs_error *err)
{
    if (depth > MAX_DEPTH)
        return lfs_fail(err, ENAMETOOLONG, "directories are nested more than %d deep", MAX_DEPTH);
    return lfs_cancelled() ? lfs_fail(err, EINTR, "interrupted") : 0;
}

static int remove_all(lfs_restoring *job, lfs_inode *directory, const char *name, unsigned depth, lfs_error *err)
{
    LFS_AUTO(lfs_restore_spot) spot = {0};
    LFS_AUTO(lfs_strings) children = {0};
    LFS_TRY(check_depth(depth, err));
    LFS_TRY(lfs_restore_spot_open(&spot, job, directory, name, err));
    if (!spot.inode)
        return 0;
    if (S_ISDIR(spot.stat.mode))
        LFS_TRY(list_staged(&children, job->stage, spot.inode, err));
    LFS_EACH (child, &children)
        LFS_TRY(remove_all(job, spot.inode, *child, depth + 1, err));
    LFS_TRY(lfs_stage_remove(job->stage, directory, name, S_ISDIR(spot.stat.mode), err));
    job->removed += !S_ISDIR(spot.stat.mode);
    job->host->changed(directory, name, job->host->context);
    return 0;
}

/* Opens a name, after removing what is there if one of the two is a directory and the other is not. */
static int make_way(lfs_restore_spot *spot, lfs_restoring *job, lfs_inode *directory, const char *name,
                    bool for_directory, lfs_error *err)
{
    LFS_TRY(lfs_restore_spot_open(spot, job, directory, name, err));
    if (spot->inode && S_ISDIR(spot->stat.mode) != for_directory) {
        lfs_restore_spot_clear(spot);
        LFS_TRY(remove_all(job, directory, name, 0, err));
    }
    if (spot->inode || !for_directory)
        return 0;
    LFS_TRY(lfs_stage_create(&spot->inode, job->stage, directory, name, S_IFDIR | 0755, NULL, err));
    job->host->changed(directory, name, job->host->context);
    return 0;
}

/* Opens the directory that holds a path, making what is missing. The spot's own name is not kept. */
static int open_parent(lfs_restore_spot *out, restoring_path *work, const char *path, lfs_error *err)
{
    LFS_AUTOFREE char *parent = lfs_path_parent(path);
    lfs_stage_pin(work->job.stage, work->top);
    *out = (lfs_restore_spot){.job = &work->job, .inode = work->top};
    for (char *rest = *parent ? parent : NULL; rest;) {
        LFS_AUTO(lfs_restore_spot) above = LFS_MOVE(*out);
        LFS_TRY(make_way(out, &work->job, above.inode, strsep(&rest, "/"), true, err));
        out->name = NULL;
    }
    return 0;
}

static int move(const lfs_restoring *job, lfs_inode *from_directory, const char *from, lfs_inode *to_directory,
                const char *to, lfs_error *err)
{
    LFS_TRY(lfs_stage_rename(job->stage, from_directory, from, to_directory, to, true, err));
    job->host->changed(from_directory, from, job->host->context);
    job->host->changed(to_directory, to, job->host->context);
    return 0;
}

static int set_aside(restoring_path *work, lfs_restore_place *place, lfs_error *err)
{
    LFS_AUTO(lfs_restore_spot) parent = {0};
    LFS_AUTOFREE char *temporary = lfs_format(".restoring-%s", lfs_random_hex().text);
    LFS_TRY(open_parent(&parent, work, place->present, err));
    LFS_TRY(move(&work->job, parent.inode, lfs_path_leaf(place->present), work->top, temporary, err));
    place->present = lfs_arena_str(&work->places.arena, lfs_span_str(temporary));
    return 0;
}

static void want(restoring_path *work, const char *path)
{
    lfs_map_put(&work->wanted, lfs_span_str(path), work);
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        lfs_map_put(&work->wanted, lfs_span_of(path, (size_t)(slash - path)), work);
}

static int remove_unwanted(restoring_path *work, lfs_inode *directory, const char *path, unsigned depth, lfs_error *err)
{
    LFS_AUTO(lfs_strings) names = {0};
    LFS_TRY(check_depth(depth, err));
    LFS_TRY(list_staged(&names, work->job.stage, directory, err));
    LFS_EACH (name, &names) {
        LFS_AUTOFREE char *below = lfs_path_join(path, *name);
        LFS_AUTO(lfs_restore_spot) spot = {0};
        if (!lfs_map_get(&work->wanted, lfs_span_str(below))) {
            LFS_TRY(remove_all(&work->job, directory, *name, depth, err));
            continue;
        }
        LFS_TRY(lfs_restore_spot_open(&spot, &work->job, directory, *name, err));
        if (spot.inode && S_ISDIR(spot.stat.mode))
            LFS_TRY(remove_unwanted(work, spot.inode, below, depth + 1, err));
    }
    return 0;
}

static int clear_directory(restoring_path *work, const char *path, lfs_error *err)
{
    LFS_AUTO(lfs_restore_spot) parent = {0}, spot = {0};
    if (!*path)
        return remove_unwanted(work, work->top, path, 0, err);
    LFS_TRY(open_parent(&parent, work, path, err));
    LFS_TRY(make_way(&spot, &work->job, parent.inode, lfs_path_leaf(path), true, err));
    return remove_unwanted(work, spot.inode, path, 0, err);
}

static int restore_place(restoring_path *work, const lfs_restore_place *place, lfs_error *err)
{
    lfs_restoring *job = &work->job;
    const char *name = lfs_path_leaf(place->path);
    bool is_directory = place->old.kind == LFS_ENTRY_DIRECTORY;
    LFS_AUTO(lfs_restore_spot) parent = {0}, spot = {0};
    LFS_TRY(check_depth(0, err));
    LFS_TRY(open_parent(&parent, work, place->path, err));
    LFS_TRY(make_way(&spot, job, parent.inode, name, is_directory, err));
    if (is_directory) {
        lfs_stat stat;
        if (place->old.row == LFS_NO_ROW)
            return 0;
        LFS_TRY(lfs_column_stat_directory(&stat, job->from->column, place->old.row, err));
        return lfs_restore_stat(&spot, &stat, err);
    }
    bool has_changed = place->present != NULL;
    if (place->present) {
        lfs_restore_spot_clear(&spot);
        LFS_TRY(move(job, work->top, place->present, parent.inode, name, err));
        LFS_TRY(lfs_restore_spot_open(&spot, job, parent.inode, name, err));
    }
    if (place->way != LFS_RESTORE_ONLY_NAME)
        has_changed |= LFS_TRY_NEXT(lfs_restore_file(&spot, place->old.row, place->way == LFS_RESTORE_BY_VALUES, err));
    job->files += has_changed;
    return 0;
}

static int restore_all(restoring_path *work, const char *path, const lfs_entry *entry, lfs_error *err)
{
    LFS_TRY(lfs_restore_pair_fields(&work->job, err));
    LFS_TRY(lfs_restore_places_find(&work->places, &work->job, path, entry, err));
    LFS_EACH (place, &work->places.items) {
        if (place->present) {
            LFS_TRY(set_aside(work, place, err));
            want(work, place->present);
        }
        want(work, place->path);
    }
    if (entry->kind == LFS_ENTRY_DIRECTORY)
        LFS_TRY(clear_directory(work, path, err));
    LFS_EACH (place, &work->places.items)
        if (*place->path && restore_place(work, place, err) < 0)
            return lfs_error_wrap(err, "%s", place->path);
    return 0;
}

static bool shows_values(const lfs_tree *tree, const char *directory)
{
    return lfs_tree_listed_layout(tree, directory) || strcmp(directory, ".columns") == 0 ||
           strcmp(directory, ".samples") == 0;
}

int lfs_restore_path(json_t **out, lfs_stage *stage, const lfs_stage_host *host, const lfs_tree *from, const char *path,
                     lfs_error *err)
{
    size_t length = strcspn(path, "/");
    LFS_AUTOFREE char *column = lfs_strndup(path, length);
    const char *below = path + length + (path[length] == '/');
    LFS_AUTOUNREF lfs_tree *head = NULL;
    LFS_AUTO(restoring_path) work = {.job = {.stage = stage, .host = host, .from = lfs_tree_layout(from, column)}};
    lfs_restoring *job = &work.job;
    lfs_entry entry = {.kind = LFS_ENTRY_NONE};
    if (!job->from && shows_values(from, column))
        return lfs_fail(err, EINVAL,
                        "only file columns can be restored by path; copy '%s' from version %" PRIu64
                        " into staging/ instead",
                        path, from->snapshot->version.number);
    if (job->from && lfs_path_is_clean(path))
        LFS_TRY(lfs_layout_lookup(&entry, job->from, below, err));
    if (entry.kind == LFS_ENTRY_NONE)
        return lfs_fail(err, ENOENT, "version %" PRIu64 " has no '%s'; give a path such as files/a.jpg",
                        from->snapshot->version.number, path);
    LFS_TRY(lfs_stage_acquire(stage, err));
    LFS_TRY(lfs_stage_tree(&head, NULL, stage, err));
    job->to = lfs_tree_layout(head, column);
    if (!job->to)
        return lfs_fail(err, ENOENT, "the head has no column %s; make it with `lancefs column add` first", column);
    if (lfs_column_is_list(job->from->column) || lfs_column_is_list(job->to->column))
        return lfs_fail(err, EROFS, "%s is a column of lists, which cannot be staged; restore the whole version",
                        column);
    LFS_TRY(lfs_stage_resolve(&work.top, stage, column, err));
    LFS_TRY(restore_all(&work, below, &entry, err));

    json_t *skipped = json_array();
    LFS_EACH (field, &job->fields)
        if (field->is_skipped)
            json_array_append_new(skipped, lfs_json_text(field->to->path));
    *out = json_pack("{s:I, s:I, s:o}", "files", (json_int_t)job->files, "removed", (json_int_t)job->removed,
                     "skipped_columns", skipped);
    return 0;
}
