#include "engine/blob/packs.h"

#include <sys/stat.h>

#include "engine/blob/content.h"

enum {
    SMALLEST_PACK = 4 << 20
};

static bool is_in_pack(const lfs_content *content)
{
    return !content->blob && content->path && content->is_range && content->may_link && content->size;
}

void lfs_packs_clear(lfs_packs *packs)
{
    size_t cursor = 0;
    for (lfs_pack *pack; (pack = lfs_map_next(&packs->by_path, &cursor));) {
        lfs_free(pack->contents.items);
        lfs_free(pack);
    }
    lfs_map_clear(&packs->by_path);
}

void lfs_packs_add(lfs_packs *packs, const lfs_content *content)
{
    if (!is_in_pack(content))
        return;
    lfs_pack *pack = lfs_map_get(&packs->by_path, lfs_span_str(content->path));
    if (!pack) {
        pack = lfs_alloc(1, sizeof *pack);
        pack->path = content->path;
        lfs_map_put(&packs->by_path, lfs_span_str(pack->path), pack);
    }
    LFS_PUSH(&pack->contents, content);
}

static int by_offset(const void *a, const void *b)
{
    return LFS_COMPARE((*(const lfs_content *const *)a)->offset, (*(const lfs_content *const *)b)->offset);
}

static bool is_filled(lfs_pack *pack)
{
    uint64_t end = 0;
    struct stat status;
    LFS_SORT(&pack->contents, by_offset);
    LFS_EACH (content, &pack->contents) {
        if ((*content)->offset != end)
            return false;
        end += (*content)->size;
    }
    return end >= SMALLEST_PACK && stat(pack->path, &status) == 0 && (uint64_t)status.st_size == end;
}

lfs_pack *lfs_packs_find(lfs_packs *packs, const lfs_content *content)
{
    lfs_pack *pack = is_in_pack(content) ? lfs_map_get(&packs->by_path, lfs_span_str(content->path)) : NULL;
    if (pack && pack->state == LFS_PACK_UNEXAMINED)
        pack->state = is_filled(pack) ? LFS_PACK_FILLED : LFS_PACK_NOT_FILLED;
    return pack && pack->state == LFS_PACK_FILLED ? pack : NULL;
}
