#include "fs/cli/row_choice.h"

#include <unistd.h>

#include "engine/base/fileio.h"
#include "engine/base/text.h"
#include "engine/ops/records/records.h"
#include "engine/query/near/distance.h"
#include "engine/tree/view_path.h"
#include "engine/value/npy.h"
#include "engine/value/number_text.h"
#include "engine/value/text_cursor.h"
#include "engine/value/value_text.h"

bool lfs_chooses_rows(const lfs_arguments *arguments)
{
    return lfs_flag_value(arguments, "where") || lfs_flag_value(arguments, "rows") ||
           lfs_flag_value(arguments, "near") || lfs_flag_value(arguments, "first");
}

static lfs_span take_line(lfs_text_cursor *cursor)
{
    const uint8_t *start = cursor->at;
    while (cursor->at < cursor->end && *cursor->at != '\n' && *cursor->at != '\r')
        cursor->at++;
    lfs_span line = lfs_cursor_since(cursor, start);
    lfs_cursor_take_newline(cursor);
    return lfs_text_trim(line);
}

int lfs_view_of_row_file(lfs_view **out, const char *path, lfs_error *err)
{
    LFS_AUTO(lfs_buf) bytes = {0}, text = {0};
    LFS_AUTOVEC(uint64_t) ids = {0};
    LFS_TRY(lfs_read_input(&bytes, path, LFS_MAX_RECORDS_BYTES, err));
    if (lfs_records_decode(&text, lfs_buf_span(&bytes), err) < 0)
        return lfs_reject(err, EINVAL, "%s, %s", lfs_input_label(path), err->message);
    for (lfs_text_cursor cursor = lfs_cursor_over(lfs_buf_span(&text)); cursor.at < cursor.end;) {
        uint64_t number = cursor.line;
        lfs_span line = take_line(&cursor);
        uint64_t id;
        if (!line.len || (!ids.count && lfs_span_is(line, "_rowid"))) /* the header that pandas writes */
            continue;
        if (!lfs_parse_u64(&id, line))
            return lfs_reject(err, EINVAL, "%s, line %" PRIu64 ": expected a row id, one whole number on a line",
                              lfs_input_label(path), number);
        LFS_PUSH(&ids, id);
    }
    *out = lfs_view_with_step(NULL, (lfs_query_step){.kind = LFS_STEP_ROWS, .row_ids = ids.items, .length = ids.count});
    return 0;
}

static void add_step(lfs_view **view, lfs_query_step step)
{
    LFS_AUTOUNREF lfs_view *outer = *view;
    *view = lfs_view_with_step(outer, step);
}

static int read_json_vector(float *out, const lfs_field *column, lfs_span bytes, lfs_error *err)
{
    LFS_AUTO(lfs_arena) arena = {0};
    LFS_AUTO(lfs_buf) text = {0};
    LFS_AUTOFREE char *type = lfs_format("fixed_size_list:double:%" PRIu32, column->dimension);
    lfs_field doubles = {.name = column->name, .path = column->path};
    lfs_value vector;
    lfs_field_set_type(&doubles, type, &arena);
    LFS_TRY(lfs_records_decode(&text, bytes, err));
    LFS_TRY(lfs_value_from_text(&vector, &doubles, lfs_span_str(lfs_buf_str(&text)), &arena, err));
    if (lfs_value_is_null(vector))
        return lfs_fail(err, EINVAL, "it holds no vector");
    lfs_floats_from_items(out, lfs_value_bytes(vector).ptr, doubles.dimension, doubles.children[0]);
    return 0;
}

static int read_vector(float *out, const lfs_field *column, const char *path, lfs_error *err)
{
    LFS_AUTO(lfs_buf) bytes = {0};
    LFS_TRY(lfs_read_path(&bytes, path, LFS_MAX_RECORDS_BYTES, err));
    int result = lfs_has_suffix(path, ".npy") ? lfs_npy_read_floats(out, column->dimension, lfs_buf_span(&bytes), err)
                                              : read_json_vector(out, column, lfs_buf_span(&bytes), err);
    return result < 0 ? lfs_reject(err, EINVAL, "%s: %s", path, err->message) : 0;
}

static int add_near(lfs_view **view, const lfs_tree *tree, const char *flag, lfs_error *err)
{
    LFS_AUTOFREE char *column = lfs_strdup(flag);
    char *subject = column;
    strsep(&subject, "=");
    const lfs_field *field = lfs_schema_find(&tree->snapshot->schema, column);
    if (!subject || !field || !lfs_field_is_vector(field))
        return lfs_reject(err, EINVAL, "--near takes a column of vectors, an =, and a row or a file");
    LFS_AUTOFREE float *vector = lfs_alloc(field->dimension, sizeof *vector);
    lfs_query_step step = {.kind = LFS_STEP_NEAR, .text = field->path};
    bool is_vector_file = lfs_has_suffix(subject, ".npy") || lfs_has_suffix(subject, ".json");
    int result =
        is_vector_file && access(subject, F_OK) == 0 ? -ENOENT : lfs_tree_find_row_id(&step.number, tree, subject, err);
    if (result == -ENOENT && access(subject, F_OK) == 0) {
        result = read_vector(vector, field, subject, err);
        step =
            (lfs_query_step){.kind = LFS_STEP_NEAR, .text = field->path, .vector = vector, .length = field->dimension};
    }
    LFS_TRY(result);
    add_step(view, step);
    return 0;
}

static int view_of_flags(lfs_view **out, const lfs_tree *tree, const lfs_arguments *arguments, lfs_error *err)
{
    const char *rows = lfs_flag_value(arguments, "rows");
    const char *near = lfs_flag_value(arguments, "near");
    const char *first = lfs_flag_value(arguments, "first");
    lfs_query_step limit = {.kind = LFS_STEP_FIRST};
    if (lfs_flag_values(arguments, "rows")->count > 1 || lfs_flag_values(arguments, "near")->count > 1)
        return lfs_reject(err, EINVAL, "--rows and --near can each be given once");
    if (first && !lfs_parse_u64(&limit.number, lfs_span_str(first)))
        return lfs_reject(err, EINVAL, "--first takes a number of rows");
    if (rows)
        LFS_TRY(lfs_view_of_row_file(out, rows, err));
    LFS_EACH (filter, lfs_flag_values(arguments, "where"))
        add_step(out, (lfs_query_step){.kind = LFS_STEP_WHERE, .text = *filter});
    if (near)
        LFS_TRY(add_near(out, tree, near, err));
    if (first)
        add_step(out, limit);
    return 0;
}

int lfs_tree_choose_rows(lfs_tree **tree, const lfs_arguments *arguments, lfs_error *err)
{
    if (!lfs_chooses_rows(arguments))
        return 0;
    LFS_AUTOUNREF lfs_view *view = NULL;
    LFS_AUTOUNREF lfs_selection *selection = NULL;
    LFS_TRY(view_of_flags(&view, *tree, arguments, err));
    LFS_TRY(lfs_view_select(&selection, view, (*tree)->snapshot, err));
    if (selection->unknown_ids)
        return lfs_reject(err, EINVAL, "%" PRIu64 " of the row ids are not in version %" PRIu64 "%s",
                          selection->unknown_ids, (*tree)->snapshot->version.number,
                          (*tree)->snapshot->stable_row_ids ? ""
                                                            : "; in this table, updates and compaction change them");
    LFS_AUTOUNREF lfs_view *unranked = lfs_view_keeping_names(view);
    lfs_tree *chosen;
    LFS_TRY(lfs_tree_in_view(&chosen, *tree, unranked, err));
    lfs_unref(*tree);
    *tree = chosen;
    return 0;
}

int lfs_request_add_chosen_rows(json_t *request, const lfs_target *target, const lfs_arguments *arguments,
                                lfs_error *err)
{
    LFS_AUTOUNREF lfs_tree *tree = NULL;
    LFS_AUTOUNREF lfs_selection *selection = NULL;
    LFS_TRY(lfs_tree_open_head(&tree, target->dataset, target->branch, err));
    LFS_TRY(lfs_tree_choose_rows(&tree, arguments, err));
    LFS_TRY(lfs_view_select(&selection, tree->view, tree->snapshot, err));
    LFS_AUTOFREE uint64_t *rows = lfs_row_set_list(&selection->rows);
    LFS_AUTO(lfs_buf) text = {0};
    for (uint64_t i = 0; i < selection->count; i++)
        lfs_buf_printf(&text, "%" PRIu64 " ", rows[i]);
    json_object_set_new(request, "version", json_integer((json_int_t)tree->snapshot->version.number));
    json_object_set_new(request, "rows", json_string(lfs_buf_str(&text)));
    return 0;
}
