/* A compressed value is decompressed as far as it has been read, and no further. A small one is kept in memory; a
 * large one goes to a nameless file, so that memory does not grow with it and seeking back costs nothing. */
#include <zstd.h>

#include "engine/base/cancel.h"
#include "engine/base/descriptors.h"
#include "engine/base/fileio.h"
#include "engine/base/lock.h"
#include "engine/blob/decode.h"
#include "engine/codec/decompress.h"

enum {
    MEMORY_LIMIT = 4 << 20,
    CHUNK = 1 << 20,
    SPILLED_COST = 1 << 20 /* low, since evicting one that is in use means starting it again */
};

#define MAX_COMPRESSED_VALUE ((uint64_t)64 << 30)

typedef struct {
    pthread_mutex_t lock; /* held across I/O: readers of one value must wait for the same bytes anyway */
    ZSTD_DCtx *stream;    /* NULL when finished */
    lfs_buf input;
    size_t input_used;
    uint64_t consumed, produced;
    uint8_t *memory;
    lfs_fd spill;
} inflation;

static void stop_stream(inflation *value)
{
    ZSTD_freeDCtx(LFS_MOVE(value->stream));
    lfs_buf_clear(&value->input);
    value->input_used = 0;
}

static void inflation_clear(void *object)
{
    inflation *value = object;
    stop_stream(value);
    lfs_free(value->memory);
    lfs_fd_clear(&value->spill);
}

/* Each holds a descriptor, so where those are scarce the cache must have room for fewer. */
static size_t spilled_cost(const lfs_source *source)
{
    return LFS_MAX(SPILLED_COST, lfs_cache_budget(source->values) / lfs_descriptor_share(16));
}

static int start(void **out, size_t *cost, void *context, lfs_error *err)
{
    const lfs_blob *blob = context;
    if (blob->size > MAX_COMPRESSED_VALUE)
        return lfs_fail(err, EIO, "a compressed value claims %" PRIu64 " bytes, over the limit of 64 GiB", blob->size);
    LFS_AUTOUNREF inflation *value = lfs_shared_new(sizeof *value, inflation_clear);
    pthread_mutex_init(&value->lock, NULL);
    value->spill = -1;
    if (blob->size <= MEMORY_LIMIT)
        value->memory = lfs_realloc(NULL, blob->size, 1);
    else
        LFS_TRY(lfs_open_scratch(&value->spill, blob->dataset->source->options.store.cache_dir, err));
    *cost = value->memory ? 256 + blob->size : spilled_cost(blob->dataset->source);
    *out = LFS_MOVE(value);
    return 0;
}

static int refill(inflation *value, const lfs_blob *blob, lfs_error *err)
{
    size_t length = LFS_MIN(blob->stored_size - value->consumed, value->memory ? MEMORY_LIMIT : CHUNK / 4);
    value->input.len = 0;
    value->input_used = 0;
    lfs_range range = {.offset = value->consumed, .length = length, .out = lfs_buf_extend(&value->input, length)};
    value->consumed += length;
    return lfs_blob_read_stored(blob, range, err);
}

/* Fills `output`. Where that ends the value, the frame must end too, which also verifies its checksum. */
static int inflate_into(ZSTD_outBuffer output, inflation *value, const lfs_blob *blob, lfs_error *err)
{
    bool is_last = value->produced + output.size == blob->size;
    for (size_t wanted = 1; output.pos < output.size || (is_last && wanted);) {
        if (value->input_used == value->input.len)
            LFS_TRY(refill(value, blob, err));
        ZSTD_inBuffer input = {.src = value->input.ptr, .size = value->input.len, .pos = value->input_used};
        size_t before = output.pos;
        wanted = ZSTD_decompressStream(value->stream, &output, &input);
        if (ZSTD_isError(wanted))
            return lfs_fail_zstd(wanted, err);
        if (output.pos == before && input.pos == value->input_used)
            return lfs_fail(err, EIO, "a compressed value does not have the %" PRIu64 " bytes that it claims",
                            blob->size);
        value->input_used = input.pos;
    }
    return 0;
}

static int advance(inflation *value, const lfs_blob *blob, uint64_t end, lfs_error *err)
{
    LFS_AUTOFREE uint8_t *chunk = value->memory ? NULL : lfs_realloc(NULL, CHUNK, 1);
    if (!value->stream)
        value->stream = ZSTD_createDCtx();
    if (!value->stream)
        lfs_out_of_memory();
    while (value->produced < end) {
        size_t length = value->memory ? blob->size : LFS_MIN(blob->size - value->produced, CHUNK);
        if (lfs_cancelled())
            return lfs_fail(err, EINTR, "interrupted");
        LFS_TRY(inflate_into((ZSTD_outBuffer){.dst = value->memory ?: chunk, .size = length}, value, blob, err));
        if (chunk)
            LFS_TRY(lfs_fd_write(value->spill, lfs_span_of(chunk, length), value->produced, err));
        value->produced += length;
    }
    if (value->produced == blob->size)
        stop_stream(value);
    return 0;
}

static int read_inflated(const lfs_blob *blob, lfs_range range, lfs_error *err)
{
    LFS_AUTOUNREF inflation *value = NULL;
    LFS_TRY(lfs_cache_get(&value, blob->dataset->source->values,
                          LFS_CACHE_KEY('z', blob->identity, (uintptr_t)blob->dataset), start, (void *)blob, err));
    LFS_LOCK_SCOPE(&value->lock);
    uint64_t end = range.offset + range.length;
    if (value->produced < end && advance(value, blob, end, err) < 0) {
        stop_stream(value);
        value->consumed = 0;
        value->produced = 0;
        return lfs_error_result(err);
    }
    if (!value->memory)
        return lfs_fd_read(value->spill, range.out, range.length, range.offset, err);
    memcpy(range.out, value->memory + range.offset, range.length);
    return 0;
}

/* Nobody will come back for the rest, so keeping it would only cost a copy and fresh memory. */
static int read_whole(const lfs_blob *blob, void *out, lfs_error *err)
{
    LFS_AUTOFREE uint8_t *frame = lfs_realloc(NULL, blob->stored_size, 1);
    LFS_TRY(lfs_blob_read_stored(blob, (lfs_range){.length = blob->stored_size, .out = frame}, err));
    return lfs_decompress(out, blob->size, LFS_SCHEME_ZSTD, lfs_span_of(frame, blob->stored_size), err);
}

int lfs_blob_read_zstd(const lfs_blob *blob, lfs_range range, lfs_error *err)
{
    bool is_whole = range.length == blob->size && blob->stored_size <= MEMORY_LIMIT;
    if ((is_whole ? read_whole(blob, range.out, err) : read_inflated(blob, range, err)) < 0)
        return lfs_error_wrap(err, "value at byte %" PRIu64 " of %s/%s", blob->position, blob->object.store->uri,
                              blob->object.key);
    return 0;
}
