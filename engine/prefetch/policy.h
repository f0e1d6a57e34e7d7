/* Guesses which rows of one column will be wanted next. It does no I/O, and is not thread-safe.
 *
 * Programs take files in one of three ways, and each has its guess. Every guess is earned by what the program has
 * really asked for, so a probe stays cheap, and a program that stops leaves only a bounded amount unread.
 *
 * - In order. The order is that in which rows were listed, which covers any naming rule or view, or else the table's.
 *   A stream follows each such reader, and from its third file on stays ahead of it by eight times what it has read.
 *   Where readers take only the start of each file, so does the guess. Streams whose guesses go unread make the next
 *   ones wait longer. If the order jumps about a table that is too large for the cache, as that of .shuffle does, a
 *   guessed row brings along its neighbours in the table that are soon due, since they can share its request.
 * - All over, as a shuffled epoch does. No guess can name the next file, but a long range costs little more than one
 *   file does. So once a sixty-fourth of the rows have been read singly, and if all would fit in the cache, each
 *   further read earns 32 rows of a fill, which goes through the rows in the table's order. If the reads stay among
 *   listed rows, so does the fill.
 *   Reading in an order that jumps about the table, such as class by class, earns a fill too. Near the end of a fill of
 *   the table, streams leave their rows to it.
 * - Sizes only, as `ls -l` does. Once several sizes have been asked for with no read between, each one earns 32 more.
 *
 * In any order, a file that is begun will be read to its end if the last ones were.
 */
#pragma once

#include "engine/base/memory.h"

typedef LFS_VEC(uint64_t) lfs_row_numbers;

typedef struct {
    uint64_t rows;         /* in the table, deleted ones included */
    uint64_t window_bytes; /* the most that a stream may be ahead */
    uint64_t cache_bytes;  /* the most that a fill may come to */
} lfs_prefetch_limits;

typedef struct {
    bool is_listed;         /* its positions are in the listing, and not rows */
    uint64_t last, planned; /* the furthest position read, and the first that has not been guessed */
    uint64_t last_row;
    uint64_t files, used_at;
} lfs_row_stream;

typedef enum {
    LFS_FILL_IDLE,
    LFS_FILL_OF_LISTED,
    LFS_FILL_OF_TABLE,
} lfs_fill_state;

/* Starts from {.limits = ...}. */
typedef struct {
    lfs_prefetch_limits limits;

    lfs_row_numbers listed;
    uint32_t *positions; /* in `listed`, by the low bits of the row */
    bool *is_taken;      /* by the same: it has been guessed along with a neighbour */
    bool has_dropped_listing;

    /* Of the files that were read lately. */
    uint64_t files, file_bytes, stored_bytes, read_bytes;
    unsigned ends_reached; /* grows as files are read to the end, and shrinks as they are begun */

    lfs_row_stream streams[8];
    uint64_t clock;
    unsigned distrust; /* how many more files than usual a stream must read first */

    uint64_t single_reads, single_reads_unlisted;
    lfs_fill_state fill;
    lfs_row_numbers fill_rows; /* of a fill of listed rows */
    uint64_t fill_next, fill_credit;
    uint64_t fill_waiting; /* rows that have been guessed for it, and not yet begun */
    size_t listed_filled;  /* so many of the listed rows have been part of a fill */

    uint64_t unread_sizes, size_credit;
} lfs_prefetch_policy;

typedef struct {
    uint64_t row;
    uint64_t offset, length;    /* of the read */
    uint64_t size, stored_size; /* of the file */
} lfs_row_read;

/* Starts from {0}. */
typedef struct {
    bool is_read_whole;         /* the file in hand, which has only been begun */
    lfs_row_numbers soon;       /* in the order that they will be read */
    uint64_t head_bytes;        /* how much of each of those to fetch, at most */
    lfs_row_numbers neighbours; /* runs of rows, one of which is wanted soon and the rest before long */
    lfs_row_numbers later;      /* of a fill, to be fetched in long ranges */
} lfs_row_guess;

void lfs_prefetch_policy_clear(lfs_prefetch_policy *policy);
void lfs_row_guess_clear(lfs_row_guess *guess);

void lfs_policy_note_listed(lfs_prefetch_policy *policy, uint64_t row);
void lfs_policy_note_read(lfs_row_guess *out, lfs_prefetch_policy *policy, const lfs_row_read *read);
/* So many rows of a fill are now being fetched, or have been dropped. */
void lfs_policy_note_filling(lfs_prefetch_policy *policy, uint64_t rows);
/* Returns true if sizes are being asked for alone. */
bool lfs_policy_note_size(lfs_prefetch_policy *policy);
/* Takes the sizes that have been earned, and returns how many. They are best spent on the first of `candidates` whose
 * sizes are unknown. */
size_t lfs_policy_take_sizes(lfs_row_numbers *candidates, lfs_prefetch_policy *policy, uint64_t row);
