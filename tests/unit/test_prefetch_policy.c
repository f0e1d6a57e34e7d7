#include <criterion/criterion.h>

#include "engine/base/bytes.h"
#include "engine/prefetch/policy.h"

enum {
    ROWS = 6400,
    FILE_BYTES = 100000,
    WINDOW = 32 << 20,
    STRIDE = 2731 /* prime to ROWS, so that its multiples go all over the table */
};

/* A reader, and how often each row has been guessed for it. */
typedef struct {
    lfs_prefetch_policy policy;
    unsigned soon[ROWS], later[ROWS];
    size_t soon_count, later_count;
    uint64_t head_bytes;
} reader;

static reader *reader_new(uint64_t cache_bytes)
{
    reader *self = lfs_alloc(1, sizeof *self);
    self->policy.limits = (lfs_prefetch_limits){.rows = ROWS, .window_bytes = WINDOW, .cache_bytes = cache_bytes};
    return self;
}

static void reader_free(reader *self)
{
    lfs_prefetch_policy_clear(&self->policy);
    lfs_free(self);
}

static void read_start(reader *self, uint64_t row, uint64_t length, uint64_t size)
{
    LFS_AUTO(lfs_row_guess) guess = {0};
    lfs_policy_note_read(&guess, &self->policy,
                         &(lfs_row_read){.row = row, .length = length, .size = size, .stored_size = size});
    LFS_EACH (guessed, &guess.soon)
        self->soon[*guessed]++;
    LFS_EACH (guessed, &guess.later)
        self->later[*guessed]++;
    self->soon_count += guess.soon.count;
    self->later_count += guess.later.count;
    lfs_policy_note_filling(&self->policy, guess.later.count);
    if (guess.soon.count)
        self->head_bytes = guess.head_bytes;
}

static void read_file(reader *self, uint64_t row)
{
    read_start(self, row, FILE_BYTES, FILE_BYTES);
}

Test(prefetch_policy, a_reader_in_order_finds_each_row_guessed_once_and_within_the_window)
{
    reader *self = reader_new(UINT64_MAX);
    for (uint64_t row = 0; row < ROWS; row++) {
        cr_assert_eq(self->soon[row], row >= 3, "row %" PRIu64, row);
        read_file(self, row);
        cr_assert_leq(self->soon_count, row + LFS_MIN(8 * (row + 1), WINDOW / FILE_BYTES));
    }
    cr_assert_eq(self->later_count, 0);
    reader_free(self);
}

Test(prefetch_policy, the_order_is_that_of_the_listing)
{
    reader *self = reader_new(0);
    for (uint64_t i = 0; i < 500; i++)
        lfs_policy_note_listed(&self->policy, i * STRIDE % ROWS);
    for (uint64_t i = 0; i < 500; i++) {
        cr_assert_eq(self->soon[i * STRIDE % ROWS], i >= 3);
        read_file(self, i * STRIDE % ROWS);
    }
    cr_assert_eq(self->soon_count, 497);
    reader_free(self);
}

Test(prefetch_policy, readers_that_take_turns_are_each_followed)
{
    reader *self = reader_new(0);
    for (uint64_t step = 0; step < 200; step++) {
        for (uint64_t first = 0; first < ROWS; first += ROWS / 4) {
            cr_assert_eq(self->soon[first + step], step >= 3);
            read_file(self, first + step);
        }
    }
    reader_free(self);
}

Test(prefetch_policy, a_reader_of_headers_gets_only_headers_and_no_fill)
{
    reader *self = reader_new(UINT64_MAX);
    for (uint64_t row = 0; row < 100; row++)
        read_start(self, row, 16384, 30 << 20);
    cr_assert(self->soon_count > 100 && self->head_bytes == 16384);
    for (uint64_t i = 0; i < ROWS; i++)
        read_start(self, i * STRIDE % ROWS, 16384, 30 << 20);
    cr_assert_eq(self->later_count, 0);
    reader_free(self);
}

Test(prefetch_policy, one_row_in_a_hundred_earns_nothing_and_an_epoch_earns_each_row_once)
{
    reader *self = reader_new(UINT64_MAX);
    uint64_t i = 0;
    for (; i < ROWS / 100; i++)
        read_file(self, i * STRIDE % ROWS);
    cr_assert_eq(self->soon_count + self->later_count, 0);
    for (; i < ROWS / 20; i++)
        read_file(self, i * STRIDE % ROWS);
    cr_assert_eq(self->later_count, ROWS);
    for (; i < 2 * ROWS; i++)
        read_file(self, i * STRIDE % ROWS);
    for (uint64_t row = 0; row < ROWS; row++)
        cr_assert_eq(self->later[row], 1);
    reader_free(self);
}

Test(prefetch_policy, a_fill_takes_only_the_listed_rows_and_only_if_they_fit)
{
    for (uint64_t room = ROWS / 10 - 1; room <= ROWS / 10; room++) {
        reader *self = reader_new(room * FILE_BYTES);
        for (uint64_t row = 7; row < ROWS; row += 10)
            lfs_policy_note_listed(&self->policy, row);
        for (uint64_t i = 0; i < ROWS / 10; i++)
            read_file(self, i * STRIDE % (ROWS / 10) * 10 + 7);
        for (uint64_t row = 0; row < ROWS; row++)
            cr_assert_eq(self->later[row], room == ROWS / 10 && row % 10 == 7);
        reader_free(self);
    }
}

Test(prefetch_policy, a_walk_class_by_class_earns_the_whole_table_from_its_second_class)
{
    reader *self = reader_new(UINT64_MAX);
    for (uint64_t label = 0; label < 2; label++) {
        cr_assert_eq(self->later[9], 0);
        for (uint64_t row = label; row < ROWS; row += 10)
            lfs_policy_note_listed(&self->policy, row);
        for (uint64_t row = label; row < ROWS; row += 10)
            read_file(self, row);
    }
    cr_assert(self->later[9] == 1 && self->later[ROWS - 1] == 1);
    reader_free(self);
}

Test(prefetch_policy, guesses_that_go_unread_stop)
{
    reader *self = reader_new(0);
    size_t at_half = 0;
    for (uint64_t burst = 0; burst < 100; burst++) {
        for (uint64_t row = 0; row < 3; row++)
            read_file(self, burst * 64 + row);
        if (burst == 50)
            at_half = self->soon_count;
    }
    cr_assert(at_half > 0 && self->soon_count == at_half);
    reader_free(self);
}

Test(prefetch_policy, sizes_are_earned_only_while_nothing_is_read)
{
    reader *self = reader_new(0);
    LFS_AUTOFREE lfs_row_numbers candidates = {0};
    for (size_t i = 0; i < 4; i++)
        cr_assert_not(lfs_policy_note_size(&self->policy));
    cr_assert(lfs_policy_note_size(&self->policy));
    cr_assert_eq(lfs_policy_take_sizes(&candidates, &self->policy, ROWS - 50), 32);
    cr_assert(candidates.count == 50 && candidates.items[0] == ROWS - 50);
    for (uint64_t row = 0; row < 100; row++) {
        read_file(self, row);
        cr_assert_not(lfs_policy_note_size(&self->policy));
    }
    reader_free(self);
}

static bool is_taken_whole(reader *self, uint64_t row, uint64_t length, uint64_t size)
{
    LFS_AUTO(lfs_row_guess) guess = {0}, later = {0};
    lfs_row_read read = {.row = row, .length = 16384, .size = size, .stored_size = size};
    lfs_policy_note_read(&guess, &self->policy, &read);
    read.offset = read.length;
    read.length = length - read.offset;
    lfs_policy_note_read(&later, &self->policy, &read);
    return guess.is_read_whole;
}

Test(prefetch_policy, a_large_file_is_taken_whole_only_while_others_are_read_to_the_end)
{
    const uint64_t size = 30 << 20;
    reader *self = reader_new(0);
    uint64_t i = 0;
    for (; i < 30; i++)
        cr_assert_eq(is_taken_whole(self, i * STRIDE % ROWS, size, size), i > 0);
    for (; i < 50; i++)
        cr_assert_eq(is_taken_whole(self, i * STRIDE % ROWS, 32768, size), i < 38);
    reader_free(self);
}

Test(prefetch_policy, an_order_that_jumps_within_runs_takes_each_run_once)
{
    const uint64_t run = 32;
    reader *self = reader_new(ROWS / 4 * FILE_BYTES);
    uint64_t order[ROWS], alone = 0;
    unsigned taken[ROWS] = {0};
    /* Every twentieth run is in hand at a time, and gives a row in turn. */
    for (uint64_t i = 0; i < ROWS; i++) {
        order[i] = (i % 10 * 20 + i / 320 * 7 % 20) * run + i / 10 % run;
        lfs_policy_note_listed(&self->policy, order[i]);
    }
    for (uint64_t i = 0; i < ROWS; i++) {
        LFS_AUTO(lfs_row_guess) guess = {0};
        lfs_row_read read = {.row = order[i], .length = FILE_BYTES, .size = FILE_BYTES, .stored_size = FILE_BYTES};
        lfs_policy_note_read(&guess, &self->policy, &read);
        LFS_EACH (row, &guess.soon)
            alone += !taken[*row];
        LFS_EACH (row, &guess.neighbours)
            cr_assert_eq(taken[*row]++, 0);
    }
    cr_assert_lt(alone, run);
    for (uint64_t row = 0; row < ROWS; row++)
        cr_assert(taken[row], "row %" PRIu64, row);
    reader_free(self);
}
