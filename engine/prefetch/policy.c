#include "engine/prefetch/policy.h"

#include <string.h>

enum {
    MOST_LISTED = 1 << 18,
    REMEMBERED_FILES = 64,
    MOST_ENDS_REACHED = 8,

    FILES_TO_START = 3, /* two neighbours may be chance */
    MOST_DISTRUST = 61,
    SKIP = 4, /* rows that are deleted or null, or that other threads of the reader take */
    WINDOW_PER_BYTE_READ = 8,
    SMALLEST_WINDOW = 1 << 20,
    MOST_WINDOW_ROWS = 8192,
    FILES_TO_TAKE_NEIGHBOURS = 4,
    MOST_NEIGHBOURS = 128, /* on each side: as many as a shuffle keeps together */

    FEWEST_READS_TO_FILL = 32,
    READS_TO_FILL_AGAIN = 4, /* by a reader that has earned a fill before */
    ROWS_PER_READ_TO_FILL = 64,
    ROWS_PER_LISTED_OF_WALK = 8,
    FILL_ROWS_PER_READ = 32,
    WINDOWS_OF_SHORT_FILL = 16, /* a second or two */
    FILL_STEP_BYTES = 4 << 20,
    MOST_FILL_STEP_ROWS = 8192,

    SIZES_TO_START = 4,
    SIZES_TO_START_AMONG_READS = 32, /* each of several readers asks for a size before it reads */
    SIZES_PER_SIZE = 32,
    MOST_SIZES = 1024,
    CANDIDATES_PER_SIZE = 8
};

void lfs_prefetch_policy_clear(lfs_prefetch_policy *policy)
{
    lfs_free(policy->listed.items);
    lfs_free(policy->positions);
    lfs_free(policy->is_taken);
    lfs_free(policy->fill_rows.items);
}

void lfs_row_guess_clear(lfs_row_guess *guess)
{
    lfs_free(guess->soon.items);
    lfs_free(guess->neighbours.items);
    lfs_free(guess->later.items);
}

static uint64_t position_count(const lfs_prefetch_policy *policy)
{
    return LFS_MIN(policy->limits.rows, MOST_LISTED);
}

void lfs_policy_note_listed(lfs_prefetch_policy *policy, uint64_t row)
{
    assert(row < policy->limits.rows);
    if (!policy->positions) {
        policy->positions = lfs_alloc(position_count(policy), sizeof *policy->positions);
        policy->is_taken = lfs_alloc(position_count(policy), sizeof *policy->is_taken);
    }
    if (policy->listed.count == MOST_LISTED) {
        policy->listed.count = 0;
        policy->listed_filled = 0;
        policy->has_dropped_listing = true;
        memset(policy->streams, 0, sizeof policy->streams);
    }
    policy->positions[row % MOST_LISTED] = (uint32_t)policy->listed.count;
    policy->is_taken[row % MOST_LISTED] = false;
    LFS_PUSH(&policy->listed, row);
}

/* Where a row stands in the order that it is likely to be read in. */
typedef struct {
    bool is_listed;
    uint64_t position;
} place;

static place place_of(const lfs_prefetch_policy *policy, uint64_t row)
{
    uint64_t position = policy->positions ? policy->positions[row % MOST_LISTED] : 0;
    bool is_listed = position < policy->listed.count && policy->listed.items[position] == row;
    return (place){.is_listed = is_listed, .position = is_listed ? position : row};
}

/* Adds the rows from one place to before the position `end`, and returns where it stopped. */
static uint64_t add_rows(lfs_row_numbers *out, const lfs_prefetch_policy *policy, place from, uint64_t end)
{
    end = LFS_MIN(end, from.is_listed ? policy->listed.count : policy->limits.rows);
    for (uint64_t position = from.position; position < end; position++)
        LFS_PUSH(out, from.is_listed ? policy->listed.items[position] : position);
    return LFS_MAX(end, from.position);
}

static bool reads_whole_files(const lfs_prefetch_policy *policy)
{
    return policy->read_bytes >= policy->file_bytes / 2;
}

static uint64_t fetched_per_file(const lfs_prefetch_policy *policy)
{
    uint64_t bytes = reads_whole_files(policy) ? policy->stored_bytes : policy->read_bytes;
    return LFS_MAX(bytes / LFS_MAX(policy->files, 1), 1);
}

static uint64_t window_rows(const lfs_prefetch_policy *policy, const lfs_row_stream *stream)
{
    uint64_t per_file = fetched_per_file(policy);
    uint64_t earned = LFS_MAX(WINDOW_PER_BYTE_READ * stream->files, SMALLEST_WINDOW / per_file);
    uint64_t allowed = LFS_MIN(policy->limits.window_bytes / per_file, MOST_WINDOW_ROWS);
    return LFS_MAX(LFS_MIN(earned, allowed), 1);
}

static bool is_guessing(const lfs_row_stream *stream)
{
    return stream->planned > 0;
}

static bool continues(const lfs_prefetch_policy *policy, const lfs_row_stream *stream, place at)
{
    if (!stream->files || stream->is_listed != at.is_listed)
        return false;
    if (!is_guessing(stream))
        return at.position > stream->last && at.position <= stream->last + SKIP;
    /* Readers that share the work overtake each other. */
    return at.position + window_rows(policy, stream) > stream->last && at.position < stream->planned + SKIP;
}

/* A burst of single reads should not push out a reader that is under way. */
static uint64_t worth(const lfs_row_stream *stream)
{
    return stream->used_at + (is_guessing(stream) ? REMEMBERED_FILES : 0);
}

static lfs_row_stream *stream_for(lfs_prefetch_policy *policy, place at)
{
    lfs_row_stream *spare = policy->streams;
    for (lfs_row_stream *stream = policy->streams; stream < policy->streams + LFS_COUNT(policy->streams); stream++) {
        if (continues(policy, stream, at))
            return stream;
        if (worth(stream) < worth(spare))
            spare = stream;
    }
    if (is_guessing(spare)) {
        bool was_wasteful = spare->planned > spare->last + 1 + spare->files;
        policy->distrust = was_wasteful ? LFS_MIN(2 * policy->distrust + 1, MOST_DISTRUST) : 0;
    }
    *spare = (lfs_row_stream){.is_listed = at.is_listed, .last = at.position};
    return spare;
}

static bool fits(const lfs_prefetch_policy *policy, uint64_t rows)
{
    return rows <= policy->limits.cache_bytes / fetched_per_file(policy);
}

/* Whether the stream will come to the row before the cache lets go of it. */
static bool is_due(const lfs_prefetch_policy *policy, const lfs_row_stream *stream, uint64_t row)
{
    place at = place_of(policy, row);
    uint64_t reach = policy->limits.cache_bytes / fetched_per_file(policy) / 4 * 3;
    return at.is_listed && at.position + reach > stream->last && at.position < stream->last + reach;
}

/* Turns each guessed row that has neighbours which are due into one guess of them all. A row that was taken along
 * earlier stays as it is: it is on the disk by now, where the next ones may push it out. */
static void take_neighbours(lfs_row_guess *guess, lfs_prefetch_policy *policy, const lfs_row_stream *stream)
{
    LFS_AUTOFREE lfs_row_numbers guessed = LFS_MOVE(guess->soon), fresh = {0};
    LFS_EACH (row, &guessed)
        LFS_PUSH(policy->is_taken[*row % MOST_LISTED] ? &guess->soon : &fresh, *row);
    LFS_EACH (row, &fresh) {
        if (policy->is_taken[*row % MOST_LISTED])
            continue;
        uint64_t first = *row;
        uint64_t last = *row;
        while (first && *row - first < MOST_NEIGHBOURS && is_due(policy, stream, first - 1))
            first--;
        while (last + 1 < policy->limits.rows && last - *row < MOST_NEIGHBOURS && is_due(policy, stream, last + 1))
            last++;
        if (first == last) {
            LFS_PUSH(&guess->soon, *row);
            continue;
        }
        for (uint64_t neighbour = first; neighbour <= last; neighbour++) {
            if (!policy->is_taken[neighbour % MOST_LISTED])
                LFS_PUSH(&guess->neighbours, neighbour);
            policy->is_taken[neighbour % MOST_LISTED] = true;
        }
    }
}

/* Guessing single rows would then take more requests than the rest of the fill, and cut up its ranges. */
static bool is_fill_nearly_done(const lfs_prefetch_policy *policy)
{
    uint64_t left = policy->limits.rows - policy->fill_next + policy->fill_waiting;
    return policy->fill == LFS_FILL_OF_TABLE && left &&
           left <= WINDOWS_OF_SHORT_FILL * policy->limits.window_bytes / fetched_per_file(policy);
}

/* Returns whether the read had been guessed, and lies among others that were. */
static bool follow(lfs_row_guess *out, lfs_prefetch_policy *policy, place at, uint64_t row)
{
    lfs_row_stream *stream = stream_for(policy, at);
    uint64_t rows_moved = row > stream->last_row ? row - stream->last_row : stream->last_row - row;
    uint64_t positions_moved = at.position > stream->last ? at.position - stream->last : stream->last - at.position;
    bool was_guessed = at.position < stream->planned && rows_moved <= 2 * positions_moved;
    if (at.position >= stream->last)
        stream->last_row = row;
    stream->used_at = ++policy->clock;
    stream->files++;
    stream->last = LFS_MAX(stream->last, at.position);
    if (!is_guessing(stream) && stream->files < FILES_TO_START + policy->distrust)
        return false;

    /* Guesses are made half a window at a time, so that neighbours can share a request. */
    uint64_t window = window_rows(policy, stream);
    place from = {.is_listed = at.is_listed, .position = LFS_MAX(stream->planned, stream->last + 1)};
    if (from.position <= stream->last + 1 + window / 2 && !is_fill_nearly_done(policy)) {
        stream->planned = add_rows(&out->soon, policy, from, stream->last + 1 + window);
        out->head_bytes = reads_whole_files(policy) ? policy->limits.window_bytes : fetched_per_file(policy);
        out->head_bytes = LFS_MIN(out->head_bytes, policy->limits.window_bytes);
        bool jumps = at.is_listed && rows_moved > 2 * positions_moved && stream->files >= FILES_TO_TAKE_NEIGHBOURS;
        if (jumps && reads_whole_files(policy) && !fits(policy, policy->listed.count))
            take_neighbours(out, policy, stream);
    }
    return was_guessed;
}

/* A row counts where it was listed last. */
static void collect_listed(lfs_prefetch_policy *policy)
{
    policy->fill_rows.count = 0;
    for (size_t position = policy->listed_filled; position < policy->listed.count; position++)
        if (place_of(policy, policy->listed.items[position]).position == position)
            LFS_PUSH(&policy->fill_rows, policy->listed.items[position]);
    LFS_SORT(&policy->fill_rows, lfs_compare_u64);
    policy->listed_filled = policy->listed.count;
}

/* A walk lists each directory only when it gets there. If their rows lie among each other, as classes do, a fill of one
 * directory takes a request for each file, so once the walk has covered enough it is taken to be of all. */
static bool is_walking_whole_table(const lfs_prefetch_policy *policy)
{
    const lfs_row_numbers *rows = &policy->fill_rows;
    bool are_sparse = rows->count && rows->items[rows->count - 1] - rows->items[0] > 2 * rows->count;
    return are_sparse && policy->listed.count >= policy->limits.rows / ROWS_PER_LISTED_OF_WALK &&
           fits(policy, policy->limits.rows);
}

static void consider_fill(lfs_prefetch_policy *policy, place at)
{
    if (policy->fill == LFS_FILL_OF_TABLE || (at.is_listed && at.position < policy->listed_filled))
        return;
    policy->single_reads++;
    policy->single_reads_unlisted += !at.is_listed;
    bool is_of_listed = !policy->has_dropped_listing && policy->single_reads_unlisted <= policy->single_reads / 8;
    uint64_t rows = is_of_listed ? LFS_MIN(policy->listed.count, policy->limits.rows) : policy->limits.rows;
    uint64_t needed = LFS_MAX(rows / ROWS_PER_READ_TO_FILL, FEWEST_READS_TO_FILL);
    if (is_of_listed && policy->listed_filled)
        needed = LFS_MAX((policy->listed.count - policy->listed_filled) / ROWS_PER_READ_TO_FILL, READS_TO_FILL_AGAIN);
    if (policy->single_reads < needed || !fits(policy, rows) || !reads_whole_files(policy))
        return;
    bool has_filled_before = policy->listed_filled > 0;
    if (is_of_listed)
        collect_listed(policy);
    if (is_of_listed && has_filled_before && is_walking_whole_table(policy))
        is_of_listed = false;
    policy->fill = is_of_listed ? LFS_FILL_OF_LISTED : LFS_FILL_OF_TABLE;
    policy->fill_next = 0;
    policy->single_reads = 0;
    policy->single_reads_unlisted = 0;
}

static uint64_t fill_end(const lfs_prefetch_policy *policy)
{
    return policy->fill == LFS_FILL_OF_TABLE ? policy->limits.rows : policy->fill_rows.count;
}

static void advance_fill(lfs_row_guess *out, lfs_prefetch_policy *policy)
{
    uint64_t step = LFS_MIN(FILL_STEP_BYTES / fetched_per_file(policy), MOST_FILL_STEP_ROWS);
    policy->fill_credit += LFS_MAX(FILL_ROWS_PER_READ, step / 4);
    if (policy->fill_credit < step)
        return;
    uint64_t end = LFS_MIN(policy->fill_next + policy->fill_credit, fill_end(policy));
    policy->fill_credit = 0;
    for (uint64_t next = policy->fill_next; next < end; next++)
        LFS_PUSH(&out->later, policy->fill == LFS_FILL_OF_TABLE ? next : policy->fill_rows.items[next]);
    policy->fill_waiting += end - policy->fill_next;
    policy->fill_next = end;
}

void lfs_policy_note_filling(lfs_prefetch_policy *policy, uint64_t rows)
{
    assert(rows <= policy->fill_waiting);
    policy->fill_waiting -= rows;
}

static void count_file(lfs_prefetch_policy *policy, const lfs_row_read *read)
{
    if (policy->files == REMEMBERED_FILES) {
        policy->files /= 2;
        policy->file_bytes /= 2;
        policy->stored_bytes /= 2;
        policy->read_bytes /= 2;
    }
    policy->files++;
    policy->file_bytes += read->size;
    policy->stored_bytes += read->stored_size;
}

void lfs_policy_note_read(lfs_row_guess *out, lfs_prefetch_policy *policy, const lfs_row_read *read)
{
    assert(read->row < policy->limits.rows);
    policy->unread_sizes = 0;
    policy->size_credit = 0;
    if (read->offset == 0) {
        /* This file is counted afterwards, since how much of it will be read is not known yet. */
        place at = place_of(policy, read->row);
        bool is_trusted = policy->ends_reached || read->stored_size <= SMALLEST_WINDOW;
        out->is_read_whole = read->length < read->size && is_trusted && reads_whole_files(policy);
        policy->ends_reached -= policy->ends_reached > 0;
        bool was_guessed = follow(out, policy, at, read->row);
        if (policy->fill_next < fill_end(policy))
            advance_fill(out, policy);
        else if (!was_guessed)
            consider_fill(policy, at);
        count_file(policy, read);
    }
    policy->read_bytes += read->length;
    if (read->offset + read->length == read->size)
        policy->ends_reached = LFS_MIN(policy->ends_reached + 2, MOST_ENDS_REACHED);
}

bool lfs_policy_note_size(lfs_prefetch_policy *policy)
{
    policy->unread_sizes++;
    if (policy->unread_sizes <= (policy->files > 1 ? SIZES_TO_START_AMONG_READS : SIZES_TO_START))
        return false;
    policy->size_credit = LFS_MIN(policy->size_credit + SIZES_PER_SIZE, MOST_SIZES);
    return true;
}

size_t lfs_policy_take_sizes(lfs_row_numbers *candidates, lfs_prefetch_policy *policy, uint64_t row)
{
    size_t earned = LFS_MOVE(policy->size_credit);
    place from = place_of(policy, row);
    add_rows(candidates, policy, from, from.position + CANDIDATES_PER_SIZE * earned);
    return earned;
}
