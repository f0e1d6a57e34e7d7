/* The bytes and attributes of staged files. A file of the head is copied only when its bytes are first written. */
#include <sys/stat.h>

#include "engine/base/cancel.h"
#include "engine/base/clock.h"
#include "engine/blob/content.h"
#include "engine/stage/change.h"
#include "engine/stage/state.h"

enum {
    LARGEST_IN_PACK = 256 << 10,
    COPY_CHUNK = 1 << 20
};

/* Who reads an inode: anyone, or the writer, whose change is then set. */
typedef struct {
    lfs_stage *stage;
    lfs_inode *inode;
    lfs_change *change;
} reading;

/* What tells where an inode's stored bytes are now. */
typedef struct {
    lfs_head_ref head;
    lfs_staged_cell *origin;
    const lfs_layout *layout; /* of the origin */
    uint64_t row;
    lfs_head_path place; /* of an inode that has no origin */
    uint64_t identity;
} byte_source;

static void byte_source_clear(byte_source *source)
{
    lfs_head_ref_clear(&source->head);
    lfs_unref(source->origin);
    lfs_head_path_clear(&source->place);
}

static int find_source(byte_source *out, const reading *reader, lfs_error *err)
{
    lfs_stage *stage = reader->stage;
    const lfs_inode *inode = reader->inode;
    if (reader->change) {
        LFS_TRY(lfs_change_follow(reader->change, err));
        out->head = lfs_head_current(stage);
    } else {
        LFS_TRY(lfs_head_for_reading(&out->head, stage, err));
    }
    LFS_LOCK_SCOPE(&stage->lock);
    bool is_located = !lfs_head_has_moved(&out->head, stage);
    out->origin = lfs_ref(inode->origin);
    out->identity = inode->identity;
    out->row = LFS_NO_ROW;
    if (is_located && inode->origin && inode->origin->row) {
        out->layout = lfs_staged_column_layout(inode->origin->column, out->head.tree);
        out->row = inode->origin->row->ref.row;
    }
    if (is_located && !inode->origin && inode->dentry)
        out->place = lfs_dentry_head_path(out->head.tree, inode->dentry, NULL);
    return 0;
}

/* A file of the head lacks its blob only if opening that fails, so this is mostly for the reason. */
static int open_unchanged(lfs_blob **out, const byte_source *source, lfs_error *err)
{
    const lfs_layout *layout = source->place.layout;
    lfs_entry entry = {0};
    if (layout)
        LFS_TRY(lfs_layout_lookup(&entry, layout, source->place.path, err));
    if (entry.kind == LFS_ENTRY_FILE) {
        lfs_blob_address address = lfs_column_address(layout->column, entry.row, 0);
        if (lfs_blob_identity(&address) == source->identity)
            return lfs_blob_open(out, &address, err);
    }
    return lfs_fail(err, ESTALE, "the version that the file was opened in has been cleaned up");
}

static int find_blob(lfs_blob **out, const reading *reader, lfs_error *err)
{
    lfs_inode *inode = reader->inode;
    LFS_AUTO(byte_source) source = {0};
    LFS_TRY(find_source(&source, reader, err));
    if (!source.origin)
        return open_unchanged(out, &source, err);
    const lfs_column *column = source.layout ? source.layout->column : NULL;
    LFS_TRY(lfs_baseline_open(out, &source.origin->was, source.head.tree->snapshot, column, source.row, err));
    LFS_LOCK_SCOPE(&reader->stage->lock);
    if (inode->origin == source.origin && inode->bytes.stored_length) {
        lfs_unref(inode->bytes.blob);
        inode->bytes.blob = lfs_ref(*out);
    }
    return 0;
}

static int read_blob(const lfs_blob *blob, uint64_t stored_length, lfs_range range, lfs_error *err)
{
    return lfs_content_read(&(lfs_content){.blob = blob, .blob_length = LFS_MIN(stored_length, blob->size)}, range,
                            err);
}

static int read_stored(const reading *reader, const lfs_inode_bytes *bytes, lfs_range range, lfs_error *err)
{
    if (range.offset >= bytes->stored_length) {
        memset(range.out, 0, range.length);
        return 0;
    }
    if (bytes->blob) {
        int result = read_blob(bytes->blob, bytes->stored_length, range, err);
        if (result != -ESTALE)
            return result;
        lfs_dataset_expire(reader->stage->dataset);
    }
    LFS_AUTOUNREF lfs_blob *blob = NULL;
    LFS_TRY(find_blob(&blob, reader, err));
    return read_blob(blob, bytes->stored_length, range, err);
}

static int read_inode(const reading *reader, lfs_range *range, lfs_error *err)
{
    const lfs_inode *inode = reader->inode;
    for (;;) {
        pthread_mutex_lock(&reader->stage->lock);
        lfs_inode_bytes bytes = inode->bytes;
        LFS_AUTOUNREF lfs_payload *payload = lfs_ref(bytes.payload);
        LFS_AUTOUNREF lfs_blob *blob = lfs_ref(bytes.blob);
        uint64_t size = inode->stat.size;
        pthread_mutex_unlock(&reader->stage->lock);
        range->length = range->offset < size ? LFS_MIN(range->length, size - range->offset) : 0;
        if (!range->length)
            return 0;
        int result =
            payload ? lfs_payload_read(payload, range->out, range->length, bytes.payload_offset + range->offset, err)
                    : read_stored(reader, &bytes, *range, err);

        /* A write, a truncation or a commit may have passed under the read. */
        LFS_LOCK_SCOPE(&reader->stage->lock);
        bool was_overwritten = !payload && inode->bytes.payload;
        bool was_cut = payload ? inode->stat.size < size : inode->bytes.stored_length != bytes.stored_length;
        if (!was_overwritten && (result == 0 || !was_cut))
            return result;
    }
}

int lfs_stage_read(lfs_stage *stage, lfs_inode *inode, lfs_range *range, lfs_error *err)
{
    return read_inode(&(reading){.stage = stage, .inode = inode}, range, err);
}

/* Gives the inode a payload of its own, with its first `length` bytes. Holes stay holes. */
static int copy_up(lfs_change *change, lfs_inode *inode, uint64_t length, lfs_error *err)
{
    lfs_stage *stage = change->stage;
    LFS_AUTOUNREF lfs_payload *payload = NULL;
    uint64_t filled = inode->bytes.payload ? length : LFS_MIN(length, inode->bytes.stored_length);
    LFS_AUTOFREE uint8_t *chunk = lfs_realloc(NULL, LFS_MIN(filled, COPY_CHUNK), 1);
    LFS_TRY(lfs_payload_create(&payload, &stage->work.payloads, false, err));
    for (uint64_t at = 0; at < filled; at += COPY_CHUNK) {
        lfs_range range = {.offset = at, .length = LFS_MIN(filled - at, COPY_CHUNK), .out = chunk};
        if (lfs_cancelled())
            return lfs_fail(err, EINTR, "interrupted");
        LFS_TRY(read_inode(&(reading){.stage = stage, .inode = inode, .change = change}, &range, err));
        LFS_TRY(lfs_payload_fill(payload, lfs_span_of(chunk, range.length), at, err));
    }
    if (length)
        LFS_TRY(lfs_payload_truncate(payload, length, err));
    /* Bytes that were durable stay so. */
    if (inode->bytes.payload && inode->bytes.is_synced && filled)
        LFS_TRY(lfs_payload_sync(payload, err));
    LFS_LOCK_SCOPE(&stage->lock);
    lfs_inode_drop_bytes(inode);
    inode->bytes.payload = LFS_MOVE(payload);
    inode->stat.size = length;
    return 0;
}

int lfs_change_keep_bytes(lfs_change *change, lfs_inode *inode, lfs_error *err)
{
    const lfs_inode_bytes *bytes = &inode->bytes;
    if (bytes->payload || !bytes->stored_length || !bytes->blob || !bytes->blob->is_generated)
        return 0;
    return copy_up(change, inode, inode->stat.size, err);
}

/* Stages the inode as it is now. */
static int record(lfs_change *change, lfs_inode *inode, lfs_error *err)
{
    LFS_TRY(lfs_change_keep_bytes(change, inode, err));
    pthread_mutex_lock(&change->stage->lock);
    if (inode->dentry)
        lfs_change_stage(change, inode->dentry);
    pthread_mutex_unlock(&change->stage->lock);
    return lfs_change_record(change, err);
}

static bool has_own_payload(const lfs_inode *inode)
{
    lfs_payload *payload = inode->bytes.payload;
    return payload && !payload->is_pack && !lfs_payload_is_linked(payload);
}

/* Begins a change to an inode's bytes or attributes. The head is needed only while the inode is still the head's. */
static int begin_on(lfs_change *change, lfs_stage *stage, lfs_inode *inode, lfs_error *err)
{
    LFS_TRY(lfs_change_begin_blind(change, stage, err));
    pthread_mutex_lock(&stage->lock);
    bool is_ours = inode->dentry ? inode->dentry->is_staged : !inode->is_outdated;
    pthread_mutex_unlock(&stage->lock);
    if (is_ours)
        return 0;
    LFS_TRY(lfs_change_follow(change, err));
    return lfs_change_watch(change, inode, err);
}

static bool fits_in_its_pack(const lfs_inode *inode, uint64_t end)
{
    const lfs_inode_bytes *bytes = &inode->bytes;
    if (!bytes->may_extend)
        return false;
    bool is_last_in_pack = bytes->payload_offset + inode->stat.size == bytes->payload->end;
    bool has_room = end <= inode->stat.size || (end <= LARGEST_IN_PACK && is_last_in_pack);
    return has_room && !lfs_payload_is_linked(bytes->payload);
}

/* Finds the write a place. Returns 1 if the journal must hear of that first. */
static int make_room(lfs_change *change, lfs_inode *inode, uint64_t offset, uint64_t end, lfs_error *err)
{
    lfs_stage *stage = change->stage;
    if (fits_in_its_pack(inode, end) || has_own_payload(inode))
        return 0;
    if (inode->stat.size || offset || end > LARGEST_IN_PACK) {
        LFS_TRY(copy_up(change, inode, inode->stat.size, err));
        return 1;
    }
    lfs_payload *pack;
    LFS_TRY(lfs_payloads_pack(&pack, &stage->work.payloads, err));
    LFS_LOCK_SCOPE(&stage->lock);
    lfs_inode_drop_bytes(inode);
    inode->bytes.payload = lfs_ref(pack);
    inode->bytes.payload_offset = pack->end;
    inode->bytes.may_extend = true;
    return 0;
}

/* Needs `lock`. Returns whether the journal calls it finished so far. */
static bool start_writing(lfs_inode *inode)
{
    bool was_finished = inode->write_state == LFS_FINISHED;
    if (was_finished)
        inode->write_state = LFS_BEING_WRITTEN;
    return was_finished;
}

int lfs_stage_write(lfs_stage *stage, lfs_inode *inode, lfs_span bytes, uint64_t offset, lfs_error *err)
{
    LFS_AUTO(lfs_change) change = {0};
    if (offset > LFS_MAX_VALUE_BYTES - bytes.len)
        return lfs_fail(err, EFBIG, "a file can have at most 2^50 bytes");
    LFS_TRY(begin_on(&change, stage, inode, err));
    LFS_TRY(lfs_change_reserve(&change, 2, 0, LFS_TAKES_SPACE, err));
    bool needs_record = LFS_TRY_NEXT(make_room(&change, inode, offset, offset + bytes.len, err));
    pthread_mutex_lock(&stage->lock);
    needs_record |= start_writing(inode);
    inode->own_attributes |= LFS_OWN_MTIME;
    inode->bytes.is_synced = false;
    pthread_mutex_unlock(&stage->lock);
    LFS_TRY(needs_record ? record(&change, inode, err) : lfs_change_record(&change, err));

    lfs_payload *payload = inode->bytes.payload;
    if (lfs_payload_write(payload, bytes, inode->bytes.payload_offset + offset, err) < 0) {
        if (!payload->is_pack)
            lfs_payload_truncate(payload, inode->stat.size, &(lfs_error){0});
        return lfs_error_result(err);
    }
    LFS_LOCK_SCOPE(&stage->lock);
    inode->stat.size = LFS_MAX(inode->stat.size, offset + bytes.len);
    inode->stat.mtime = lfs_clock_wall();
    return 0;
}

static int resize(lfs_change *change, lfs_inode *inode, uint64_t size, lfs_error *err)
{
    if (size > LFS_MAX_VALUE_BYTES)
        return lfs_fail(err, EFBIG, "a file can have at most 2^50 bytes");
    if (size && inode->bytes.payload && size != inode->stat.size) {
        if (!has_own_payload(inode))
            LFS_TRY(copy_up(change, inode, LFS_MIN(size, inode->stat.size), err));
        LFS_TRY(lfs_payload_truncate(inode->bytes.payload, size, err));
    }
    LFS_LOCK_SCOPE(&change->stage->lock);
    if (!size)
        lfs_inode_drop_bytes(inode);
    if (!size && inode->write_state == LFS_HALF_WRITTEN)
        inode->write_state = LFS_FINISHED;
    inode->bytes.is_synced &= !inode->bytes.payload;
    inode->bytes.stored_length = LFS_MIN(inode->bytes.stored_length, size);
    inode->stat.size = size;
    inode->stat.mtime = lfs_clock_wall();
    inode->own_attributes |= LFS_OWN_MTIME;
    return 0;
}

static bool is_top_by_stem(const lfs_dentry *dentry)
{
    const char *top = lfs_dentry_top(dentry)->name;
    bool is_by_stem = strcmp(top, LFS_COLUMNS_NAME) == 0 || strcmp(top, LFS_SAMPLES_NAME) == 0;
    return is_by_stem && lfs_dentry_layout_top(dentry) == dentry;
}

/* Needs `lock`. staging/ and its columns are no rows, so there is nothing to keep of them. */
static bool is_root_or_column(const lfs_inode *inode)
{
    const lfs_dentry *dentry = inode->dentry;
    return dentry && (!dentry->parent || dentry->column || is_top_by_stem(dentry));
}

int lfs_stage_change(lfs_stage *stage, lfs_inode *inode, const lfs_stat_change *wanted, lfs_error *err)
{
    LFS_AUTO(lfs_change) change = {0};
    LFS_TRY(begin_on(&change, stage, inode, err));
    bool resizes = wanted->has_size && !(wanted->only_grows && wanted->to.size <= inode->stat.size);
    LFS_TRY(lfs_change_reserve(&change, 1, 0, resizes && !wanted->to.size ? LFS_FREES_SPACE : LFS_TAKES_SPACE, err));
    if (resizes && !S_ISREG(inode->stat.mode))
        return lfs_fail(err, S_ISDIR(inode->stat.mode) ? EISDIR : EINVAL, "only a file has a size to change");
    if (resizes)
        LFS_TRY(resize(&change, inode, wanted->to.size, err));
    {
        LFS_LOCK_SCOPE(&stage->lock);
        if (wanted->has_mode && !S_ISLNK(inode->stat.mode))
            inode->stat.mode = (inode->stat.mode & S_IFMT) | (wanted->to.mode & 01777);
        if (wanted->has_mtime)
            inode->stat.mtime = wanted->to.mtime;
        inode->own_attributes |= (wanted->has_mode ? LFS_OWN_MODE : 0) | (wanted->has_mtime ? LFS_OWN_MTIME : 0);
        if (is_root_or_column(inode))
            return 0;
    }
    return record(&change, inode, err);
}

int lfs_stage_open(lfs_stage *stage, lfs_inode *inode, bool for_writing, bool truncate, lfs_error *err)
{
    if (!for_writing && !truncate) {
        LFS_TRY(lfs_stage_stat(&(lfs_inode_stat){0}, stage, inode, err));
        LFS_LOCK_SCOPE(&stage->lock);
        return inode->is_outdated ? lfs_fail(err, ESTALE, LFS_OUTDATED) : 0;
    }
    LFS_AUTO(lfs_change) change = {0};
    LFS_TRY(lfs_change_begin(&change, stage, err));
    LFS_TRY(lfs_change_watch(&change, inode, err));
    if (truncate) {
        LFS_TRY(lfs_change_reserve(&change, 2, 0, LFS_FREES_SPACE, err));
        LFS_TRY(resize(&change, inode, 0, err));
        pthread_mutex_lock(&stage->lock);
        if (for_writing)
            start_writing(inode);
        pthread_mutex_unlock(&stage->lock);
        LFS_TRY(record(&change, inode, err));
    }
    LFS_LOCK_SCOPE(&stage->lock);
    inode->writers += for_writing;
    stage->writers += for_writing;
    return 0;
}

static bool is_unfinished(lfs_stage *stage, const lfs_inode *inode)
{
    LFS_LOCK_SCOPE(&stage->lock);
    return inode->write_state != LFS_FINISHED;
}

/* Whoever opens a file that a crash left unfinished for writing, and closes it, vouches for it. */
int lfs_stage_flush(lfs_stage *stage, lfs_inode *inode, lfs_error *err)
{
    LFS_AUTO(lfs_change) change = {0};
    if (!is_unfinished(stage, inode))
        return 0;
    LFS_TRY(lfs_change_begin_blind(&change, stage, err));
    if (!is_unfinished(stage, inode))
        return 0;
    pthread_mutex_lock(&stage->lock);
    inode->write_state = LFS_FINISHED;
    inode->bytes.may_extend = false;
    pthread_mutex_unlock(&stage->lock);
    return record(&change, inode, err);
}

int lfs_stage_close(lfs_stage *stage, lfs_inode *inode, lfs_error *err)
{
    int result = lfs_stage_flush(stage, inode, err);
    LFS_LOCK_SCOPE(&stage->lock);
    assert(inode->writers && stage->writers);
    inode->writers--;
    stage->writers--;
    stage->changed_at = lfs_clock_steady();
    return result;
}

int lfs_stage_sync(lfs_stage *stage, lfs_inode *inode, lfs_error *err)
{
    LFS_AUTO(lfs_change) change = {0};
    if (!stage->is_acquired)
        return 0;
    LFS_TRY(lfs_change_begin_blind(&change, stage, err));
    pthread_mutex_lock(&stage->lock);
    bool is_durable = inode->bytes.is_synced && inode->write_state != LFS_BEING_WRITTEN;
    bool needs_record = inode->dentry && inode->dentry->is_staged && !is_durable;
    pthread_mutex_unlock(&stage->lock);
    if (needs_record) {
        if (inode->bytes.payload)
            LFS_TRY(lfs_payload_sync(inode->bytes.payload, err));
        pthread_mutex_lock(&stage->lock);
        inode->bytes.is_synced = true;
        inode->bytes.may_extend = false;
        if (inode->write_state == LFS_BEING_WRITTEN)
            inode->write_state = LFS_FINISHED;
        pthread_mutex_unlock(&stage->lock);
        LFS_TRY(record(&change, inode, err));
    }
    if (stage->journal_is_behind)
        LFS_TRY(lfs_state_rewrite(stage, err));
    return lfs_journal_sync(&stage->journal, err);
}
