#include "fs/cli/change_text.h"

#include "engine/base/text.h"

enum {
    LONGEST_SHORT_TEXT = 200,
    CONTEXT_BYTES = 40,        /* of a long line, around the part that differs */
    MOST_LINE_PAIRS = 4 << 20, /* beyond this, lines that stayed between two changes are listed too */
    FIRST_ACCENT = 0x300,      /* with these, one letter has two spellings that look the same */
    LAST_ACCENT = 0x36F
};

typedef struct {
    uint32_t code;
    size_t length;
} character;

/* A byte that is not UTF-8 counts as a control character. */
static character character_at(lfs_span text, size_t at)
{
    size_t length = lfs_utf8_char_length(lfs_span_of(text.ptr + at, text.len - at));
    if (length <= 1)
        return (character){.code = length ? text.ptr[at] : 0, .length = 1};
    uint32_t code = text.ptr[at] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++)
        code = code << 6 | (text.ptr[at + i] & 0x3FU);
    return (character){.code = code, .length = length};
}

static bool is_invisible(uint32_t code)
{
    static const uint32_t ranges[][2] = {{0, 0x1F},        {0x7F, 0xA0},     {0xAD, 0xAD},      {0x61C, 0x61C},
                                         {0x180E, 0x180E}, {0x2000, 0x200F}, {0x2028, 0x202F},  {0x205F, 0x206F},
                                         {0xFE00, 0xFE0F}, {0xFEFF, 0xFEFF}, {0xE0000, 0xE01EF}};
    for (size_t i = 0; i < LFS_COUNT(ranges) && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1])
            return true;
    return false;
}

static bool is_deceptive(uint32_t code)
{
    return is_invisible(code) || (code >= FIRST_ACCENT && code <= LAST_ACCENT);
}

static void add_characters(lfs_buf *out, lfs_span text, bool is_quoted)
{
    for (size_t at = 0; at < text.len;) {
        character next = character_at(text, at);
        bool is_escaped = is_quoted ? is_deceptive(next.code) : is_invisible(next.code);
        if (is_quoted && (next.code == '"' || next.code == '\\'))
            lfs_buf_add_str(out, "\\");
        if (!is_escaped)
            lfs_buf_add(out, text.ptr + at, next.length);
        else if (next.length == 1)
            lfs_buf_printf(out, "\\x%02x", text.ptr[at]);
        else
            lfs_buf_printf(out, "\\u{%" PRIx32 "}", next.code);
        at += next.length;
    }
}

void lfs_add_visible(lfs_buf *out, lfs_span text)
{
    add_characters(out, text, false);
}

static bool contains(lfs_span text, const char *part)
{
    return text.len && memmem(text.ptr, text.len, part, strlen(part));
}

static bool needs_quotes(lfs_span text)
{
    if (!text.ptr)
        return false;
    for (size_t at = 0; at < text.len; at += character_at(text, at).length)
        if (is_deceptive(character_at(text, at).code))
            return true;
    return !text.len || text.ptr[0] == ' ' || text.ptr[text.len - 1] == ' ' || lfs_span_is(text, "null") ||
           contains(text, " -> ");
}

static void add_text(lfs_buf *out, lfs_span text, bool is_quoted)
{
    const char *quote = is_quoted && text.ptr ? "\"" : "";
    lfs_buf_add_str(out, quote);
    add_characters(out, text.ptr ? text : lfs_span_str("null"), is_quoted);
    lfs_buf_add_str(out, quote);
}

void lfs_add_short_change(lfs_buf *out, lfs_span from, lfs_span to)
{
    bool is_quoted = needs_quotes(from) || needs_quotes(to);
    add_text(out, from, is_quoted);
    lfs_buf_add_str(out, " -> ");
    add_text(out, to, is_quoted);
}

typedef LFS_VEC(lfs_span) lines;

/* A text that ends in a newline has an empty last line, so that losing the newline shows. */
static lines split_lines(lfs_span text)
{
    lines all = {0};
    size_t start = 0;
    for (size_t at = 0; text.ptr && at <= text.len; at++) {
        if (at < text.len && text.ptr[at] != '\n')
            continue;
        LFS_PUSH(&all, lfs_span_of(text.ptr + start, at - start));
        start = at + 1;
    }
    return all;
}

static bool is_inside_character(lfs_span text, size_t at)
{
    return at < text.len && (text.ptr[at] & 0xC0) == 0x80;
}

/* Leaves out all but a little of what the line has in common with `other`, at both ends. */
static void add_line(lfs_buf *out, char sign, size_t index, lfs_span line, lfs_span other)
{
    size_t shorter = LFS_MAX(line.len, other.len) > LONGEST_SHORT_TEXT ? LFS_MIN(line.len, other.len) : 0;
    size_t head = 0, tail = 0;
    while (head < shorter && line.ptr[head] == other.ptr[head])
        head++;
    while (head + tail < shorter && line.ptr[line.len - 1 - tail] == other.ptr[other.len - 1 - tail])
        tail++;
    size_t start = head - LFS_MIN(head, CONTEXT_BYTES), end = line.len - tail + LFS_MIN(tail, CONTEXT_BYTES);
    while (start && is_inside_character(line, start))
        start--;
    while (is_inside_character(line, end))
        end++;
    lfs_span shown = lfs_span_of(line.ptr + start, end - start);
    lfs_buf_printf(out, "%8zu %c %s", index + 1, sign, start ? "..." : "");
    add_text(out, shown, needs_quotes(line) || needs_quotes(other));
    lfs_buf_add_str(out, end < line.len ? "...\n" : "\n");
}

/* The lines from `start` up to `end`, on each side. */
typedef struct {
    size_t start[2], end[2];
} stretch;

static void add_stretch(lfs_buf *out, const lines sides[2], stretch changed)
{
    bool is_line_for_line = changed.end[0] - changed.start[0] == changed.end[1] - changed.start[1];
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = changed.start[side]; i < changed.end[side]; i++) {
            size_t opposite = changed.start[!side] + (i - changed.start[side]);
            lfs_span other = is_line_for_line ? sides[!side].items[opposite] : (lfs_span){0};
            add_line(out, side ? '+' : '-', i, sides[side].items[i], other);
        }
    }
}

static bool same_line(const lines sides[2], size_t from, size_t to)
{
    return lfs_span_equal(sides[0].items[from], sides[1].items[to]);
}

/* Keeps the longest sequence of lines that both sides have, and lists the rest. */
static void add_differing_lines(lfs_buf *out, const lines sides[2], stretch all)
{
    size_t height = all.end[0] - all.start[0], width = all.end[1] - all.start[1], stride = width + 1;
    if (!height || !width || height > MOST_LINE_PAIRS / width) {
        add_stretch(out, sides, all);
        return;
    }
    LFS_AUTOFREE uint16_t *kept = lfs_alloc((height + 1) * stride, sizeof *kept); /* from each pair of lines on */
    for (size_t i = height; i--;) {
        for (size_t j = width; j--;) {
            uint16_t *here = &kept[i * stride + j];
            bool is_same = same_line(sides, all.start[0] + i, all.start[1] + j);
            *here = is_same ? here[stride + 1] + 1 : LFS_MAX(here[stride], here[1]);
        }
    }
    stretch changed = all;
    for (size_t i = 0, j = 0; i < height && j < width;) {
        size_t from = all.start[0] + i, to = all.start[1] + j;
        if (same_line(sides, from, to)) {
            add_stretch(out, sides, (stretch){.start = {changed.start[0], changed.start[1]}, .end = {from, to}});
            changed.start[0] = from + 1;
            changed.start[1] = to + 1;
            i++;
            j++;
        } else if (kept[(i + 1) * stride + j] >= kept[i * stride + j + 1]) {
            i++;
        } else {
            j++;
        }
    }
    add_stretch(out, sides, changed);
}

static bool is_short(lfs_span text)
{
    return text.len <= LONGEST_SHORT_TEXT && !contains(text, "\n");
}

void lfs_add_change(lfs_buf *out, lfs_span from, lfs_span to)
{
    if (is_short(from) && is_short(to)) {
        lfs_buf_add_str(out, " ");
        lfs_add_short_change(out, from, to);
        lfs_buf_add_str(out, "\n");
        return;
    }
    lfs_buf_printf(out, "%s%s\n", from.ptr ? "" : ", which was null", to.ptr ? "" : ", which is null now");
    LFS_AUTOFREE lines before = split_lines(from), after = split_lines(to);
    /* Beside a null, the newline that ends a text is no change of its own. */
    lines *only = !from.ptr ? &after : !to.ptr ? &before : NULL;
    if (only && only->count && !only->items[only->count - 1].len)
        only->count--;
    const lines sides[2] = {before, after};
    size_t shorter = LFS_MIN(before.count, after.count), head = 0, tail = 0;
    while (head < shorter && same_line(sides, head, head))
        head++;
    while (head + tail < shorter && same_line(sides, before.count - 1 - tail, after.count - 1 - tail))
        tail++;
    add_differing_lines(out, sides, (stretch){.start = {head, head}, .end = {before.count - tail, after.count - tail}});
}
