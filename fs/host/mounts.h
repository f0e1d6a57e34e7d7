/* Which filesystems are mounted. */
#pragma once

#include <sys/types.h>

#include "engine/base/error.h"

/* The device of the filesystem at a path, without asking that filesystem anything; 0 if it cannot be told. */
dev_t lfs_device_at(const char *path);
/* Whether the device is a lancefs that is mounted somewhere, though others may hide it. */
int lfs_device_is_lancefs(bool *out, dev_t device, lfs_error *err);
