#include "engine/table/fragment.h"

#include "engine/table/paths.h"

enum {
    MAX_DELETION_FILE_BYTES = 1 << 30
};

typedef struct {
    const lfs_snapshot *snapshot;
    const lfs_fragment *fragment;
    lfs_location location;
    uint64_t size;
} file_request;

static uint64_t hash_location(const lfs_location *location)
{
    return lfs_hash(lfs_span_str(location->key), (uintptr_t)location->store);
}

static void bitmap_clear(void *bitmap)
{
    lfs_bitmap_clear(bitmap);
}

static int load_deletions(void **out, size_t *cost, void *context, lfs_error *err)
{
    const file_request *request = context;
    const Pb__DeletionFile *file = request->fragment->message->deletions;
    LFS_AUTOUNREF lfs_bitmap *deleted = lfs_shared_new(sizeof *deleted, bitmap_clear);
    LFS_AUTOFREE char *uri = file->has_bitmap ? lfs_format("the manifest of %s", request->snapshot->dataset->uri)
                                              : lfs_location_uri(&request->location);
    LFS_AUTO(lfs_buf) bytes = {0};
    if (file->form > 1)
        return lfs_fail(err, ENOTSUP, "%s: deletion files of type %" PRIu32 " are not supported", uri, file->form);
    if (file->has_bitmap)
        lfs_buf_add_span(&bytes, lfs_pb_span(file->bitmap));
    else if (lfs_store_get(&bytes, NULL, request->location.store, request->location.key, MAX_DELETION_FILE_BYTES, err) <
             0)
        return lfs_snapshot_blame(request->snapshot, err);
    lfs_span stored = lfs_buf_span(&bytes);
    int result =
        file->form ? lfs_roaring_decode(deleted, stored, err) : lfs_arrow_deletions_decode(deleted, stored, err);
    if (result < 0) {
        lfs_blame_stand_in(stored, err);
        return lfs_error_wrap(err, "%s", uri);
    }
    if (deleted->count && deleted->items[deleted->count - 1].last >= request->fragment->rows)
        return lfs_fail(err, EIO, "%s deletes rows beyond the fragment's %" PRIu64, uri, request->fragment->rows);
    if (file->count && request->snapshot->manifest.message->writer && file->count != lfs_bitmap_count(deleted))
        return lfs_fail(err, EIO, "%s holds %" PRIu64 " rows, and the manifest says %" PRIu64, uri,
                        lfs_bitmap_count(deleted), file->count);
    *cost = 128 + deleted->capacity * sizeof *deleted->items;
    *out = LFS_MOVE(deleted);
    return 0;
}

int lfs_fragment_deletions(const lfs_bitmap **out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                           lfs_error *err)
{
    if (!fragment->message->deletions) {
        *out = lfs_shared_new(sizeof **out, NULL);
        return 0;
    }
    LFS_AUTO(lfs_location) location = {0};
    const Pb__DeletionFile *file = fragment->message->deletions;
    if (!file->has_bitmap)
        LFS_TRY(lfs_locate_deletions(&location, snapshot, fragment->message, err));
    uint64_t identity = file->has_bitmap ? lfs_hash(lfs_pb_span(file->bitmap), 0) : hash_location(&location);
    return lfs_cache_get(out, snapshot->dataset->source->pages, LFS_CACHE_KEY('d', identity, fragment->rows),
                         load_deletions,
                         &(file_request){.snapshot = snapshot, .fragment = fragment, .location = location}, err);
}

int lfs_fragment_live(lfs_bitmap *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment, lfs_error *err)
{
    LFS_AUTOUNREF const lfs_bitmap *deleted = NULL;
    LFS_TRY(lfs_fragment_deletions(&deleted, snapshot, fragment, err));
    *out = lfs_bitmap_complement(deleted, fragment->rows);
    return 0;
}

int lfs_fragment_live_rows(uint64_t *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment, lfs_error *err)
{
    const Pb__DeletionFile *file = fragment->message->deletions;
    uint64_t count = file ? file->count : 0;
    if (file && (!count || count > fragment->rows || !snapshot->manifest.message->writer)) {
        LFS_AUTOUNREF const lfs_bitmap *deleted = NULL;
        LFS_TRY(lfs_fragment_deletions(&deleted, snapshot, fragment, err));
        count = lfs_bitmap_count(deleted);
    }
    *out = fragment->rows - count;
    return 0;
}

static int load_file(void **out, size_t *cost, void *context, lfs_error *err)
{
    const file_request *request = context;
    lfs_file *file;
    if (lfs_file_open(&file, request->location.store, request->location.key, request->size,
                      request->snapshot->dataset->source->pages, err) < 0)
        return lfs_snapshot_blame(request->snapshot, err);
    *cost = lfs_file_memory(file);
    *out = file;
    return 0;
}

int lfs_fragment_open_file(lfs_file **out, const lfs_snapshot *snapshot, const Pb__FragmentFile *file, lfs_error *err)
{
    LFS_AUTO(lfs_location) location = {0};
    LFS_TRY(lfs_locate_data_file(&location, snapshot, file, err));
    return lfs_cache_get(
        out, snapshot->dataset->source->pages, LFS_CACHE_KEY('f', hash_location(&location), file->size), load_file,
        &(file_request){.snapshot = snapshot, .fragment = NULL, .location = location, .size = file->size}, err);
}

int lfs_fragment_open_part(lfs_file **out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                           const Pb__FragmentFile *file, lfs_error *err)
{
    LFS_AUTOUNREF lfs_file *opened = NULL;
    uint64_t rows;
    LFS_TRY(lfs_fragment_open_file(&opened, snapshot, file, err));
    if (lfs_file_row_count(&rows, opened, err) < 0)
        return lfs_snapshot_blame(snapshot, err);
    if (rows != fragment->rows)
        return lfs_fail(err, EIO, "data file %.*s has %" PRIu64 " rows, and the manifest of %s says %" PRIu64,
                        LFS_SPAN_ARGS(lfs_pb_span(file->path)), rows, snapshot->dataset->uri, fragment->rows);
    *out = LFS_MOVE(opened);
    return 0;
}

int lfs_fragment_file_mtime(int64_t *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                            const Pb__FragmentFile *file, lfs_error *err)
{
    size_t at = 0;
    while (at < fragment->message->n_files && fragment->message->files[at] != file)
        at++;
    assert(at < fragment->message->n_files);
    *out = fragment->mtimes[at];
    if (*out)
        return 0;
    LFS_AUTO(lfs_location) location = {0};
    lfs_object_info info;
    if (lfs_locate_data_file(&location, snapshot, file, err) < 0 ||
        lfs_store_stat_immutable(&info, location.store, location.key, err) < 0)
        return lfs_snapshot_blame(snapshot, err);
    fragment->mtimes[at] = info.mtime;
    *out = info.mtime;
    return 0;
}

/* A leaf may be listed under an ancestor: the item of a fixed list always is, and so is a packed struct's child. */
static const Pb__FragmentFile *find_column(size_t *position, const lfs_fragment *fragment, const lfs_field *leaf)
{
    for (const lfs_field *field = leaf; field; field = field->parent) {
        bool stands_for_leaf = field == leaf || field->type == LFS_TYPE_FIXED_LIST ||
                               lfs_field_metadata(field, "packed").ptr ||
                               lfs_field_metadata(field, "lance-encoding:packed").ptr;
        for (size_t i = 0; stands_for_leaf && field->id >= 0 && i < fragment->message->n_files; i++) {
            const Pb__FragmentFile *file = fragment->message->files[i];
            for (*position = 0; *position < file->n_field_ids; ++*position)
                if (file->field_ids[*position] == field->id)
                    return file;
        }
    }
    return NULL;
}

const Pb__FragmentFile *lfs_fragment_file_of(const lfs_fragment *fragment, const lfs_field *leaf)
{
    return find_column(&(size_t){0}, fragment, leaf);
}

uint64_t lfs_fragment_column_identity(const lfs_fragment *fragment, const lfs_field *leaf)
{
    size_t position;
    const Pb__FragmentFile *file = find_column(&position, fragment, leaf);
    if (!file)
        return 0;
    uint64_t facts[] = {file->size, position, (uint64_t)leaf->id,
                        lfs_hash(lfs_span_str(leaf->logical_type), leaf->type)};
    return lfs_hash(lfs_pb_span(file->path), lfs_hash(lfs_span_of(facts, sizeof facts), 0)) | 1;
}

int lfs_fragment_column_size(uint64_t *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                             const lfs_field *leaf, lfs_error *err)
{
    size_t position;
    const Pb__FragmentFile *file = find_column(&position, fragment, leaf);
    *out = 0;
    if (!file || position >= file->n_column_indices || file->column_indices[position] < 0)
        return 0;
    LFS_AUTOUNREF lfs_file *opened = NULL;
    LFS_TRY(lfs_fragment_open_file(&opened, snapshot, file, err));
    if (lfs_file_column_size(out, opened, (uint32_t)file->column_indices[position], err) < 0)
        return lfs_snapshot_blame(snapshot, err);
    return 0;
}

int lfs_fragment_read(lfs_array *out, const lfs_snapshot *snapshot, const lfs_fragment *fragment,
                      lfs_read_request request, lfs_arena *arena, lfs_error *err)
{
    size_t count = fragment->message->n_files;
    LFS_AUTOFREE lfs_file_part *parts = lfs_alloc(count, sizeof *parts);
    request.parts = parts;
    request.part_count = count;
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        const Pb__FragmentFile *file = fragment->message->files[i];
        parts[i] = (lfs_file_part){.file = NULL,
                                   .field_ids = file->field_ids,
                                   .field_count = file->n_field_ids,
                                   .column_indices = file->column_indices,
                                   .column_count = file->n_column_indices};
        if (lfs_read_needs_part(&request, &parts[i]))
            result = lfs_fragment_open_part(&parts[i].file, snapshot, fragment, file, err);
    }
    if (result == 0 && lfs_read_field(out, &request, arena, err) < 0)
        result = lfs_snapshot_blame(snapshot, err);
    for (size_t i = 0; i < count; i++)
        lfs_unref(parts[i].file);
    return result;
}
