/* What -o says. */
#pragma once

#include "engine/base/arena.h"
#include "engine/table/source.h"

#define LFS_SYSTEM_STATE_HOME "/var/lib"
#define LFS_SYSTEM_CACHE_HOME "/var/cache"

/* Starts from {0}. */
typedef struct {
    lfs_options engine;
    const char *subdir, *rows_file;
    int64_t autocommit, autocommit_max;
    bool autocompact, keeps_own_core;
    int log_level;
    lfs_strings fuse_options;
    lfs_strings for_commands; /* the options that a command on the mount must share, with paths made absolute */
    lfs_arena arena;
} lfs_settings;

void lfs_settings_clear(lfs_settings *settings);
/* Each list is separated by commas; a backslash makes the next character plain. Later options win. */
int lfs_settings_parse(lfs_settings *settings, const lfs_strings *lists, lfs_error *err);
/* One option, with nothing escaped. */
int lfs_settings_add(lfs_settings *settings, const char *option, lfs_error *err);

typedef struct {
    const char *name, *value, *help; /* `value` is what help calls it; NULL if it takes none */
    bool is_for_daemon;              /* commands on the mount do not share it */
} lfs_option;

/* The options that help lists, and NULL after the last. */
const lfs_option *lfs_option_at(size_t index);
/* Also true for those of FUSE and mount(8), and whatever the value. */
bool lfs_option_is_known(const char *option);
/* Appends the options of a list, unescaped. */
void lfs_split_options(lfs_strings *out, const char *list);

/* 30, 0.5, 90s, 15m, 12h, 7d, 2w; a bare number is seconds. */
bool lfs_parse_duration(int64_t *out, const char *text);
/* 4096, 500M, 1.5GiB; the units are powers of 1024. */
bool lfs_parse_size(uint64_t *out, const char *text);
