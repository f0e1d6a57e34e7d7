#include "engine/base/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    alignas(max_align_t) atomic_size_t references;
    void (*clear)(void *object);
} shared_header;

static void (*out_of_memory_handler)(void);

void lfs_out_of_memory(void)
{
    if (out_of_memory_handler)
        out_of_memory_handler();
    abort();
}

void lfs_set_out_of_memory_handler(void (*handler)(void))
{
    out_of_memory_handler = handler;
}

static void *required(void *block)
{
    if (!block)
        lfs_out_of_memory();
    return block;
}

void *lfs_alloc(size_t count, size_t size)
{
    return required(calloc(count ? count : 1, size ? size : 1));
}

void *lfs_realloc(void *block, size_t count, size_t size)
{
    return required(reallocarray(block, count ? count : 1, size ? size : 1));
}

void *lfs_alloc_large(size_t count, size_t size)
{
    const uintptr_t page = (uintptr_t)getpagesize(), huge_page = 2 << 20;
    uint8_t *block = lfs_realloc(NULL, count, size);
    /* All of the pages that it touches: advice for fewer would split the mapping, which could then not grow in place.
     */
    uintptr_t start = (uintptr_t)block / page * page;
    if (count * size >= huge_page)
        madvise((void *)start, (uintptr_t)block + count * size - start, MADV_HUGEPAGE);
    return block;
}

void lfs_free(const void *block)
{
    free((void *)block);
}

char *lfs_strdup(const char *text)
{
    return text ? required(strdup(text)) : NULL;
}

char *lfs_strndup(const char *text, size_t length)
{
    return required(strndup(length ? text : "", length));
}

char *lfs_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return required(length < 0 ? NULL : text);
}

static shared_header *header_of(const void *object)
{
    return (shared_header *)object - 1;
}

void *lfs_shared_new(size_t size, void (*clear)(void *object))
{
    shared_header *header = lfs_alloc(1, sizeof *header + size);
    atomic_init(&header->references, 1);
    header->clear = clear;
    return header + 1;
}

void *lfs_ref(const void *object)
{
    if (object)
        atomic_fetch_add_explicit(&header_of(object)->references, 1, memory_order_relaxed);
    return (void *)object;
}

void lfs_unref(const void *object)
{
    if (!object || atomic_fetch_sub_explicit(&header_of(object)->references, 1, memory_order_acq_rel) != 1)
        return;
    if (header_of(object)->clear)
        header_of(object)->clear((void *)object);
    free(header_of(object));
}

bool lfs_is_last_ref(const void *object)
{
    return atomic_load(&header_of(object)->references) == 1;
}

static void *pointer_at(const void *address)
{
    void *pointer;
    memcpy(&pointer, address, sizeof pointer);
    return pointer;
}

void lfs_free_at(void *pointer_address)
{
    free(pointer_at(pointer_address));
}

void lfs_unref_at(void *pointer_address)
{
    lfs_unref(pointer_at(pointer_address));
}

void lfs_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}

int lfs_compare_u64(const void *a, const void *b)
{
    return LFS_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

void lfs_strings_clear(lfs_strings *strings)
{
    LFS_EACH (text, strings)
        free(*text);
    free(strings->items);
    *strings = (lfs_strings){0};
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void lfs_strings_sort(lfs_strings *strings)
{
    LFS_SORT(strings, compare_strings);
}
