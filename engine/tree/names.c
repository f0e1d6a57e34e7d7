#include "engine/tree/names.h"

#include "engine/base/text.h"
#include "engine/table/row_ids.h"
#include "engine/tree/extension.h"
#include "engine/tree/filename.h"
#include "engine/tree/index_directory.h"
#include "engine/tree/naming.h"
#include "engine/tree/stems.h"
#include "engine/tree/view_names.h"

enum {
    MAX_MARKS = 64,     /* of one name: more would take a table made to clash with them */
    LOOKUP_ATTEMPTS = 3 /* a damaged chunk is dropped when it is met, and the next attempt builds it again */
};

static lfs_entry winner(const lfs_claimants *found)
{
    if (found->lister.bound)
        return (lfs_entry){.kind = LFS_ENTRY_DIRECTORY, .row = found->directory_row, .first_row = found->first_row};
    return (lfs_entry){.kind = found->file_row == LFS_NO_ROW ? LFS_ENTRY_NONE : LFS_ENTRY_FILE, .row = found->file_row};
}

static lfs_entry find_entry(const lfs_index_directory *parent, lfs_span name)
{
    lfs_claimants found = lfs_index_claimants(parent, name);
    return winner(&found);
}

/* Turns the last component of a row that has lost a clash into one that is free. */
static int mark_loser(lfs_buf *name, const lfs_index_directory *parent, uint64_t row, lfs_error *err)
{
    uint64_t row_id;
    LFS_TRY(lfs_snapshot_row_id(&row_id, parent->index->tree->snapshot, row, err));
    for (unsigned marks = 0; marks < MAX_MARKS; marks++) {
        lfs_name_add_row_id(name, row_id);
        if (find_entry(parent, lfs_buf_span(name)).kind == LFS_ENTRY_NONE)
            return 0;
        /* A name of full length would come out the same again. */
        if (name->len == LFS_MAX_COMPONENT)
            name->ptr[marks] = name->ptr[marks] == '_' ? '-' : '_';
    }
    return lfs_fail(err, EIO, "no free name is left for row %" PRIu64 " of %s", row_id, parent->index->layout->name);
}

int lfs_layout_disambiguate(lfs_buf *out, const lfs_layout *layout, uint64_t row, lfs_span name, lfs_error *err)
{
    LFS_AUTO(lfs_index_directory) parent = {0};
    LFS_AUTO(lfs_buf) marked = {0};
    lfs_span leaf;
    LFS_TRY(lfs_index_open_parent(&parent, &leaf, layout, LFS_INDEX_FILES, name, err));
    if (find_entry(&parent, leaf).row != row) {
        lfs_buf_add_span(&marked, leaf);
        LFS_TRY(mark_loser(&marked, &parent, row, err));
    }
    lfs_buf_add(out, name.ptr, name.len - leaf.len);
    lfs_buf_add_span(out, marked.len ? lfs_buf_span(&marked) : leaf);
    return lfs_index_check(parent.index, err);
}

static int path_in_view(lfs_buf *out, const lfs_layout *layout, uint64_t row, const lfs_entry *file, lfs_error *err)
{
    LFS_AUTOUNREF lfs_view_names *names = NULL;
    LFS_TRY(lfs_view_names_open(&names, layout, err));
    lfs_view_names_add_path(out, names, row, file);
    return 0;
}

int lfs_layout_path_of_file(lfs_buf *out, const lfs_layout *layout, const lfs_entry *file, lfs_error *err)
{
    if (layout->tree->view)
        return path_in_view(out, layout, file->row, file, err);
    if (layout->stems)
        return lfs_stems_path_of(out, layout, file, err);
    LFS_AUTO(lfs_buf) name = {0};
    LFS_TRY(lfs_layout_name_with(&name, layout, file->row, NULL, 0, err));
    return lfs_layout_disambiguate(out, layout, file->row, lfs_buf_span(&name), err);
}

int lfs_layout_path_of(lfs_buf *out, const lfs_layout *layout, uint64_t row, lfs_error *err)
{
    return lfs_layout_path_of_file(out, layout, &(lfs_entry){.kind = LFS_ENTRY_FILE, .row = row}, err);
}

int lfs_layout_directory_of(lfs_buf *out, const lfs_layout *layout, uint64_t row, size_t depth, lfs_error *err)
{
    size_t end = out->len;
    if (layout->tree->view)
        LFS_TRY(path_in_view(out, layout, row, NULL, err));
    else
        LFS_TRY(lfs_layout_name_with(out, layout, row, NULL, 0, err));
    for (size_t slashes = 0; end < out->len; end++) {
        slashes += out->ptr[end] == '/';
        if (slashes == depth)
            break;
    }
    out->len = end;
    return 0;
}

/* The index does not hold the names of losers, but they say whose they are. */
static int find_loser(lfs_entry *out, const lfs_layout *layout, const char *path, lfs_error *err)
{
    uint64_t row_ids[2];
    size_t count = lfs_name_find_row_ids(row_ids, lfs_span_str(lfs_path_leaf(path)));
    for (size_t i = 0; i < count; i++) {
        LFS_AUTO(lfs_buf) shown = {0};
        bool has_file = false;
        uint64_t row;
        LFS_TRY(lfs_snapshot_find_row(&row, layout->tree->snapshot, row_ids[i], err));
        if (row != LFS_NO_ROW)
            LFS_TRY(lfs_column_has_file(&has_file, layout->column, row, err));
        if (!has_file)
            continue;
        LFS_TRY(lfs_layout_path_of(&shown, layout, row, err));
        if (lfs_span_is(lfs_buf_span(&shown), path))
            *out = (lfs_entry){.kind = LFS_ENTRY_FILE, .row = row};
    }
    return 0;
}

static int claimants_of(lfs_claimants *out, const lfs_layout *layout, lfs_index_kind kind, lfs_span path,
                        lfs_error *err)
{
    int result = -EIO;
    for (int attempt = 0; attempt < LOOKUP_ATTEMPTS && result < 0; attempt++) {
        LFS_AUTO(lfs_index_directory) parent = {0};
        lfs_span leaf;
        LFS_TRY(lfs_index_open_parent(&parent, &leaf, layout, kind, path, err));
        *out = lfs_index_claimants(&parent, leaf);
        result = lfs_index_check(parent.index, err);
    }
    return result;
}

static int lookup_in_view(lfs_entry *out, const lfs_layout *layout, const char *path, lfs_error *err)
{
    LFS_AUTOUNREF lfs_view_names *names = NULL;
    LFS_TRY(lfs_view_names_open(&names, layout, err));
    *out = lfs_view_names_find(names, path);
    return 0;
}

int lfs_layout_lookup(lfs_entry *out, const lfs_layout *layout, const char *path, lfs_error *err)
{
    lfs_claimants found;
    *out = (lfs_entry){.kind = LFS_ENTRY_DIRECTORY, .row = LFS_NO_ROW};
    if (!*path)
        return 0;
    if (layout->tree->view)
        return lookup_in_view(out, layout, path, err);
    if (layout->stems)
        return lfs_stems_lookup(out, layout, path, LFS_STORED_VALUES, err);
    LFS_TRY(claimants_of(&found, layout, LFS_INDEX_FILES, lfs_span_str(path), err));
    *out = winner(&found);
    return out->kind == LFS_ENTRY_NONE ? find_loser(out, layout, path, err) : 0;
}

int lfs_layout_find_cell(lfs_entry *out, const lfs_layout *layout, const char *path, lfs_error *err)
{
    assert(layout->stems);
    LFS_TRY(lfs_stems_lookup(out, layout, path, LFS_STORED_VALUES, err));
    return out->kind == LFS_ENTRY_NONE ? lfs_stems_lookup(out, layout, path, LFS_NULLS_TOO, err) : 0;
}

int lfs_layout_lookup_released(lfs_entry *out, const lfs_layout *layout, const char *path, lfs_error *err)
{
    bool differs = layout->rule.fallback != NULL;
    *out = (lfs_entry){.kind = LFS_ENTRY_NONE, .row = LFS_NO_ROW};
    if (layout->tree->view || !layout->released)
        return 0;
    if (!differs)
        LFS_TRY(lfs_layout_borrows_other_media(&differs, layout, err));
    return differs ? lfs_layout_lookup(out, layout->released, path, err) : 0;
}

static int add_lowest_rows(uint64_t rows[2], const lfs_layout *layout, lfs_index_kind kind, const char *name,
                           lfs_error *err)
{
    LFS_AUTO(lfs_index_directory) parent = {0};
    lfs_span leaf;
    LFS_TRY(lfs_index_open_parent(&parent, &leaf, layout, kind, lfs_span_str(name), err));
    lfs_index_lowest_rows(rows, &parent, leaf);
    return lfs_index_check(parent.index, err);
}

int lfs_layout_is_contested(bool *out, const lfs_layout *layout, const char *path, lfs_error *err)
{
    uint64_t rows[2] = {LFS_NO_ROW, LFS_NO_ROW};
    LFS_TRY(add_lowest_rows(rows, layout, LFS_INDEX_FILES, path, err));
    *out = rows[1] != LFS_NO_ROW;
    return 0;
}

int lfs_layout_rows_named(uint64_t rows[2], const lfs_layout *layout, const char *name, lfs_error *err)
{
    assert(!layout->stems);
    rows[0] = LFS_NO_ROW;
    rows[1] = LFS_NO_ROW;
    LFS_TRY(add_lowest_rows(rows, layout, LFS_INDEX_FILES, name, err));
    return add_lowest_rows(rows, layout, LFS_INDEX_FILELESS, name, err);
}

int lfs_layout_find_fileless_row(uint64_t *out, const lfs_layout *layout, const char *path, lfs_error *err)
{
    lfs_claimants found;
    LFS_TRY(claimants_of(&found, layout, LFS_INDEX_FILELESS, lfs_span_str(path), err));
    *out = found.file_row;
    return 0;
}

int lfs_layout_find_file_by_stem(uint64_t *out, const lfs_layout *layout, lfs_span stem, lfs_error *err)
{
    lfs_claimants found;
    LFS_TRY(claimants_of(&found, layout, LFS_INDEX_STEMS, stem, err));
    *out = found.file_row;
    return 0;
}

int lfs_layout_uses_extension(bool *out, const lfs_layout *layout, lfs_error *err)
{
    LFS_AUTOUNREF lfs_index *index = NULL;
    LFS_TRY(lfs_index_open(&index, layout, LFS_INDEX_FILES, err));
    *out = false;
    LFS_EACH (bound, &index->chunks)
        *out |= bound->chunk->facts.uses_extension;
    return 0;
}

struct lfs_listing {
    const lfs_layout *layout;
    lfs_index_directory directory;
    lfs_stems_position position;
    lfs_buf name;
    /* In a view, these stand in for the three above. */
    lfs_view_names *view_names;
    lfs_view_positions view_positions;
};

static void listing_clear(void *object)
{
    lfs_listing *listing = object;
    lfs_index_directory_clear(&listing->directory);
    lfs_buf_clear(&listing->name);
    lfs_unref(listing->view_names);
    lfs_unref(listing->layout->tree);
}

int lfs_listing_open(lfs_listing **out, const lfs_layout *layout, const char *path, lfs_error *err)
{
    LFS_AUTOUNREF lfs_listing *listing = lfs_shared_new(sizeof *listing, listing_clear);
    listing->layout = layout;
    lfs_ref(layout->tree);
    if (layout->tree->view) {
        LFS_TRY(lfs_view_names_open(&listing->view_names, layout, err));
        listing->view_positions = lfs_view_names_list(listing->view_names, path);
    } else if (layout->stems) {
        LFS_TRY(lfs_index_open_directory(&listing->directory, layout->stems, LFS_INDEX_STEMS, path, err));
    } else {
        LFS_TRY(lfs_index_open_directory(&listing->directory, layout, LFS_INDEX_FILES, path, err));
    }
    *out = LFS_MOVE(listing);
    return 0;
}

int lfs_layout_estimate_entries(uint64_t *out, const lfs_layout *layout, const char *path, lfs_error *err)
{
    if (layout->tree->view) {
        LFS_AUTOUNREF lfs_view_names *names = NULL;
        LFS_TRY(lfs_view_names_open(&names, layout, err));
        lfs_view_positions positions = lfs_view_names_list(names, path);
        *out = positions.end - positions.next;
        return 0;
    }
    /* Opening it as a parent verifies only what is used. */
    LFS_AUTO(lfs_index_directory) directory = {0};
    LFS_AUTOFREE char *child = lfs_path_join(path, "any");
    const lfs_layout *indexed = layout->stems ? layout->stems : layout;
    lfs_index_kind kind = layout->stems ? LFS_INDEX_STEMS : LFS_INDEX_FILES;
    LFS_TRY(lfs_index_open_parent(&directory, &(lfs_span){0}, indexed, kind, lfs_span_str(child), err));
    *out = lfs_index_count_children(&directory) * layout->member_count;
    return 0;
}

static int next_name(lfs_entry *entry, lfs_listing *listing, lfs_error *err)
{
    lfs_index_directory *directory = &listing->directory;
    if (listing->layout->stems)
        return lfs_stems_next(entry, &listing->name, listing->layout, directory, &listing->position, err);
    lfs_index_child child;
    if (!lfs_index_peek_child(&child, directory))
        return 0;
    listing->name.len = 0;
    lfs_buf_add_span(&listing->name, child.name);
    *entry = child.is_directory ? winner(&child.claimants) : (lfs_entry){.kind = LFS_ENTRY_FILE, .row = child.row};
    if (!child.is_directory && child.may_clash && find_entry(directory, child.name).row != child.row)
        LFS_TRY(mark_loser(&listing->name, directory, child.row, err));
    lfs_index_pass_child(directory);
    return 1;
}

static bool next_in_view(lfs_entry *entry, const char **name, lfs_listing *listing)
{
    if (listing->view_positions.next == listing->view_positions.end)
        return false;
    *entry = lfs_view_names_at(name, listing->view_names, listing->view_positions.next++);
    return true;
}

int lfs_listing_next(lfs_entry *entry, const char **name, lfs_listing *listing, lfs_error *err)
{
    if (listing->view_names)
        return next_in_view(entry, name, listing);
    int found = next_name(entry, listing, err);
    LFS_TRY(lfs_index_check(listing->directory.index, err));
    *name = lfs_buf_str(&listing->name);
    return found;
}

uint64_t lfs_listing_order(const lfs_listing *listing)
{
    return listing->view_names ? 0 : listing->directory.index->order;
}

int lfs_layout_walk(const lfs_layout *layout, const char *path, lfs_entry_visitor *visit, void *context, lfs_error *err)
{
    LFS_AUTOUNREF lfs_listing *listing = NULL;
    LFS_TRY(lfs_listing_open(&listing, layout, path, err));
    for (;;) {
        lfs_entry entry;
        const char *name;
        int result = lfs_listing_next(&entry, &name, listing, err);
        if (result <= 0)
            return result;
        LFS_AUTOFREE char *below = lfs_path_join(path, name);
        result = visit(below, &entry, context, err);
        if (result == 0 && entry.kind == LFS_ENTRY_DIRECTORY)
            result = lfs_layout_walk(layout, below, visit, context, err);
        if (result != 0)
            return result;
    }
}
