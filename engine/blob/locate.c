/* From a cell to the object and range that hold its bytes. */
#include "engine/base/cancel.h"
#include "engine/base/text.h"
#include "engine/blob/observer.h"
#include "engine/blob/sizes.h"
#include "engine/table/fragment.h"
#include "engine/table/paths.h"
#include "engine/table/scan/cell.h"

static int find_cell(lfs_cell *cell, const lfs_blob_address *address, lfs_error *err)
{
    LFS_TRY(lfs_cell_read(cell, address->snapshot, address->leaf, address->row, LFS_READ_EXTENTS, err));
    cell->slot += address->item;
    if (cell->slot >= cell->array.length || !lfs_array_is_valid(&cell->array, cell->slot))
        return lfs_fail(err, ENOENT, "the value of %s is null", address->leaf->path);
    return 0;
}

uint64_t lfs_blob_identity(const lfs_blob_address *address)
{
    const lfs_fragment *fragment = lfs_snapshot_fragment_of(address->snapshot, address->row);
    return lfs_hash_u64(address->item << 32 | (address->row - fragment->first_row),
                        lfs_fragment_column_identity(fragment, address->leaf));
}

static int locate_by_uri(lfs_location *out, const lfs_snapshot *snapshot, const Pb__FragmentFile *file,
                         const lfs_extent *extent, lfs_error *err)
{
    if (!extent->uri || !*extent->uri)
        return lfs_fail(err, EIO, "a blob of kind %d has no URI", extent->kind);
    if (extent->kind == LFS_EXTENT_EXTERNAL && !extent->blob_id)
        return lfs_source_locate(out, snapshot->dataset->source, snapshot->root.store, extent->uri, err);
    LFS_AUTO(lfs_location) base = {0};
    LFS_TRY(extent->kind == LFS_EXTENT_MANAGED ? lfs_locate_data_root(&base, snapshot, file, err)
                                               : lfs_locate_base(&base, snapshot, extent->blob_id, err));
    *out = lfs_location_join(&base, extent->uri);
    return 0;
}

static int locate_object(lfs_location *out, const lfs_blob_address *address, const lfs_cell *cell, lfs_error *err)
{
    const lfs_extent *extent = &cell->array.extents[cell->slot];
    const Pb__FragmentFile *file = lfs_fragment_file_of(cell->fragment, address->leaf);
    if (!file)
        return lfs_fail(err, EIO, "no data file of fragment %" PRIu64 " lists %s", cell->fragment->id,
                        address->leaf->path);
    if (extent->kind >= LFS_EXTENT_EXTERNAL && extent->kind <= LFS_EXTENT_MANAGED_BASE)
        return locate_by_uri(out, address->snapshot, file, extent, err);
    LFS_TRY(lfs_locate_data_file(out, address->snapshot, file, err));
    if (extent->kind == LFS_EXTENT_PACKED || extent->kind == LFS_EXTENT_DEDICATED) {
        LFS_AUTOFREE char *data_file = out->key;
        out->key = lfs_sidecar_key(data_file, extent->blob_id);
    }
    return 0;
}

static int measure(uint64_t *out, const lfs_cell *cell, const lfs_blob_address *address, bool size_only, lfs_error *err)
{
    const lfs_extent *extent = &cell->array.extents[cell->slot];
    *out = extent->size;
    if (!lfs_extent_states_size(extent) && !lfs_size_recall(out, cell)) {
        LFS_AUTO(lfs_location) object = {0};
        if (locate_object(&object, address, cell, err) < 0 ||
            lfs_size_learn(cell, address, &object, size_only, err) < 0)
            return lfs_snapshot_blame(address->snapshot, err);
        lfs_size_recall(out, cell);
    }
    if (*out > LFS_MAX_VALUE_BYTES || (*out && extent->position > INT64_MAX / 2))
        return lfs_fail(err, EIO, "a value of %s in fragment %" PRIu64 " of %s has an impossible size or position",
                        address->leaf->path, cell->fragment->id, address->snapshot->dataset->uri);
    return 0;
}

int lfs_blob_learn_size(const lfs_blob_address *address, lfs_error *err)
{
    LFS_AUTO(lfs_cell) cell = {0};
    LFS_TRY(find_cell(&cell, address, err));
    return measure(&(uint64_t){0}, &cell, address, true, err);
}

int lfs_blob_size(uint64_t *out, const lfs_blob_address *address, bool size_only, lfs_error *err)
{
    lfs_blob_observer *observer = address->snapshot->dataset->source->observer;
    if (observer && !lfs_cancel_current().is_impatient)
        size_only = observer->before_size(observer, address);
    LFS_AUTO(lfs_cell) cell = {0};
    LFS_TRY(find_cell(&cell, address, err));
    return measure(out, &cell, address, size_only, err);
}

static int add_stored_range(lfs_ranges *out, const lfs_cell *cell, const lfs_blob_address *address, lfs_error *err)
{
    const lfs_extent *extent = &cell->array.extents[cell->slot];
    lfs_stored_range range = {.start = extent->kind == LFS_EXTENT_DEDICATED ? 0 : extent->position};
    uint64_t length = extent->size;
    if (extent->kind == LFS_EXTENT_ENCODED)
        return 0;
    if (extent->kind == LFS_EXTENT_EXTERNAL)
        LFS_TRY(measure(&length, cell, address, true, err));
    if (range.start > INT64_MAX / 2 || length > LFS_MAX_VALUE_BYTES)
        return lfs_fail(err, EIO, "a value of %s has an impossible size or position", address->leaf->path);
    LFS_TRY(locate_object(&range.object, address, cell, err));
    range.end = range.start + length;
    LFS_PUSH(out, range);
    return 0;
}

int lfs_blob_stored_ranges(lfs_ranges *out, const lfs_blob_address *address, lfs_error *err)
{
    const lfs_snapshot *snapshot = address->snapshot;
    bool is_list = lfs_field_list_ancestor(address->leaf);
    lfs_extent items = {0};
    /* Where plain items lie one after another, finding each would take a request. */
    if (is_list && address->leaf->type == LFS_TYPE_BINARY)
        LFS_TRY(lfs_cell_find_items(&items, snapshot, address->leaf, address->row, err));
    if (items.size) {
        lfs_cell whole = {.array.extents = &items, .fragment = lfs_snapshot_fragment_of(snapshot, address->row)};
        return add_stored_range(out, &whole, address, err);
    }
    LFS_AUTO(lfs_cell) cell = {0};
    LFS_TRY(lfs_cell_read(&cell, snapshot, address->leaf, address->row, LFS_READ_EXTENTS, err));
    for (size_t end = is_list ? cell.array.length : cell.slot + 1; cell.slot < end; cell.slot++)
        if (lfs_array_is_valid(&cell.array, cell.slot))
            LFS_TRY(add_stored_range(out, &cell, address, err));
    return 0;
}

int lfs_blob_is_measured_whole(bool *out, const lfs_blob_address *address, lfs_error *err)
{
    LFS_AUTO(lfs_cell) cell = {0};
    LFS_TRY(find_cell(&cell, address, err));
    *out = lfs_extent_is_measured_whole(&cell.array.extents[cell.slot]);
    return 0;
}

static void blob_clear(void *object)
{
    lfs_blob *blob = object;
    lfs_location_clear(&blob->object);
    lfs_free(blob->branch);
    lfs_unref(blob->address.snapshot);
    lfs_unref(blob->holder);
}

lfs_blob *lfs_blob_in_memory(const lfs_snapshot *snapshot, lfs_span bytes, const void *holder, uint64_t identity)
{
    lfs_blob *blob = lfs_shared_new(sizeof *blob, blob_clear);
    *blob = (lfs_blob){.size = bytes.len,
                       .form = LFS_BLOB_MEMORY,
                       .object = {.store = snapshot->root.store},
                       .is_generated = true,
                       .identity = identity,
                       .dataset = snapshot->dataset,
                       .memory = bytes.ptr,
                       .holder = lfs_ref(holder)};
    return blob;
}

int lfs_blob_open(lfs_blob **out, const lfs_blob_address *address, lfs_error *err)
{
    lfs_blob_observer *observer = address->snapshot->dataset->source->observer;
    if (observer)
        observer->before_open(observer, address);
    LFS_AUTO(lfs_cell) cell = {0};
    LFS_TRY(find_cell(&cell, address, err));
    const lfs_extent *extent = &cell.array.extents[cell.slot];
    LFS_AUTOUNREF lfs_blob *blob = lfs_shared_new(sizeof *blob, blob_clear);
    *blob = (lfs_blob){.position = extent->kind == LFS_EXTENT_DEDICATED ? 0 : extent->position,
                       .is_external = extent->kind == LFS_EXTENT_EXTERNAL,
                       .is_generated = !lfs_field_holds_bytes(address->leaf),
                       .identity = lfs_blob_identity(address),
                       .is_observed = observer,
                       .column = lfs_blob_column(address),
                       .row = address->row,
                       .item = address->item,
                       .item_count = lfs_field_list_ancestor(address->leaf) ? cell.array.length : 1,
                       .dataset = address->snapshot->dataset,
                       .version = address->snapshot->version,
                       .branch = lfs_strdup(address->snapshot->branch)};
    LFS_TRY(measure(&blob->size, &cell, address, false, err));
    LFS_TRY(locate_object(&blob->object, address, &cell, err));
    blob->stored_size = blob->size;
    if (extent->kind == LFS_EXTENT_ENCODED || (!lfs_extent_states_size(extent) && lfs_size_took_decoding(&cell))) {
        blob->form = LFS_BLOB_ENCODED;
        blob->stored_size = extent->size;
        blob->address = *address;
        lfs_ref(address->snapshot);
    } else if (extent->kind == LFS_EXTENT_ZSTD) {
        blob->form = LFS_BLOB_ZSTD;
        blob->position += LFS_SIZE_PREFIX;
        blob->stored_size = extent->size - LFS_MIN(extent->size, LFS_SIZE_PREFIX);
    }
    *out = LFS_MOVE(blob);
    return 0;
}
