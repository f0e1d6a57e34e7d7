/* Commands, and what they share: arguments, output and exit status. Each command is a file that defines one
 * lfs_command and registers it. */
#pragma once

#include "engine/base/json.h"

enum {
    LFS_EXIT_FAILED = 1,
    LFS_EXIT_USAGE = 2,
    LFS_EXIT_REJECTED = 3,
    LFS_MAX_FLAGS = 12
};

typedef struct {
    const char *name;  /* long, without dashes */
    char letter;       /* or 0 */
    const char *value; /* what help calls it; NULL if it takes none */
    const char *help;
} lfs_flag;

#define LFS_FLAG_JSON                                                                                                  \
    {                                                                                                                  \
        .name = "json", .help = "report as JSON"                                                                       \
    }
#define LFS_FLAG_OPTIONS                                                                                               \
    {                                                                                                                  \
        .name = "options", .letter = 'o', .value = "OPTS", .help = "options as for mount, where TARGET is not mounted" \
    }
#define LFS_FLAG_BRANCH                                                                                                \
    {                                                                                                                  \
        .name = "branch", .letter = 'b', .value = "NAME", .help = "work on this branch"                                \
    }
#define LFS_FLAG_MESSAGE                                                                                               \
    {                                                                                                                  \
        .name = "message", .letter = 'm', .value = "MESSAGE", .help = "the commit message"                             \
    }

typedef struct lfs_command lfs_command;

typedef struct {
    const lfs_command *command;
    char **operands;
    size_t operand_count;
    lfs_strings values[LFS_MAX_FLAGS]; /* per flag: each that was given; "" for one that takes none */
    lfs_strings option_lists;          /* every -o */
} lfs_arguments;

struct lfs_command {
    const char *name;
    const char *operands; /* as the usage line shows them */
    size_t fewest, most;  /* operands */
    const char *summary;  /* one line */
    const char *details;  /* may be NULL */
    lfs_flag flags[LFS_MAX_FLAGS];
    /* A failure's message is printed, and it exits with 3 if `rejected`, and otherwise 1. A positive result is an
     * exit status, for which the command has printed what there is to say. */
    int (*run)(const lfs_arguments *arguments, lfs_error *err);
};

typedef struct {
    const lfs_command *command;
    int position;
} lfs_listed_command;

/* Help lists the commands by `position`. */
#define LFS_REGISTER_COMMAND(command, position)                                                                        \
    static lfs_listed_command listed_command __attribute__((used, section("lancefs_commands"))) = {&(command), position}

/* The commands in the order of the help, and NULL after the last. */
const lfs_command *lfs_command_at(size_t index);
/* NULL if there is none. */
const lfs_command *lfs_command_named(const char *name);
/* `flag` points to each of a command's flags in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses): `flag` is a name being declared
#define LFS_EACH_FLAG(flag, command)                                                                                   \
    for (const lfs_flag *flag = (command)->flags; flag < (command)->flags + LFS_MAX_FLAGS && flag->name; flag++)
// NOLINTEND(bugprone-macro-parentheses)
/* What the usage line calls an operand, such as REF or add|drop; empty if it has no such operand. */
lfs_span lfs_operand_name(const lfs_command *command, size_t position);

/* The last that was given, or NULL. */
const char *lfs_flag_value(const lfs_arguments *arguments, const char *name);
const lfs_strings *lfs_flag_values(const lfs_arguments *arguments, const char *name);
const char *lfs_operand(const lfs_arguments *arguments, size_t position);
/* Reads the file that an argument names; "-" is standard input. */
int lfs_read_input(lfs_buf *out, const char *path, size_t limit, lfs_error *err);
/* What a message calls that file. */
const char *lfs_input_label(const char *path);
/* Prints the complaint and where help is. Returns LFS_EXIT_USAGE. */
int lfs_usage_error(const lfs_command *command, const char *format, ...) LFS_PRINTF(2, 3);
/* `argv[0]` is the command's name. Returns the exit status. */
int lfs_command_main(const lfs_command *command, int argc, char **argv);

/* Returns the exit status. */
int lfs_print_version(void);
void lfs_print_json(const json_t *value);
void lfs_print_text(const lfs_buf *text);
