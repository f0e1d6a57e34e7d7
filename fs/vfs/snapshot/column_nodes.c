#include "fs/vfs/snapshot/column_nodes.h"

#include "engine/base/text.h"
#include "engine/table/row_ids.h"
#include "engine/table/scan/cell.h"
#include "engine/tree/attributes.h"
#include "fs/vfs/node/id.h"
#include "fs/vfs/snapshot/column_cursor.h"
#include "fs/vfs/snapshot/derived_nodes.h"
#include "fs/vfs/snapshot/lines_node.h"

/* A call's node, with its version opened. */
typedef struct {
    const lfs_node_ref *ref;
    const lfs_version_node *node;
    lfs_tree *tree;
    const lfs_layout *layout;
    lfs_entry file; /* that the node is, or is the list of; its row is LFS_NO_ROW in a directory */
} place;

static void place_clear(place *here)
{
    lfs_unref(here->tree);
}

/* What a file's id holds. A row's files have ids that follow each other, in the order that they are listed. */
static uint64_t cell_of(const lfs_layout *layout, const lfs_entry *file)
{
    return file->row * layout->member_count + file->member;
}

static int open_place(place *out, const lfs_node_ref *ref, lfs_error *err)
{
    const lfs_version_node *node = (const lfs_version_node *)ref->node;
    *out = (place){.ref = ref,
                   .node = node,
                   .file = {.kind = LFS_ENTRY_FILE, .row = node->row, .member = node->member, .item = node->item}};
    LFS_TRY(lfs_version_node_tree(&out->tree, ref->node, err));
    if (node->layout >= out->tree->layouts.count)
        return lfs_fail(err, ESTALE, "the version has been replaced");
    out->layout = out->tree->layouts.items[node->layout];
    if (ref->row != LFS_NO_ROW) {
        out->file.row = ref->row / out->layout->member_count;
        out->file.member = ref->row % out->layout->member_count;
    }
    if (node->cells != out->tree->snapshot->physical_rows * out->layout->member_count)
        return lfs_fail(err, ESTALE, "the version has been replaced");
    if (ref->row != LFS_NO_ROW && ref->row >= node->cells)
        return lfs_fail(err, ESTALE, "the version has no such row");
    return 0;
}

static const lfs_column *column_of(const place *here, const lfs_entry *file)
{
    return here->layout->members[file->member].column;
}

static int stat_file(lfs_attr *out, const place *here, const lfs_entry *file, bool among_many, lfs_error *err)
{
    *out =
        (lfs_attr){.ino = lfs_hash_u64(cell_of(here->layout, file), here->node->column_ino), .valid_for = LFS_FOREVER};
    return lfs_column_stat_file(&out->stat, column_of(here, file), file->row, 0, among_many, err);
}

static int row_stat(lfs_attr *out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, ref, err));
    return stat_file(out, &here, &here.file, false, err);
}

int lfs_column_node_blob(lfs_blob **out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, ref, err));
    if (!lfs_column_is_list(column_of(&here, &here.file)) || ref->row == LFS_NO_ROW)
        return lfs_column_open(out, column_of(&here, &here.file), here.file.row, here.file.item, err);
    return lfs_fail(err, ENOENT, "a list has no file of its own");
}

bool lfs_column_node_is_generated(const lfs_node_ref *ref)
{
    LFS_AUTO(place) here = {0};
    lfs_error ignored;
    return open_place(&here, ref, &ignored) == 0 && column_of(&here, &here.file)->form != LFS_FORM_BLOB;
}

static int file_read(const lfs_node_ref *ref, lfs_range *range, lfs_error *err)
{
    LFS_AUTOUNREF lfs_blob *blob = NULL;
    LFS_TRY(lfs_column_node_blob(&blob, ref, err));
    lfs_range_clamp(range, blob->size);
    return lfs_blob_read(blob, *range, err);
}

static int get_value(lfs_buf *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, ref, err));
    const lfs_layout *files = here.layout->members[here.file.member].files;
    return lfs_attribute_get(out, files ? files : here.layout, here.file.row, here.file.item, name, err);
}

static int list_values(lfs_strings *out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, ref, err));
    return lfs_attribute_list(out, here.layout, here.file.row, err);
}

static const lfs_node_kind item_kind, items_kind, directory_kind, names_kind, row_ids_kind;

/* The parts of a row's derived nodes. Its list counts as the directory at depth 0. */
static uint64_t part_of_directory(uint64_t depth)
{
    return 2 * depth;
}

static uint64_t part_of_item(const lfs_layout *layout, const lfs_entry *file)
{
    return 2 * (file->item * layout->member_count + file->member) + 1;
}

static lfs_version_node *directory_node_new(const lfs_version_node *parent, const char *name)
{
    lfs_version_node *node = lfs_version_node_below(&directory_kind, parent, name);
    node->path = lfs_path_join(parent->path ?: "", name);
    node->depth = parent->depth + 1;
    return node;
}

static lfs_version_node *items_node_new(const lfs_version_node *parent, const char *name, uint64_t row)
{
    lfs_version_node *node = lfs_version_node_below(&items_kind, parent, name);
    node->row = row;
    return node;
}

static int make_item_node(lfs_version_node **out, const place *here, const lfs_version_node *parent, const char *name,
                          const lfs_entry *file, lfs_error *err)
{
    lfs_stat stat;
    LFS_TRY(lfs_column_stat_file(&stat, column_of(here, file), file->row, file->item, true, err));
    lfs_version_node *node = lfs_version_node_below(&item_kind, parent, name);
    node->base.stat = stat;
    node->row = file->row;
    node->member = file->member;
    node->item = file->item;
    *out = node;
    return 0;
}

static int enter_item(lfs_vfs_entry *out, const place *here, const char *name, const lfs_entry *file, lfs_error *err)
{
    lfs_version_node *node;
    LFS_TRY(make_item_node(&node, here, here->node, name, file, err));
    lfs_derivation from = {.row = file->row, .part = part_of_item(here->layout, file)};
    return lfs_derived_node_enter(out, here->ref->vfs, node, from, err);
}

static int items_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, ref, err));
    lfs_entry file = here.file;
    if (!lfs_parse_canonical_u64(&file.item, lfs_span_str(name)) || file.item > UINT32_MAX)
        return lfs_no_such_name(name, err);
    return enter_item(out, &here, name, &file, err);
}

static int items_list(lfs_cursor **out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_AUTO(lfs_cell) items = {0};
    LFS_TRY(open_place(&here, ref, err));
    LFS_TRY(
        lfs_cell_read(&items, here.tree->snapshot, here.layout->column->leaf, here.file.row, LFS_READ_EXTENTS, err));
    *out = lfs_name_cursor_new();
    for (size_t i = 0; i < items.array.length; i++) {
        LFS_AUTOFREE char *name = lfs_format("%zu", i);
        if (lfs_array_is_valid(&items.array, i))
            lfs_name_cursor_add(*out, name, S_IFREG);
    }
    return 0;
}

static int enter_file(lfs_vfs_entry *out, const place *here, const char *name, const lfs_entry *file, bool among_many,
                      lfs_error *err)
{
    if (!lfs_column_is_list(column_of(here, file))) {
        uint64_t directory_id = here->node->column_id ?: here->node->base.id;
        *out =
            (lfs_vfs_entry){.id = lfs_row_node_id(directory_id, cell_of(here->layout, file)), .valid_for = LFS_FOREVER};
        return stat_file(&out->attr, here, file, among_many, err);
    }
    if (here->layout->stems)
        return enter_item(out, here, name, file, err);
    lfs_derivation from = {.row = file->row, .part = part_of_directory(0)};
    return lfs_derived_node_enter(out, here->ref->vfs, items_node_new(here->node, name, file->row), from, err);
}

/* `row` stands for the directory, or is LFS_NO_ROW. */
static int stat_directory(lfs_stat *out, const lfs_layout *layout, uint64_t row, lfs_error *err)
{
    return lfs_column_stat_directory(out, layout->members[0].column, row, err);
}

static int enter_directory(lfs_vfs_entry *out, const place *here, const char *name, const lfs_entry *entry,
                           lfs_error *err)
{
    lfs_stat stat;
    LFS_TRY(stat_directory(&stat, here->layout, entry->row, err));
    lfs_version_node *node = directory_node_new(here->node, name);
    node->base.stat = stat;
    lfs_derivation from = {.row = entry->first_row, .part = part_of_directory(node->depth)};
    return lfs_derived_node_enter(out, here->ref->vfs, node, from, err);
}

/* The row and depth of such a directory would lead to another under today's names, so it goes into the table of nodes,
 * as the top of a layout does. */
static int enter_released_name(lfs_vfs_entry *out, const place *here, const char *name, const char *path,
                               lfs_error *err)
{
    lfs_entry entry;
    LFS_TRY(lfs_layout_lookup_released(&entry, here->layout, path, err));
    if (entry.kind == LFS_ENTRY_NONE)
        return lfs_no_such_name(name, err);
    if (entry.kind == LFS_ENTRY_FILE && !lfs_column_is_list(here->layout->column))
        return enter_file(out, here, name, &entry, false, err);
    if (entry.kind == LFS_ENTRY_FILE)
        return lfs_node_enter(out, here->ref->vfs, items_node_new(here->node, name, entry.row), LFS_FOREVER, err);
    lfs_version_node *node = directory_node_new(here->node, name);
    node->base.kind = &names_kind;
    node->column_id = 0;
    node->layout = here->layout->released->number;
    return lfs_node_enter(out, here->ref->vfs, node, LFS_FOREVER, err);
}

static int names_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    lfs_entry entry;
    LFS_TRY(open_place(&here, ref, err));
    LFS_AUTOFREE char *path = lfs_path_join(here.node->path ?: "", name);
    LFS_TRY(lfs_layout_lookup(&entry, here.layout, path, err));
    switch (entry.kind) {
    case LFS_ENTRY_FILE:
        return enter_file(out, &here, name, &entry, false, err);
    case LFS_ENTRY_DIRECTORY:
        return enter_directory(out, &here, name, &entry, err);
    case LFS_ENTRY_METADATA:
        return lfs_metadata_node_enter(out, ref, here.tree, err);
    default:
        return enter_released_name(out, &here, name, path, err);
    }
}

static int entry_of_listed(lfs_vfs_entry *out, const lfs_node_ref *ref, const lfs_listed *listed, lfs_error *err)
{
    /* Its size takes a pass over the directory's rows, which a listing need not wait for. */
    if (listed->entry.kind == LFS_ENTRY_METADATA)
        return -EAGAIN;
    place here = {.ref = ref, .node = (const lfs_version_node *)ref->node, .layout = listed->layout};
    int result = listed->entry.kind == LFS_ENTRY_FILE ? enter_file(out, &here, listed->name, &listed->entry, true, err)
                                                      : enter_directory(out, &here, listed->name, &listed->entry, err);
    return result == -ENOENT ? -EIO : result;
}

static int column_list(lfs_cursor **out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, ref, err));
    return lfs_column_cursor_open(out, here.layout, ref->node->kind == &row_ids_kind ? NULL : here.node->path ?: "", err);
}

int lfs_column_node_estimate_entries(uint64_t *out, const lfs_node_ref *ref, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    LFS_TRY(open_place(&here, ref, err));
    if (ref->node->kind != &row_ids_kind)
        return lfs_layout_estimate_entries(out, here.layout, here.node->path ?: "", err);
    *out = here.node->cells;
    return 0;
}

static int row_ids_lookup(lfs_vfs_entry *out, const lfs_node_ref *ref, const char *name, lfs_error *err)
{
    LFS_AUTO(place) here = {0};
    uint64_t row_id, row = LFS_NO_ROW;
    bool has_file = false;
    LFS_TRY(open_place(&here, ref, err));
    if (lfs_parse_canonical_u64(&row_id, lfs_span_str(name)))
        LFS_TRY(lfs_snapshot_find_row(&row, here.tree->snapshot, row_id, err));
    LFS_AUTOUNREF lfs_selection *selection = NULL;
    if (here.tree->view)
        LFS_TRY(lfs_view_select(&selection, here.tree->view, here.tree->snapshot, err));
    if (row != LFS_NO_ROW && (!selection || lfs_row_set_contains(&selection->rows, row)))
        LFS_TRY(lfs_column_has_file(&has_file, here.layout->column, row, err));
    if (!has_file)
        return lfs_no_such_name(name, err);
    return enter_file(out, &here, name, &(lfs_entry){.kind = LFS_ENTRY_FILE, .row = row}, false, err);
}

/* A new reference to the directory at a path of the layout, which lies at or below `top`. */
static lfs_version_node *descend(const lfs_version_node *top, const char *path)
{
    LFS_AUTOFREE char *copy = lfs_strdup(path);
    lfs_version_node *node = lfs_ref(top);
    char *rest = *copy ? copy : NULL;
    for (size_t depth = 0; rest; depth++) {
        const char *name = strsep(&rest, "/");
        if (depth < top->depth)
            continue;
        LFS_AUTOUNREF lfs_version_node *parent = node;
        node = directory_node_new(parent, name);
    }
    return node;
}

static int derive_directory(lfs_version_node **out, const place *top, uint64_t row, uint64_t depth, lfs_error *err)
{
    LFS_AUTO(lfs_buf) path = {0};
    lfs_entry entry;
    lfs_stat stat;
    LFS_TRY(lfs_layout_directory_of(&path, top->layout, row, depth, err));
    LFS_TRY(lfs_layout_lookup(&entry, top->layout, lfs_buf_str(&path), err));
    LFS_TRY(stat_directory(&stat, top->layout, entry.row, err));
    *out = descend(top->node, lfs_buf_str(&path));
    (*out)->base.stat = stat;
    return 0;
}

static int add_path(lfs_buf *out, const place *top, const lfs_entry *file, lfs_error *err)
{
    if (top->node->base.kind != &row_ids_kind)
        return lfs_layout_path_of_file(out, top->layout, file, err);
    uint64_t row_id;
    LFS_TRY(lfs_snapshot_row_id(&row_id, top->tree->snapshot, file->row, err));
    lfs_buf_add_decimal(out, row_id);
    return 0;
}

static int derive_node(lfs_version_node **out, const lfs_node_ref *ref, lfs_derivation from, lfs_error *err)
{
    LFS_AUTO(place) top = {0};
    LFS_TRY(open_place(&top, &(lfs_node_ref){.vfs = ref->vfs, .node = ref->node, .row = LFS_NO_ROW}, err));
    bool is_item = from.part % 2;
    if (!is_item && from.part)
        return derive_directory(out, &top, from.row, from.part / 2, err);
    size_t members = top.layout->member_count;
    lfs_entry file = {
        .kind = LFS_ENTRY_FILE, .row = from.row, .member = from.part / 2 % members, .item = from.part / 2 / members};
    LFS_AUTO(lfs_buf) path = {0};
    LFS_TRY(add_path(&path, &top, &file, err));
    LFS_AUTOFREE char *above = lfs_path_parent(lfs_buf_str(&path));
    LFS_AUTOUNREF lfs_version_node *parent = descend(top.node, above);
    const char *name = lfs_path_leaf(lfs_buf_str(&path));
    if (top.layout->stems)
        return make_item_node(out, &top, parent, name, &file, err);
    LFS_AUTOUNREF lfs_version_node *list = items_node_new(parent, name, file.row);
    LFS_AUTOFREE char *number = lfs_format("%" PRIu64, file.item);
    if (is_item)
        return make_item_node(out, &top, list, number, &file, err);
    *out = LFS_MOVE(list);
    return 0;
}

static int column_derive(lfs_node **out, const lfs_node_ref *ref, uint64_t id, lfs_error *err)
{
    return lfs_derived_node_find(out, ref, id, derive_node, err);
}

static const lfs_node_kind row_kind = {
    .is_immutable = true, .stat = row_stat, .read = file_read, .get_value = get_value, .list_values = list_values};
static const lfs_node_kind item_kind = {.is_immutable = true,
                                        .stat = lfs_node_fixed_stat,
                                        .read = file_read,
                                        .get_value = get_value,
                                        .list_values = list_values};
static const lfs_node_kind items_kind = {.is_immutable = true,
                                         .stat = lfs_node_fixed_stat,
                                         .lookup = items_lookup,
                                         .list = items_list,
                                         .entry_of = lfs_entry_by_lookup,
                                         .get_value = get_value,
                                         .list_values = list_values};
static const lfs_node_kind directory_kind = {.is_immutable = true,
                                             .clear = lfs_version_node_clear,
                                             .stat = lfs_node_fixed_stat,
                                             .lookup = names_lookup,
                                             .list = column_list,
                                             .entry_of = entry_of_listed};
static const lfs_node_kind names_kind = {.is_immutable = true,
                                         .rows = &row_kind,
                                         .derive = column_derive,
                                         .clear = lfs_version_node_clear,
                                         .stat = lfs_node_fixed_stat,
                                         .lookup = names_lookup,
                                         .list = column_list,
                                         .entry_of = entry_of_listed};
static const lfs_node_kind row_ids_kind = {.is_immutable = true,
                                           .rows = &row_kind,
                                           .derive = column_derive,
                                           .stat = lfs_node_fixed_stat,
                                           .lookup = row_ids_lookup,
                                           .list = column_list,
                                           .entry_of = entry_of_listed};

lfs_node *lfs_column_node_new(const lfs_version_node *parent, const lfs_layout *layout, bool by_row_id)
{
    lfs_version_node *node = lfs_version_node_below(by_row_id ? &row_ids_kind : &names_kind, parent, layout->name);
    node->layout = layout->number;
    node->column_ino = node->base.ino;
    node->cells = layout->tree->snapshot->physical_rows * layout->member_count;
    node->repeats_rows = lfs_view_repeats_rows(layout->tree->view, &layout->tree->snapshot->schema);
    node->base.stat.mtime = layout->tree->time;
    return &node->base;
}
