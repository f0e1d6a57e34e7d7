/* A column of a snapshot, by name or by row id: its directories, its files, and the items of its lists. */
#include "engine/base/text.h"
#include "engine/table/fragment.h"
#include "engine/table/row_ids.h"
#include "engine/tree/attributes.h"
#include "engine/tree/names.h"
#include "fs/vfs/node.h"
#include "fs/vfs/rows.h"

/* A call's node, with its version opened. */
typedef struct {
    const lfs_at *at;
    const lfs_version_node *node;
    lfs_tree *tree;
    const lfs_column *column;
    uint64_t row;
} place;

static void place_clear(place *here)
{
    lfs_unref(here->tree);
}

static int open_place(place *out, const lfs_at *at, lfs_error *err)
{
    const lfs_version_node *node = (const lfs_version_node *)at->node;
    *out = (place){at, node, .row = at->row == LFS_NO_ROW ? node->row : at->row};
    LFS_TRY(lfs_version_node_tree(&out->tree, at->node, err));
    if (node->column >= out->tree->column_count ||
        (out->row != LFS_NO_ROW && out->row >= out->tree->snapshot->physical_rows))
        return lfs_fail(err, ESTALE, "the version has been replaced");
    out->column = &out->tree->columns[node->column];
    return 0;
}

static int stat_row(lfs_attr *out, const place *here, uint64_t row, bool among_many, lfs_error *err)
{
    *out = (lfs_attr){.ino = lfs_hash_u64(row, here->node->column_ino), .valid_for = LFS_FOREVER};
    return lfs_column_stat_file(&out->stat, here->column, row, 0, among_many, err);
}

static int row_stat(lfs_attr *out, const lfs_at *at, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, at, err));
    return stat_row(out, &here, here.row, false, err);
}

static int open_blob(lfs_blob **out, const lfs_at *at, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, at, err));
    lfs_blob_address address = lfs_column_address(here.column, here.row, here.node->item);
    return lfs_blob_open(out, &address, err);
}

static int file_read(const lfs_at *at, lfs_range *range, lfs_error *err)
{
    LFS_AUTOUNREF lfs_blob *blob = NULL;
    LFS_TRY(open_blob(&blob, at, err));
    lfs_range_clamp(range, blob->size);
    return lfs_blob_read(blob, *range, err);
}

void lfs_row_bytes_clear(lfs_row_bytes *bytes)
{
    lfs_unref(bytes->blob);
    lfs_fd_clear(&bytes->fd);
}

bool lfs_vfs_row_ids(uint64_t *first, uint64_t *count, const lfs_call *call)
{
    LFS_AUTO(lfs_at) at = {0};
    lfs_error ignored;
    if (!lfs_vfs_is_row(call->id) || lfs_at_find(&at, call, &ignored) < 0)
        return false;
    *first = lfs_row_node_id(at.node->id, 0);
    *count = ((const lfs_version_node *)at.node)->rows;
    return true;
}

int lfs_vfs_locate(lfs_row_bytes *out, const lfs_call *call, uint64_t at_least, lfs_error *err)
{
    LFS_AUTO(lfs_at) at = {0};
    struct stat status;
    if (!lfs_vfs_is_row(call->id))
        return -ENOTSUP;
    LFS_TRY(lfs_at_find(&at, call, err));
    LFS_TRY(open_blob(&out->blob, &at, err));
    const lfs_blob *blob = out->blob;
    /* An external file can change under us, and the kernel would take a short read for the end. */
    if (blob->form != LFS_BLOB_RAW || blob->size < at_least || blob->is_external || blob->object.store->is_remote)
        return 0;
    LFS_TRY(lfs_store_open_fd(&out->fd, blob->object.store, blob->object.key, err));
    if (fstat(out->fd, &status) < 0 || (uint64_t)status.st_size < blob->position + blob->size)
        return lfs_fail(err, EIO, "the file is cut short");
    out->is_whole_file = (uint64_t)status.st_size == blob->size;
    return 0;
}

static int get_value(lfs_buf *out, const lfs_at *at, const char *name, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, at, err));
    return lfs_attribute_get(out, here.column, here.row, here.node->item, name, err);
}

static int list_values(lfs_strings *out, const lfs_at *at, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, at, err));
    return lfs_attribute_list(out, here.column, here.row, err);
}

static int items_lookup(lfs_vfs_entry *out, const lfs_at *at, const char *name, lfs_error *err)
{
    static const lfs_vnode_kind kind = {.is_immutable = true,
                                        .stat = lfs_node_fixed_stat,
                                        .read = file_read,
                                        .get_value = get_value,
                                        .list_values = list_values};
    LFS_AUTO(place) here = {0};
    uint64_t item;
    lfs_stat stat;
    if (!lfs_parse_canonical_u64(&item, lfs_span_str(name)) || item > UINT32_MAX)
        return lfs_no_such_name(name, err);
    LFS_TRY(open_place(&here, at, err));
    LFS_TRY(lfs_column_stat_file(&stat, here.column, here.row, item, true, err));
    lfs_version_node *node = lfs_version_node_below(&kind, here.node, name);
    node->base.stat = stat;
    node->row = here.row;
    node->item = item;
    return lfs_node_enter(out, at->vfs, node, LFS_FOREVER, err);
}

static int items_list(lfs_cursor **out, const lfs_at *at, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_AUTO(lfs_arena) arena = {0};
    lfs_array items;
    LFS_TRY(open_place(&here, at, err));
    lfs_blob_address address = lfs_column_address(here.column, here.row, 0);
    LFS_TRY(lfs_blob_list(&items, &address, &arena, err));
    *out = lfs_name_cursor_new();
    for (size_t i = 0; i < items.length; i++) {
        LFS_AUTOFREE char *name = lfs_format("%zu", i);
        if (lfs_array_is_valid(&items, i))
            lfs_name_cursor_add(*out, name, S_IFREG);
    }
    return 0;
}

static int enter_row(lfs_vfs_entry *out, const place *here, const char *name, uint64_t row, bool among_many,
                     lfs_error *err)
{
    static const lfs_vnode_kind items_kind = {.is_immutable = true,
                                              .stat = lfs_node_fixed_stat,
                                              .lookup = items_lookup,
                                              .list = items_list,
                                              .entry_of = lfs_entry_by_lookup,
                                              .get_value = get_value,
                                              .list_values = list_values};
    if (lfs_column_is_list(here->column)) {
        lfs_version_node *node = lfs_version_node_below(&items_kind, here->node, name);
        node->row = row;
        return lfs_node_enter(out, here->at->vfs, node, LFS_FOREVER, err);
    }
    *out =
        (lfs_vfs_entry){lfs_row_node_id(here->node->column_id ?: here->node->base.id, row), .valid_for = LFS_FOREVER};
    return stat_row(&out->attr, here, row, among_many, err);
}

static const lfs_vnode_kind directory_kind;

static int enter_name(lfs_vfs_entry *out, const place *here, const char *name, lfs_entry entry, bool among_many,
                      lfs_error *err)
{
    lfs_stat stat;
    if (entry.kind != LFS_ENTRY_DIRECTORY)
        return entry.kind == LFS_ENTRY_FILE ? enter_row(out, here, name, entry.row, among_many, err)
                                            : lfs_no_such_name(name, err);
    LFS_TRY(lfs_column_stat_directory(&stat, here->column, entry.row, err));
    lfs_version_node *node = lfs_version_node_below(&directory_kind, here->node, name);
    node->base.stat = stat;
    node->path = lfs_path_join(here->node->path ?: "", name);
    return lfs_node_enter(out, here->at->vfs, node, LFS_FOREVER, err);
}

static int names_lookup(lfs_vfs_entry *out, const lfs_at *at, const char *name, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    lfs_entry entry;
    LFS_TRY(open_place(&here, at, err));
    LFS_AUTOFREE char *path = lfs_path_join(here.node->path ?: "", name);
    LFS_TRY(lfs_column_lookup(&entry, here.column, path, err));
    return enter_name(out, &here, name, entry, false, err);
}

static int entry_of_listed(lfs_vfs_entry *out, const lfs_at *at, const lfs_listed *listed, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, at, err));
    int result = enter_name(out, &here, listed->name,
                            (lfs_entry){listed->is_row ? LFS_ENTRY_FILE : LFS_ENTRY_DIRECTORY, listed->row}, true, err);
    return result == -ENOENT ? -EIO : result;
}

static lfs_listed listed_row(const lfs_column *column, const char *name, uint64_t row)
{
    return (lfs_listed){name, lfs_column_is_list(column) ? S_IFDIR : column->mode ? 0 : S_IFREG, row, true};
}

typedef struct {
    lfs_cursor base;
    lfs_tree *tree;
    const lfs_column *column;
    lfs_listing *listing; /* by name */
    uint64_t next_row;    /* by row id */
    lfs_buf name;
} column_cursor;

static void cursor_clear(void *object)
{
    column_cursor *cursor = object;
    lfs_unref(cursor->listing);
    lfs_unref(cursor->tree);
    lfs_buf_clear(&cursor->name);
}

static int next_by_name(lfs_listed *out, lfs_cursor *base, lfs_error *err)
{
    column_cursor *cursor = (column_cursor *)base;
    lfs_entry entry;
    const char *name;
    int result = lfs_listing_next(&entry, &name, cursor->listing, err);
    if (result > 0)
        *out = entry.kind == LFS_ENTRY_FILE ? listed_row(cursor->column, name, entry.row)
                                            : (lfs_listed){name, S_IFDIR, entry.row};
    return result;
}

static int next_by_row_id(lfs_listed *out, lfs_cursor *base, lfs_error *err)
{
    column_cursor *cursor = (column_cursor *)base;
    const lfs_snapshot *snapshot = cursor->tree->snapshot;
    for (; cursor->next_row < snapshot->physical_rows; cursor->next_row++) {
        const lfs_fragment *fragment = lfs_snapshot_fragment_of(snapshot, cursor->next_row);
        LFS_AUTOUNREF const lfs_bitmap *deleted = NULL;
        bool has_file = false;
        uint64_t row_id;
        LFS_TRY(lfs_fragment_deletions(&deleted, snapshot, fragment, err));
        if (!lfs_fragment_file_of(fragment, cursor->column->leaf))
            cursor->next_row = fragment->first_row + fragment->rows - 1;
        else if (!lfs_bitmap_contains(deleted, (uint32_t)(cursor->next_row - fragment->first_row)))
            LFS_TRY(lfs_column_has_file(&has_file, cursor->column, cursor->next_row, err));
        if (!has_file)
            continue;
        LFS_TRY(lfs_snapshot_row_id(&row_id, snapshot, cursor->next_row, err));
        cursor->name.len = 0;
        lfs_buf_add_decimal(&cursor->name, row_id);
        *out = listed_row(cursor->column, lfs_buf_str(&cursor->name), cursor->next_row++);
        return 1;
    }
    return 0;
}

static int open_cursor(lfs_cursor **out, const lfs_at *at, bool by_name, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, at, err));
    LFS_AUTOUNREF column_cursor *cursor = lfs_shared_new(sizeof *cursor, cursor_clear);
    *cursor = (column_cursor){{by_name ? next_by_name : next_by_row_id}, lfs_ref(here.tree), here.column};
    if (by_name) {
        LFS_TRY(lfs_listing_open(&cursor->listing, here.column, here.node->path ?: "", err));
        cursor->base.order = lfs_listing_order(cursor->listing);
    }
    *out = &LFS_MOVE(cursor)->base;
    return 0;
}

static int names_list(lfs_cursor **out, const lfs_at *at, lfs_error *err)
{
    return open_cursor(out, at, true, err);
}

static int row_ids_list(lfs_cursor **out, const lfs_at *at, lfs_error *err)
{
    return open_cursor(out, at, false, err);
}

static int row_ids_lookup(lfs_vfs_entry *out, const lfs_at *at, const char *name, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    uint64_t row_id, row = LFS_NO_ROW;
    bool has_file = false;
    LFS_TRY(open_place(&here, at, err));
    if (lfs_parse_canonical_u64(&row_id, lfs_span_str(name)))
        LFS_TRY(lfs_snapshot_find_row(&row, here.tree->snapshot, row_id, err));
    if (row != LFS_NO_ROW)
        LFS_TRY(lfs_column_has_file(&has_file, here.column, row, err));
    return has_file ? enter_row(out, &here, name, row, false, err) : lfs_no_such_name(name, err);
}

static const lfs_vnode_kind row_kind = {
    .is_immutable = true, .stat = row_stat, .read = file_read, .get_value = get_value, .list_values = list_values};
static const lfs_vnode_kind directory_kind = {.is_immutable = true,
                                              .clear = lfs_version_node_clear,
                                              .stat = lfs_node_fixed_stat,
                                              .lookup = names_lookup,
                                              .list = names_list,
                                              .entry_of = entry_of_listed};

lfs_node *lfs_column_node_new(const lfs_version_node *parent, const lfs_column *column, bool by_row_id)
{
    static const lfs_vnode_kind kinds[] = {
        {true, &row_kind, .stat = lfs_node_fixed_stat, .lookup = names_lookup, .list = names_list,
         .entry_of = entry_of_listed},
        {true, &row_kind, .stat = lfs_node_fixed_stat, .lookup = row_ids_lookup, .list = row_ids_list,
         .entry_of = entry_of_listed},
    };
    lfs_version_node *node = lfs_version_node_below(&kinds[by_row_id], parent, column->name);
    node->column = (size_t)(column - column->tree->columns);
    node->column_ino = node->base.ino;
    node->rows = column->tree->snapshot->physical_rows;
    node->base.stat.mtime = column->tree->time;
    return &node->base;
}
