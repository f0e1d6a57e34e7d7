/* Staging: the head of a branch with one user's changes on top, kept on the local disk until they are committed.
 * Every call is thread-safe. Reading waits for no change and no commit; changes wait for each other. */
#pragma once

#include "engine/base/json.h"
#include "engine/edit/plan.h"

/* Shared object. */
typedef struct lfs_stage lfs_stage;
/* A file, symlink or directory. It lasts while it is pinned, with or without a name. */
typedef struct lfs_inode lfs_inode;

typedef struct {
    /* Told to a process that finds the state locked, as the way to reach this one. NULL in a command, which then keeps
     * to the naming rule of the staged work unless it is given one. */
    const char *control_path;
    /* Called, with no lock held, when a commit or discard takes away a name (`name` is set, and `inode` is its
     * directory) or changes an inode's attributes. */
    void (*changed)(lfs_inode *inode, const char *name, void *context);
    void *context;
} lfs_stage_host;

/* Touches no disk until it is used. The state is locked while anything is staged. In a read-only source the stage only
 * shows the head. */
lfs_stage *lfs_stage_new(lfs_dataset *dataset, const char *branch, const lfs_stage_host *host);
/* Takes the lock now. EBUSY if another process has it. */
int lfs_stage_acquire(lfs_stage *stage, lfs_error *err);
/* The control path that the process which holds the lock left, or a mount that held it last and still runs; or NULL.
 * The caller frees it. */
char *lfs_stage_holder(const lfs_dataset *dataset, const char *branch);
/* Where the state is. The caller frees it. */
char *lfs_stage_directory(const lfs_dataset *dataset, const char *branch);
/* Whether anything is staged on this machine, and the versions that it was staged on. Needs no lock. */
int lfs_stage_peek(bool *has_work, lfs_bitmap *versions, const lfs_dataset *dataset, const char *branch,
                   lfs_error *err);
/* Call about once a second: deletes garbage, and syncs and closes what has been left alone for a while. */
void lfs_stage_tidy(lfs_stage *stage);

/* Tells the host that the names of the head's files are gone, so that it lets go of them: unlike a snapshot's, a file
 * of staging takes memory for as long as the kernel remembers it. Returns how many. */
size_t lfs_stage_evict_nodes(lfs_stage *stage);

/* Moves on to the head now, and tells the host of each pinned name that this changes. */
void lfs_stage_revalidate(lfs_stage *stage);
/* The head that staging shows, and for how long it will. */
int lfs_stage_tree(lfs_tree **out, int64_t *valid_for, lfs_stage *stage, lfs_error *err);

/* Each call that gives an inode pins it once. */
lfs_inode *lfs_stage_root(lfs_stage *stage);
void lfs_stage_pin(lfs_stage *stage, lfs_inode *inode);
void lfs_stage_unpin(lfs_stage *stage, lfs_inode *inode);
/* EXDEV for a column of lists and for a metadata.jsonl in .samples/, which only snapshots can show. */
int lfs_stage_lookup(lfs_inode **out, lfs_stage *stage, lfs_inode *directory, const char *name, lfs_error *err);
/* By a path below staging/. */
int lfs_stage_resolve(lfs_inode **out, lfs_stage *stage, const char *path, lfs_error *err);
/* The reverse; "" if it has no name. The caller frees it. */
char *lfs_stage_path_of(lfs_stage *stage, const lfs_inode *inode);

typedef struct {
    lfs_stat stat;
    uint64_t number; /* from the path that it first had */
    bool has_name;
    int64_t valid_for; /* until the head is next checked */
} lfs_inode_stat;

int lfs_stage_stat(lfs_inode_stat *out, lfs_stage *stage, lfs_inode *inode, lfs_error *err);

/* The names that a directory may have; look each up, and skip those that are gone. A shared object. */
typedef struct lfs_stage_listing lfs_stage_listing;
int lfs_stage_list(lfs_stage_listing **out, lfs_stage *stage, lfs_inode *directory, lfs_error *err);
/* Returns 1 with a name that lasts until the next call, or 0 at the end. */
int lfs_stage_listing_next(const char **name, lfs_stage_listing *listing, lfs_error *err);
/* If the last name was that of a stored file which nothing has changed: its layout and entry. Otherwise NULL. */
const lfs_layout *lfs_stage_listing_stored_file(lfs_entry *out, const lfs_stage_listing *listing);

/* Makes a directory, a symlink to `target`, or a file, which is then open for writing. */
int lfs_stage_create(lfs_inode **out, lfs_stage *stage, lfs_inode *directory, const char *name, uint32_t mode,
                     const char *target, lfs_error *err);
int lfs_stage_remove(lfs_stage *stage, lfs_inode *directory, const char *name, bool is_directory, lfs_error *err);
int lfs_stage_rename(lfs_stage *stage, lfs_inode *from_directory, const char *from, lfs_inode *to_directory,
                     const char *to, bool may_replace, lfs_error *err);

/* Opening for reading needs no call to close. ESTALE if the name has come to mean another file. */
int lfs_stage_open(lfs_stage *stage, lfs_inode *inode, bool for_writing, bool truncate, lfs_error *err);
/* What has been written survives the process from here on. */
int lfs_stage_flush(lfs_stage *stage, lfs_inode *inode, lfs_error *err);
int lfs_stage_close(lfs_stage *stage, lfs_inode *inode, lfs_error *err);
/* And from here on a power cut too; for a directory, its names do. */
int lfs_stage_sync(lfs_stage *stage, lfs_inode *inode, lfs_error *err);
/* Shortens range->length at the end of the file. */
int lfs_stage_read(lfs_stage *stage, lfs_inode *inode, lfs_range *range, lfs_error *err);
int lfs_stage_write(lfs_stage *stage, lfs_inode *inode, lfs_span bytes, uint64_t offset, lfs_error *err);

typedef struct lfs_stat_change {
    bool has_size, has_mode, has_mtime;
    lfs_stat to;
    bool only_grows;
} lfs_stat_change;

int lfs_stage_change(lfs_stage *stage, lfs_inode *inode, const lfs_stat_change *wanted, lfs_error *err);

/* Attributes, named without "user.". ENODATA for a null. */
int lfs_stage_get_value(lfs_buf *out, lfs_stage *stage, lfs_inode *inode, const char *name, lfs_error *err);
int lfs_stage_list_values(lfs_strings *out, lfs_stage *stage, lfs_inode *inode, lfs_error *err);

/* The same for a row of a tree that lfs_stage_tree gave, which need not have a file. */
int lfs_stage_get_row_value(lfs_buf *out, lfs_stage *stage, const lfs_tree *tree, uint64_t row, const char *name,
                            lfs_error *err);

typedef struct {
    const char *column; /* a dotted path */
    lfs_span text;      /* as lfs_value_from_text takes it */
} lfs_value_edit;

typedef struct {
    lfs_inode *inode; /* a file of the row; or NULL, and then the row is `row` of `tree` */
    lfs_value_edit value;
    const lfs_tree *tree; /* from lfs_stage_tree, and the same for all of one call */
    uint64_t row;
} lfs_assignment;

/* Stages all or none. After a failure that is one assignment's, *failed is its index. EBUSY if the head has moved on
 * from `tree`, and a row cannot be found in it. */
int lfs_stage_set_values(lfs_stage *stage, const lfs_assignment *assignments, size_t count, size_t *failed,
                         lfs_error *err);

/* Stages the removal of rows of a tree that lfs_stage_tree gave, with all their files, staged ones too. All or none.
 * Rows that another writer has removed since are passed over, and one that cannot be found gives EBUSY. */
int lfs_stage_remove_rows(lfs_stage *stage, const lfs_tree *tree, const uint64_t *rows, size_t count, lfs_error *err);
/* Appends the path, within the layout, under which staging shows a row's file; nothing if it shows none. EBUSY if the
 * layout's tree is no longer the one that lfs_stage_tree gives. */
int lfs_stage_path_of_row(lfs_buf *out, lfs_stage *stage, const lfs_layout *layout, uint64_t row, lfs_error *err);

typedef struct {
    const char *message;
    bool ours;         /* settles conflicts in our favour */
    bool is_automatic; /* leaves out what is open for writing, and refuses if more than half of the rows would go */
} lfs_commit_options;

typedef struct {
    uint64_t version; /* 0 if there was nothing to commit */
    uint64_t files;
    lfs_row_counts rows;
} lfs_commit_result;

/* A failure keeps all staged work. */
int lfs_stage_commit(lfs_commit_result *out, lfs_stage *stage, const lfs_commit_options *options, lfs_error *err);
/* `spelling` is a path below staging/; "" discards everything. */
int lfs_stage_discard(lfs_stage *stage, const char *spelling, lfs_error *err);

typedef int lfs_plan_visitor(lfs_plan *plan, void *context, lfs_error *err);
/* Shows what a commit would do now, and writes nothing. Changes to staging wait meanwhile. The plan has not compared
 * new bytes with the stored ones. */
int lfs_stage_visit_plan(lfs_stage *stage, lfs_plan_visitor *visit, void *context, lfs_error *err);
/* What a commit would do, listing up to `limit` changes; docs/reference.md has the keys. But "changes" is one string,
 * with a line of JSON for each: as objects, a million would take more memory than all of staging. */
int lfs_stage_status(json_t **out, lfs_stage *stage, size_t limit, lfs_error *err);

typedef struct {
    bool has_work, has_writers;
    uint64_t changes;   /* grows with each */
    int64_t changed_at; /* on the steady clock */
} lfs_stage_activity;

lfs_stage_activity lfs_stage_activity_of(lfs_stage *stage);
