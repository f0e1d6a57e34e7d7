/* Allocation and scope-bound ownership. Running out of memory ends the process, so a count that comes from storage
 * must be checked against a limit before anything is allocated for it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"

#define LFS_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LFS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define LFS_MAX(a, b) ((a) > (b) ? (a) : (b))
#define LFS_UNUSED __attribute__((unused))
#define LFS_NONNULL_RESULT __attribute__((returns_nonnull))

/* Calls the handler, which should say so and exit without allocating. With none, it aborts. */
_Noreturn void lfs_out_of_memory(void);
void lfs_set_out_of_memory_handler(void (*handler)(void));

void *lfs_alloc(size_t count, size_t size) LFS_NONNULL_RESULT; /* zeroed */
void *lfs_realloc(void *block, size_t count, size_t size) LFS_NONNULL_RESULT;
/* Uninitialised, for an array that may be large and will mostly be filled: it gets huge pages, which fault in sooner.
 */
void *lfs_alloc_large(size_t count, size_t size) LFS_NONNULL_RESULT;
void lfs_free(const void *block);
char *lfs_strdup(const char *text); /* NULL stays NULL */
char *lfs_strndup(const char *text, size_t length) LFS_NONNULL_RESULT;
char *lfs_format(const char *format, ...) LFS_PRINTF(1, 2) LFS_NONNULL_RESULT;

/* Shared objects carry a hidden atomic count. `clear` releases what the object owns and may be NULL. */
void *lfs_shared_new(size_t size, void (*clear)(void *object)) LFS_NONNULL_RESULT;
void *lfs_ref(const void *object);  /* NULL stays NULL */
void lfs_unref(const void *object); /* ignores NULL */
bool lfs_is_last_ref(const void *object);

void lfs_free_at(void *pointer_address);
void lfs_unref_at(void *pointer_address);

/* A value that `type##_clear` releases at the end of the scope. Older clang does not count that as a use. */
#define LFS_AUTO(type) __attribute__((cleanup(type##_clear), unused)) type
/* A pointer that is freed, or a reference that is dropped, at the end of the scope. */
#define LFS_AUTOFREE __attribute__((cleanup(lfs_free_at), unused))
#define LFS_AUTOUNREF __attribute__((cleanup(lfs_unref_at), unused))
/* Hands over a pointer or a value, leaving zero behind. */
#define LFS_MOVE(variable)                                                                                             \
    ({                                                                                                                 \
        __typeof__(variable) moved_ = (variable);                                                                      \
        __builtin_memset(&(variable), 0, sizeof(variable));                                                            \
        moved_;                                                                                                        \
    })

/* A growable array: start from {0}, and free `items`. */
#define LFS_VEC(type)                                                                                                  \
    struct {                                                                                                           \
        __typeof__(type) *items;                                                                                       \
        size_t count, capacity;                                                                                        \
    }
#define LFS_PUSH(vec, ...)                                                                                             \
    do {                                                                                                               \
        if ((vec)->count == (vec)->capacity) {                                                                         \
            (vec)->capacity = (vec)->capacity ? 2 * (vec)->capacity : 4;                                               \
            (vec)->items = lfs_realloc((vec)->items, (vec)->capacity, sizeof *(vec)->items);                           \
        }                                                                                                              \
        (vec)->items[(vec)->count] = (__VA_ARGS__);                                                                    \
        (vec)->count++;                                                                                                \
    } while (0)
/* `item` points to each element in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name being declared
#define LFS_EACH(item, vec)                                                                                            \
    for (__typeof__(*(vec)->items) *item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)
/* A vector whose array is freed at the end of the scope; this relies on `items` being its first member. */
#define LFS_AUTOVEC(type) LFS_AUTOFREE LFS_VEC(type)

/* qsort that accepts an empty array at NULL. */
void lfs_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
#define LFS_SORT(vec, compare) lfs_sort((vec)->items, (vec)->count, sizeof *(vec)->items, compare)
#define LFS_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
int lfs_compare_u64(const void *a, const void *b);

/* Strings that the list owns. */
typedef LFS_VEC(char *) lfs_strings;
void lfs_strings_clear(lfs_strings *strings);
void lfs_strings_sort(lfs_strings *strings);
