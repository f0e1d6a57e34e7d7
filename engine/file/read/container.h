/* The inside of lfs_file: its bytes, its columns and their pages, and what is cached about them. */
#pragma once

#include "engine/file/read/budget.h"
#include "engine/file/read/reader.h"
#include "proto/datafile.pb-c.h"

typedef struct {
    uint64_t position, size;
} lfs_region;

struct lfs_file {
    lfs_store *store;
    lfs_cache *cache;
    char *key;
    uint64_t size;
    uint64_t serial; /* stands for the file in cache keys */
    lfs_format_version format;
    lfs_buf tail; /* the last bytes: as a rule, all the metadata */

    /* From 2.0 on. */
    uint64_t column_table, global_table;
    uint32_t column_count, global_count;
    _Atomic uint64_t rows; /* 0 until it has been read */

    /* Format 0.1. */
    lfs_arena arena;
    const Pb__LegacySummary *legacy;
};

/* Fails unless the result lies within `region`. */
int lfs_region_slice(lfs_region *out, lfs_region region, uint64_t offset, uint64_t size, lfs_error *err);
/* Narrows a region that is an array to `count` of its items. */
int lfs_region_items(lfs_region *out, lfs_region region, uint64_t first, uint64_t count, uint64_t width,
                     lfs_error *err);
int lfs_file_check_region(const lfs_file *file, lfs_region region, lfs_error *err);

/* The bytes live as long as both the file and the scratch. */
int lfs_file_fetch(lfs_span *out, lfs_file *file, lfs_region region, lfs_scratch *scratch, lfs_error *err);
int lfs_file_fetch_all(lfs_span *out, lfs_file *file, const lfs_region *regions, size_t count, lfs_scratch *scratch,
                       lfs_error *err);
/* For one value among many; see lfs_store_read_alone. */
int lfs_file_fetch_alone(lfs_span *out, lfs_file *file, lfs_region region, lfs_scratch *scratch, lfs_error *err);
/* For a part of a buffer. What follows that, often another column, is not read ahead. */
int lfs_file_fetch_within(lfs_span *out, lfs_file *file, lfs_region region, lfs_region buffer, lfs_scratch *scratch,
                          lfs_error *err);
/* Parses a message that follows its length as a u32, as in format 0.1. */
int lfs_file_fetch_message(void *out, const ProtobufCMessageDescriptor *type, lfs_file *file, uint64_t position,
                           lfs_scratch *scratch, lfs_error *err);
/* Parses the message that an entry of the column table or the global table points to. */
int lfs_file_fetch_listed(void *out, const ProtobufCMessageDescriptor *type, lfs_file *file, uint64_t table,
                          uint32_t index, lfs_scratch *scratch, lfs_error *err);

typedef enum {
    LFS_CACHED_COLUMN,
    LFS_CACHED_PAGE,
    LFS_CACHED_CHUNKS,
    LFS_CACHED_DICTIONARY,
    LFS_CACHED_LEVELS,
    LFS_CACHED_VALUE,
    LFS_CACHED_ITEM_STARTS,
    LFS_CACHED_BUFFER, /* plus its index */
} lfs_cached_kind;

typedef struct {
    uint32_t kind, column;
    uint64_t page;
} lfs_cached_key;

/* A shared object that owns `value`. */
typedef struct {
    const void *value;
    lfs_arena arena;
} lfs_cached;

/* Builds a value that points nowhere but into `scratch` and the file. */
typedef int lfs_cached_loader(const void **out, const void *context, lfs_scratch *scratch, lfs_error *err);

int lfs_file_cached(lfs_cached **out, lfs_file *file, lfs_cached_key key, lfs_cached_loader *load, const void *context,
                    lfs_budget *budget, lfs_error *err);

typedef struct {
    uint32_t index;
    Pb__Page *const *pages; /* whose buffers all lie within the file */
    size_t page_count;
    const uint64_t *page_starts; /* the first row of each, then the number of rows */
    uint64_t size;               /* of all their buffers */
} lfs_column_pages;

/* Some of the rows of one page. */
typedef struct {
    lfs_file *file;
    const lfs_column_pages *column;
    size_t page;
    uint64_t page_rows;
    uint64_t first, count;       /* within the page */
    size_t first_page, end_page; /* of the whole read */
} lfs_page_rows;

typedef int lfs_page_visitor(const lfs_page_rows *rows, void *context, lfs_error *err);

int lfs_file_visit_pages(lfs_file *file, uint32_t index, uint64_t first, uint64_t count, lfs_page_visitor *visit,
                         void *context, lfs_budget *budget, lfs_error *err);
size_t lfs_page_buffer_count(const lfs_page_rows *rows);
int lfs_page_buffer(lfs_region *out, const lfs_page_rows *rows, size_t index, lfs_error *err);
/* Call before fetching a buffer of offsets. A server is then asked at once for that buffer of the read's next pages. */
int lfs_page_gather_offsets(const lfs_page_rows *rows, size_t index, lfs_budget *budget, lfs_error *err);
/* The page's PageLayout or ArrayEncoding, whichever the format calls for. */
int lfs_page_encoding(lfs_span *out, const lfs_page_rows *rows, lfs_error *err);
int lfs_page_cached(lfs_cached **out, const lfs_page_rows *rows, uint32_t kind, lfs_cached_loader *load,
                    const void *context, lfs_budget *budget, lfs_error *err);

/* The last of `count` ascending numbers that is at most `value`, or 0. */
size_t lfs_find_start(const uint64_t *starts, size_t count, uint64_t value);
