#include "engine/blob/sizes.h"

#include <zstd.h>

#include "engine/blob/decode.h"
#include "engine/blob/observer.h"

enum {
    SMALLEST_SKIPPED = 4 << 10, /* a request for its size alone would cost more than such a value does */
    HEAD_OF_LARGE_VALUE = 256 << 10,
    NOTES_PER_SAVE = 256
};

/* A note is the value's size plus one; this bit marks one that had to be decoded. */
#define DECODED ((uint64_t)1 << 63)

/* A shared object that stands between a block's notes and the disk cache. */
typedef struct {
    lfs_location object;
    uint64_t id;
    _Atomic uint64_t *notes; /* the block's */
    size_t count;
    atomic_size_t unsaved;
} keeper;

static void save(keeper *kept)
{
    if (!atomic_exchange(&kept->unsaved, 0))
        return;
    LFS_AUTOFREE uint64_t *copy = lfs_alloc(kept->count, sizeof *copy);
    for (size_t i = 0; i < kept->count; i++)
        copy[i] = kept->notes[i];
    lfs_store_save_note(kept->object.store, kept->object.key, kept->id, lfs_span_of(copy, kept->count * sizeof *copy));
}

static void keeper_clear(void *object)
{
    keeper *kept = object;
    save(kept);
    lfs_location_clear(&kept->object);
}

/* The first call for a block gives it the notes that the disk has. */
static keeper *keeper_of(const lfs_cell *cell, const lfs_location *object)
{
    void *present = cell->block->notes_keeper;
    if (present)
        return present;
    LFS_AUTOUNREF keeper *kept = lfs_shared_new(sizeof *kept, keeper_clear);
    *kept = (keeper){.object = lfs_location_join(object, ""), .notes = cell->block->notes, .count = cell->array.length};
    for (size_t i = 0; i < kept->count; i++)
        kept->id = lfs_hash_u64(cell->array.extents[i].position, kept->id);
    LFS_AUTOFREE uint64_t *saved = lfs_alloc(kept->count, sizeof *saved);
    lfs_store_load_note(saved, object->store, object->key, kept->id, kept->count * sizeof *saved);
    for (size_t i = 0; i < kept->count; i++)
        if (saved[i])
            kept->notes[i] = saved[i];
    return atomic_compare_exchange_strong(&cell->block->notes_keeper, &present, kept) ? LFS_MOVE(kept) : present;
}

static int read_prefix(uint64_t *out, const lfs_extent *extent, const lfs_location *object, bool size_only,
                       lfs_error *err)
{
    lfs_store *store = object->store;
    lfs_range prefix = {.offset = extent->position, .length = LFS_MIN(extent->size, LFS_SIZE_PREFIX), .out = out};
    if (size_only && !lfs_extent_is_measured_whole(extent))
        return lfs_store_peek(store, object->key, prefix, err);
    if (!store->traits.has_block_cache)
        return lfs_store_read_alone(store, object->key, prefix, err);

    /* The same request brings what the first read will want. */
    size_t length = extent->size <= LFS_SMALL_BLOB ? extent->size : HEAD_OF_LARGE_VALUE;
    LFS_AUTOFREE uint8_t *head = lfs_realloc(NULL, length, 1);
    LFS_TRY(lfs_store_read_alone(store, object->key,
                                 (lfs_range){.offset = extent->position, .length = length, .out = head}, err));
    memcpy(out, head, prefix.length);
    return 0;
}

static int learn_compressed_size(const lfs_cell *cell, const lfs_blob_address *address, const lfs_location *object,
                                 bool size_only, lfs_error *err)
{
    _Atomic uint64_t *note = &cell->block->notes[cell->slot];
    /* The block of a list is not cached, so it would be loaded and saved for each item. */
    bool is_kept = object->store->traits.has_block_cache && !lfs_field_list_ancestor(address->leaf);
    keeper *kept = is_kept ? keeper_of(cell, object) : NULL;
    if (*note)
        return 0;
    uint64_t prefix = 0;
    const lfs_extent *extent = &cell->array.extents[cell->slot];
    if (extent->kind == LFS_EXTENT_ZSTD)
        LFS_TRY(read_prefix(&prefix, extent, object, size_only && is_kept, err));
    /* Old files have frames with no size before them. */
    if (extent->kind == LFS_EXTENT_COMPRESSED || (uint32_t)prefix == ZSTD_MAGICNUMBER) {
        LFS_AUTOUNREF lfs_buf *value = NULL;
        LFS_TRY(lfs_blob_decode_value(&value, address, err));
        *note = (value->len + 1) | DECODED;
    } else {
        *note = LFS_MIN(prefix, LFS_MAX_VALUE_BYTES + 1) + 1;
    }
    if (kept && ++kept->unsaved >= NOTES_PER_SAVE)
        save(kept);
    return 0;
}

bool lfs_extent_states_size(const lfs_extent *extent)
{
    if (extent->kind == LFS_EXTENT_EXTERNAL)
        return extent->size;
    return extent->kind != LFS_EXTENT_ZSTD && extent->kind != LFS_EXTENT_COMPRESSED;
}

bool lfs_extent_is_measured_whole(const lfs_extent *extent)
{
    return extent->kind == LFS_EXTENT_COMPRESSED ||
           (extent->kind == LFS_EXTENT_ZSTD && extent->size < SMALLEST_SKIPPED);
}

int lfs_size_learn(const lfs_cell *cell, const lfs_blob_address *address, const lfs_location *object, bool size_only,
                   lfs_error *err)
{
    assert(cell->block->notes);
    if (cell->array.extents[cell->slot].kind != LFS_EXTENT_EXTERNAL)
        return learn_compressed_size(cell, address, object, size_only, err);
    lfs_object_info info;
    LFS_TRY(lfs_store_stat_immutable(&info, object->store, object->key, err));
    cell->block->notes[cell->slot] = info.size + 1;
    return 0;
}

bool lfs_size_recall(uint64_t *out, const lfs_cell *cell)
{
    uint64_t note = cell->block->notes[cell->slot];
    *out = (note & ~DECODED) - 1;
    return note != 0;
}

bool lfs_size_took_decoding(const lfs_cell *cell)
{
    return cell->block->notes[cell->slot] & DECODED;
}
