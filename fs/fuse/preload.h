/* Puts the small files of a local snapshot into the kernel's cache before they are asked for, from a thread of its own.
 *
 * engine/prefetch/policy.h guesses which, as it does for an object store. But we hear nothing of a file that the kernel
 * has. So the middle file of each guess for a reader in order is left out, and its read tells how far that has come.
 *
 * A reader that catches up asks for pages that are being stored, and each side then waits for the other. So whoever
 * answers such a reader first helps to store what has been guessed. */
#pragma once

#include <sys/queue.h>

#include "engine/base/lock.h"
#include "engine/prefetch/policy.h"

/* The ids of files that are still to be stored, from `next` on. */
typedef struct {
    lfs_row_numbers ids;
    size_t next;
    unsigned failures; /* in a row */
} lfs_preload_queue;

/* The files of a layout's directory have consecutive ids, and the policy knows them by their distance from the first.
 */
typedef struct {
    uint64_t first_id; /* 0 if it is unused */
    uint64_t used_at;
    lfs_prefetch_policy policy;
} lfs_preloaded_column;

/* A read that is not answered yet. Its pages are locked, so storing its file would wait for that answer. */
typedef struct lfs_held_read {
    LIST_ENTRY(lfs_held_read) link;
    uint64_t id;
} lfs_held_read;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    lfs_preloaded_column columns[4];
    uint64_t clock;
    lfs_preload_queue soon, later;
    LIST_HEAD(, lfs_held_read) held_reads;
    pthread_t thread;
    bool has_thread, is_stopping;
} lfs_preload;

struct lfs_request;

/* Call for the entries of a listing, in its order. */
void lfs_preload_note_listed(struct lfs_request *request, const lfs_row_numbers *ids);
/* Call for a read at the start of a file, before replying. `length` is how much was asked for. */
void lfs_preload_note_read(struct lfs_request *request, size_t length);
/* Call once the loop has ended. */
void lfs_preload_stop(lfs_preload *preload);
