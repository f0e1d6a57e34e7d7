#include "engine/stage/lookup.h"

#include <sys/stat.h>

#include "engine/stage/release.h"
#include "engine/stage/stem_files.h"

void lfs_head_file_clear(lfs_head_file *file)
{
    lfs_unref(LFS_MOVE(file->blob));
}

int lfs_head_file_find(lfs_head_file *out, const lfs_head_path *place, lfs_error *err)
{
    *out = (lfs_head_file){.entry = {.kind = LFS_ENTRY_NONE, .row = LFS_NO_ROW}};
    if (place->by_stem)
        return lfs_stem_file_find(out, place, err);
    if (place->is_in_columns && !*place->path) {
        out->entry.kind = LFS_ENTRY_DIRECTORY;
        out->stat.mode = S_IFDIR | 0755;
    }
    if (!place->layout || place->is_stray)
        return 0;
    const lfs_column *column = place->layout->column;
    out->column = column;
    LFS_TRY(lfs_layout_lookup(&out->entry, place->layout, place->path, err));
    if (out->entry.kind == LFS_ENTRY_NONE)
        return 0;
    if (out->entry.kind == LFS_ENTRY_DIRECTORY)
        return lfs_column_stat_directory(&out->stat, column, out->entry.row, err);
    lfs_blob_address address = lfs_column_address(column, out->entry.row, 0);
    out->identity = lfs_blob_identity(&address);
    LFS_TRY(lfs_column_stat_file(&out->stat, column, out->entry.row, 0, true, err));
    /* A value that may not be read can still be listed, renamed and removed. */
    int result = lfs_blob_open(&out->blob, &address, err);
    return result == -EACCES ? 0 : result;
}

void lfs_inode_mirror(lfs_inode *inode, const lfs_head_file *file, uint64_t generation)
{
    /* No version keeps the times of a directory that has files, so ours stand for as long as we remember them. */
    if (!(S_ISDIR(inode->stat.mode) && file->entry.row == LFS_NO_ROW && inode->stat.mtime))
        inode->stat = file->stat;
    lfs_inode_drop_bytes(inode);
    lfs_inode_set_home(inode, NULL);
    lfs_inode_set_origin(inode, NULL, LFS_ORIGIN_OWN);
    inode->bytes.blob = lfs_ref(file->blob);
    inode->bytes.stored_length = file->stat.size;
    inode->identity = file->identity;
    /* Its cell can be taken under another name at any time, so it is never certain. */
    inode->generation = file->is_by_stem && file->entry.kind == LFS_ENTRY_FILE ? 0 : generation;
}

/* Whether the dentry's answer stands without asking the head. */
static bool is_certain(const lfs_dentry *dentry, const lfs_head_ref *head)
{
    const lfs_inode *inode = dentry->inode;
    if (dentry->is_staged)
        return true;
    if (!inode)
        return false;
    bool is_in_use = inode->writers || dentry->hold != LFS_UNTOUCHED || dentry->kept_children;
    return is_in_use || inode->generation >= head->generation;
}

/* Needs `lock`. */
static bool is_hidden(const lfs_stage *stage, const lfs_column *column, const lfs_entry *entry)
{
    return entry->kind == LFS_ENTRY_FILE && lfs_staged_rows_hide(&stage->work.rows, entry->row, column->leaf);
}

/* The file that stands for a hidden one in another layout than that of `top`, or NULL. Needs `lock`. */
static lfs_inode *file_elsewhere(const lfs_stage *stage, const lfs_dentry *top, const lfs_column *column, uint64_t row)
{
    const lfs_staged_row *staged = lfs_staged_row_at(&stage->work.rows, row);
    const lfs_staged_cell *cell = lfs_staged_cell_find(staged, column->leaf, false);
    lfs_inode *file = cell && !staged->is_removed ? cell->occupant : NULL;
    return file && !S_ISDIR(file->stat.mode) && lfs_dentry_layout_top(file->dentry) != top ? file : NULL;
}

/* Brings a dentry that is not certain into line with the head. */
static void reconcile(lfs_dentry *dentry, const lfs_head_file *file, const lfs_head_ref *head)
{
    const lfs_inode *inode = dentry->inode;
    bool is_directory = file->entry.kind == LFS_ENTRY_DIRECTORY;
    if (dentry->kept_children) {
        lfs_stat implied = {.mode = S_IFDIR | 0755, .mtime = head->tree->time};
        lfs_inode_new(dentry, is_directory ? file->stat : implied);
        return;
    }
    bool is_same = inode && S_ISDIR(inode->stat.mode) && is_directory;
    if (inode && !S_ISDIR(inode->stat.mode))
        is_same = file->entry.kind == LFS_ENTRY_FILE && inode->identity == file->identity;
    if (!is_same)
        lfs_dentry_outdate(dentry);
    if (file->entry.kind != LFS_ENTRY_NONE)
        lfs_inode_mirror(dentry->inode ?: lfs_inode_new(dentry, file->stat), file, head->generation);
}

static int answer(lfs_inode **out, const lfs_dentry *dentry, const char *name, lfs_error *err)
{
    if (!dentry || !dentry->inode)
        return lfs_fail(err, ENOENT, "staging has no '%s'", name);
    dentry->inode->pins++;
    *out = dentry->inode;
    return 0;
}

/* Needs `lock`. */
static int answer_from_head(lfs_inode **out, lfs_stage *stage, const lfs_head_ref *head, lfs_dentry *directory,
                            const char *name, const lfs_head_file *file, lfs_error *err)
{
    if (!lfs_dentry_child(directory, name) && file->entry.kind == LFS_ENTRY_NONE)
        return answer(out, NULL, name, err);
    lfs_dentry *dentry = lfs_overlay_add(&stage->work.overlay, directory, name);
    if (!is_certain(dentry, head))
        reconcile(dentry, file, head);
    int result = answer(out, dentry, name, err);
    lfs_dentry_prune(dentry);
    return result;
}

/* Returns 1 with the path that a file has today, if the first release gave it this one. */
static int find_released_name(lfs_buf *out, const lfs_head_ref *head, const lfs_head_path *place, lfs_error *err)
{
    const lfs_layout *layout = place->layout;
    lfs_entry entry;
    if (!layout || !layout->released || layout->tree != head->tree || place->is_stray)
        return 0;
    LFS_TRY(lfs_layout_lookup_released(&entry, layout, place->path, err));
    if (entry.kind != LFS_ENTRY_FILE)
        return 0;
    lfs_buf_printf(out, "%s/", layout->name);
    LFS_TRY(lfs_layout_path_of(out, layout, entry.row, err));
    return 1;
}

/* Consumes the path. May return LFS_HEAD_MOVED. */
static int resolve_in_head(lfs_inode **out, lfs_stage *stage, const lfs_head_ref *head, char *path, lfs_error *err)
{
    lfs_inode *inode = lfs_stage_root(stage);
    while (path) {
        lfs_inode *directory = inode;
        int result = lfs_lookup_in_head(&inode, stage, head, directory, strsep(&path, "/"), err);
        lfs_stage_unpin(stage, directory);
        if (result != 0)
            return result;
    }
    *out = inode;
    return 0;
}

int lfs_lookup_in_head(lfs_inode **out, lfs_stage *stage, const lfs_head_ref *head, lfs_inode *directory,
                       const char *name, lfs_error *err)
{
    LFS_AUTO(lfs_head_path) place = {0};
    LFS_AUTO(lfs_head_file) file = {0};
    uint64_t moves;
    {
        LFS_LOCK_SCOPE(&stage->lock);
        if (lfs_head_has_moved(head, stage))
            return LFS_HEAD_MOVED;
        if (!S_ISDIR(directory->stat.mode))
            return lfs_fail(err, ENOTDIR, "'%s' is not in a directory", name);
        if (directory->is_outdated)
            return lfs_fail(err, ESTALE, "the directory is gone from the head");
        const lfs_dentry *dentry = directory->dentry ? lfs_dentry_child(directory->dentry, name) : NULL;
        if (!directory->dentry || (dentry && is_certain(dentry, head)))
            return answer(out, dentry, name, err);
        place = lfs_dentry_head_path(head->tree, directory->dentry, name);
        moves = stage->directory_moves;
    }
    if (place.layout && !place.is_stray && lfs_column_is_list(place.layout->column))
        return lfs_fail(err, EXDEV, "%s holds lists", name);
    LFS_TRY(lfs_head_file_find(&file, &place, err));
    LFS_AUTO(lfs_buf) present_path = {0};
    if (file.entry.kind == LFS_ENTRY_NONE && LFS_TRY_NEXT(find_released_name(&present_path, head, &place, err)))
        return resolve_in_head(out, stage, head, lfs_buf_str(&present_path), err);
    LFS_LOCK_SCOPE(&stage->lock);
    if (lfs_head_has_moved(head, stage) || !directory->dentry || moves != stage->directory_moves)
        return LFS_HEAD_MOVED;
    lfs_inode *elsewhere = NULL;
    if (is_hidden(stage, file.column, &file.entry)) {
        elsewhere = file_elsewhere(stage, lfs_dentry_layout_top(directory->dentry), file.column, file.entry.row);
        file.entry.kind = LFS_ENTRY_NONE;
    }
    int result = answer_from_head(out, stage, head, directory->dentry, name, &file, err);
    return result == -ENOENT && elsewhere ? answer(out, elsewhere->dentry, name, err) : result;
}

int lfs_refresh_inode(lfs_stage *stage, const lfs_head_ref *head, lfs_inode *inode, lfs_error *err)
{
    LFS_AUTO(lfs_head_path) place = {0};
    LFS_AUTO(lfs_head_file) file = {0};
    {
        LFS_LOCK_SCOPE(&stage->lock);
        const lfs_dentry *dentry = inode->dentry;
        if (!dentry || !dentry->parent || is_certain(dentry, head) || lfs_head_has_moved(head, stage))
            return 0;
        place = lfs_dentry_head_path(head->tree, dentry, NULL);
    }
    LFS_TRY(lfs_head_file_find(&file, &place, err));
    LFS_LOCK_SCOPE(&stage->lock);
    lfs_dentry *dentry = inode->dentry;
    if (!dentry || is_certain(dentry, head) || lfs_head_has_moved(head, stage))
        return 0;
    if (is_hidden(stage, file.column, &file.entry))
        file.entry.kind = LFS_ENTRY_NONE;
    reconcile(dentry, &file, head);
    lfs_dentry_prune(dentry);
    return 0;
}

int lfs_stage_lookup(lfs_inode **out, lfs_stage *stage, lfs_inode *directory, const char *name, lfs_error *err)
{
    for (;;) {
        LFS_AUTO(lfs_head_ref) head = {0};
        LFS_TRY(lfs_head_for_reading(&head, stage, err));
        int result = lfs_lookup_in_head(out, stage, &head, directory, name, err);
        if (result != LFS_HEAD_MOVED)
            return result;
    }
}

int lfs_stage_resolve(lfs_inode **out, lfs_stage *stage, const char *path, lfs_error *err)
{
    LFS_AUTOFREE char *copy = lfs_strdup(path);
    lfs_inode *inode = lfs_stage_root(stage);
    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, "/");
        lfs_inode *directory = inode;
        if (!*name || strcmp(name, ".") == 0)
            continue;
        int result = lfs_stage_lookup(&inode, stage, directory, name, err);
        lfs_stage_unpin(stage, directory);
        if (result == -ENOENT || result == -ENOTDIR)
            return lfs_fail(err, ENOENT, "staging has no '%s'", path);
        LFS_TRY(result);
    }
    *out = inode;
    return 0;
}

int lfs_stage_stat(lfs_inode_stat *out, lfs_stage *stage, lfs_inode *inode, lfs_error *err)
{
    LFS_AUTO(lfs_head_ref) head = {0};
    /* What is open or staged must not fail with the storage. */
    if (lfs_head_for_reading(&head, stage, err) == 0)
        lfs_refresh_inode(stage, &head, inode, err);
    LFS_LOCK_SCOPE(&stage->lock);
    *out = (lfs_inode_stat){.stat = inode->stat,
                            .number = inode->number,
                            .has_name = inode->dentry || inode->is_outdated,
                            .valid_for = head.valid_for};
    return 0;
}

/* First the head's names that we have not touched, then ours as they were when the listing began. */
struct lfs_stage_listing {
    lfs_stage *stage;
    lfs_head_ref head;
    const lfs_layout *layout;
    lfs_inode *directory; /* pinned by whoever lists it */
    lfs_listing *stored;
    lfs_entry entry; /* of the last of those */
    lfs_strings ours;
    lfs_map is_ours;
    size_t next;
};

static void listing_clear(void *object)
{
    lfs_stage_listing *listing = object;
    lfs_unref(listing->stored);
    lfs_head_ref_clear(&listing->head);
    lfs_strings_clear(&listing->ours);
    lfs_map_clear(&listing->is_ours);
}

static void add_name(lfs_stage_listing *listing, const char *name)
{
    if (lfs_map_get(&listing->is_ours, lfs_span_str(name)))
        return;
    char *copy = lfs_strdup(name);
    LFS_PUSH(&listing->ours, copy);
    lfs_map_put(&listing->is_ours, lfs_span_str(copy), copy);
}

static bool is_unlisted(const char *top)
{
    return strcmp(top, LFS_COLUMNS_NAME) == 0 || strcmp(top, LFS_SAMPLES_NAME) == 0;
}

static int open_listing(lfs_stage_listing **out, lfs_stage *stage, const lfs_head_ref *head, lfs_inode *directory,
                        lfs_error *err)
{
    LFS_AUTOUNREF lfs_stage_listing *listing = lfs_shared_new(sizeof *listing, listing_clear);
    LFS_AUTO(lfs_head_path) place = {0};
    listing->stage = stage;
    listing->head = (lfs_head_ref){.tree = lfs_ref(head->tree), .generation = head->generation};
    {
        LFS_LOCK_SCOPE(&stage->lock);
        const lfs_dentry *dentry = directory->dentry;
        if (lfs_head_has_moved(head, stage))
            return LFS_HEAD_MOVED;
        if (directory->is_outdated)
            return lfs_fail(err, ESTALE, "the directory is gone from the head");
        for (size_t i = 0; dentry && !dentry->parent && i < head->tree->listed.count; i++)
            add_name(listing, head->tree->listed.items[i]->name);
        LFS_AUTOFREE lfs_dentries children = dentry ? lfs_dentry_children(dentry, true) : (lfs_dentries){0};
        LFS_EACH (child, &children)
            if (dentry->parent || !is_unlisted((*child)->name))
                add_name(listing, (*child)->name);
        if (dentry && dentry->parent)
            place = lfs_dentry_head_path(head->tree, dentry, NULL);
    }
    listing->layout = place.by_stem ? place.by_stem : place.layout;
    listing->directory = directory;
    if (listing->layout && !place.is_stray)
        LFS_TRY(lfs_listing_open(&listing->stored, listing->layout, place.path, err));
    if (place.is_in_columns && !place.by_stem && !*place.path)
        LFS_EACH (layout, &head->tree->column_layouts)
            if (lfs_layout_is_listed_in_columns(*layout))
                add_name(listing, (*layout)->name);
    *out = LFS_MOVE(listing);
    return 0;
}

int lfs_stage_list(lfs_stage_listing **out, lfs_stage *stage, lfs_inode *directory, lfs_error *err)
{
    for (;;) {
        LFS_AUTO(lfs_head_ref) head = {0};
        LFS_TRY(lfs_head_for_reading(&head, stage, err));
        int result = open_listing(out, stage, &head, directory, err);
        if (result != LFS_HEAD_MOVED)
            return result;
    }
}

/* A hidden file is listed only if one of ours has taken its name since the listing began. Once the head has moved, rows
 * no longer tell, and the caller's lookup decides. */
static bool is_left_out(lfs_stage_listing *listing, const lfs_entry *entry, const char *name)
{
    lfs_stage *stage = listing->stage;
    if (lfs_map_get(&listing->is_ours, lfs_span_str(name)))
        return true;
    assert(listing->layout);
    const lfs_column *column = listing->layout->members[entry->member].column;
    LFS_LOCK_SCOPE(&stage->lock);
    const lfs_dentry *directory = listing->directory->dentry;
    if (lfs_head_has_moved(&listing->head, stage) || !is_hidden(stage, column, entry))
        return false;
    if (directory && file_elsewhere(stage, lfs_dentry_layout_top(directory), column, entry->row))
        return false;
    const lfs_staged_row *row = lfs_staged_row_at(&stage->work.rows, entry->row);
    const lfs_staged_cell *cell = lfs_staged_cell_find(row, column->leaf, false);
    return !cell || !cell->occupant || strcmp(cell->occupant->dentry->name, name) != 0;
}

int lfs_stage_listing_next(const char **name, lfs_stage_listing *listing, lfs_error *err)
{
    while (listing->stored && LFS_TRY_NEXT(lfs_listing_next(&listing->entry, name, listing->stored, err)))
        if (!is_left_out(listing, &listing->entry, *name))
            return 1;
    lfs_unref(LFS_MOVE(listing->stored));
    if (listing->next == listing->ours.count)
        return 0;
    *name = listing->ours.items[listing->next++];
    return 1;
}

const lfs_layout *lfs_stage_listing_stored_file(lfs_entry *out, const lfs_stage_listing *listing)
{
    if (!listing->stored || listing->entry.kind != LFS_ENTRY_FILE)
        return NULL;
    *out = listing->entry;
    LFS_LOCK_SCOPE(&listing->stage->lock);
    bool is_in_doubt = lfs_head_has_moved(&listing->head, listing->stage) ||
                       is_hidden(listing->stage, listing->layout->members[out->member].column, out);
    return is_in_doubt ? NULL : listing->layout;
}

int lfs_existing_names(lfs_strings *out, lfs_stage *stage, const lfs_head_ref *head, lfs_inode *directory, size_t limit,
                       lfs_error *err)
{
    LFS_AUTOUNREF lfs_stage_listing *listing = NULL;
    const char *name;
    LFS_TRY(open_listing(&listing, stage, head, directory, err));
    assert(listing);
    while (out->count < limit && LFS_TRY_NEXT(lfs_stage_listing_next(&name, listing, err))) {
        LFS_LOCK_SCOPE(&stage->lock);
        const lfs_dentry *dentry = directory->dentry ? lfs_dentry_child(directory->dentry, name) : NULL;
        bool is_metadata = !dentry && listing->layout && lfs_layout_is_samples(listing->layout) &&
                           strcmp(name, LFS_METADATA_NAME) == 0;
        if (!is_metadata && (!dentry || !dentry->is_staged || dentry->inode))
            LFS_PUSH(out, lfs_strdup(name));
    }
    return 0;
}

/* Directories stay, since a process may be inside one. Needs `lock`. */
static void collect_cached_files(lfs_notices *notices, const lfs_dentry *directory)
{
    size_t cursor = 0;
    for (size_t i = 0; i < directory->children.count; i++) {
        const lfs_dentry *dentry = lfs_map_next(&directory->children, &cursor);
        const lfs_inode *inode = dentry->inode;
        collect_cached_files(notices, dentry);
        if (inode && !dentry->is_staged && !inode->writers && !S_ISDIR(inode->stat.mode))
            lfs_notify(notices, directory->inode, dentry->name);
    }
}

size_t lfs_stage_evict_nodes(lfs_stage *stage)
{
    LFS_AUTO(lfs_notices) notices = {.stage = stage};
    LFS_LOCK_SCOPE(&stage->lock);
    collect_cached_files(&notices, &stage->work.overlay.root);
    return notices.items.count;
}

char *lfs_stage_path_of(lfs_stage *stage, const lfs_inode *inode)
{
    lfs_buf path = {0};
    LFS_LOCK_SCOPE(&stage->lock);
    if (inode->dentry)
        lfs_dentry_path(&path, inode->dentry, NULL);
    return lfs_buf_take_str(&path);
}
