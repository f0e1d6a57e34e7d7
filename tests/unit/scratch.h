/* A table on a disk, for the length of a test. */
#pragma once

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/table/draft/create.h"

#define MUST(call) cr_assert_geq(call, 0, "%s", err.message)

static char directory[] = "/tmp/lancefs-unit-XXXXXX";
static lfs_source *source;
static lfs_dataset *dataset;
static lfs_error err;

static inline void make_table(void)
{
    static const lfs_options options = {.state_dir = directory};
    cr_assert(mkdtemp(directory));
    MUST(lfs_source_open(&source, directory, &options, &err));
    dataset = lfs_dataset_at(source, source->store, "");
    MUST(lfs_dataset_create(dataset, &err));
}

static inline int remove_entry(const char *path, LFS_UNUSED const struct stat *status, LFS_UNUSED int kind,
                               LFS_UNUSED struct FTW *position)
{
    return remove(path);
}

static inline void remove_table(void)
{
    lfs_unref(source);
    nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
