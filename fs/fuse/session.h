/* Serves a vfs to the kernel. */
#pragma once

#include "fs/vfs/vfs.h"

typedef struct {
    const char *mount_point, *source_name;
    const lfs_strings *options; /* FUSE's own */
    bool read_only, preloads, shares_cores;
    const lfs_store_traits *store;
    void (*ready)(void *context); /* called once the kernel has been answered */
    void *context;
} lfs_fuse_config;

/* Mounts, and serves until it is unmounted or gets SIGINT, SIGTERM or SIGHUP. */
int lfs_fuse_serve(lfs_vfs *vfs, const lfs_fuse_config *config, lfs_error *err);
