#include <criterion/criterion.h>

#include "engine/tree/filename.h"

/* The check looks at sixteen bytes at a time, so each flaw is tried at every place of every length. */
Test(filename, a_name_is_presentable_exactly_if_making_it_so_changes_nothing)
{
    static const lfs_span flaws[] = {
        {(const uint8_t *)"\0", 1},  {(const uint8_t *)"/", 1},   {(const uint8_t *)"//", 2},
        {(const uint8_t *)"./", 2},  {(const uint8_t *)"/.", 2},  {(const uint8_t *)"/./", 3},
        {(const uint8_t *)"../", 3}, {(const uint8_t *)"/..", 3}, {(const uint8_t *)"/../", 4}};
    size_t refused = 0, tried = 0;
    for (size_t length = 4; length < 260; length += length < 70 || length >= 250 ? 1 : 10) {
        LFS_AUTOFREE uint8_t *name = lfs_alloc(length, 1);
        for (const lfs_span *flaw = flaws; flaw < flaws + LFS_COUNT(flaws); flaw++) {
            for (size_t at = 0; at + flaw->len <= length; at++, tried++) {
                LFS_AUTO(lfs_buf) made = {0};
                memset(name, 'a', length);
                memcpy(name + at, flaw->ptr, flaw->len);
                lfs_name_make_presentable(&made, lfs_span_of(name, length));
                bool is_presentable = lfs_name_is_presentable(lfs_span_of(name, length));
                if (is_presentable != lfs_span_equal(lfs_buf_span(&made), lfs_span_of(name, length)))
                    cr_assert_fail("flaw %td at %zu of %zu", flaw - flaws, at, length);
                refused += !is_presentable;
            }
        }
    }
    cr_assert(refused > tried / 4 && refused < 3 * tried / 4);
}
