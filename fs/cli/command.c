#include "fs/cli/command.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/base/fileio.h"
#include "engine/base/text.h"
#include "fs/cli/settings.h"

enum {
    VERSION_FLAG = 256,
    FIRST_LONG,
    HELP_COLUMN = 26
};

/* The linker gathers what LFS_REGISTER_COMMAND defines between these two. */
extern lfs_listed_command __start_lancefs_commands[], __stop_lancefs_commands[];

static int by_position(const void *a, const void *b)
{
    return LFS_COMPARE(((const lfs_listed_command *)a)->position, ((const lfs_listed_command *)b)->position);
}

const lfs_command *lfs_command_at(size_t index)
{
    size_t count =
        ((uintptr_t)__stop_lancefs_commands - (uintptr_t)__start_lancefs_commands) / sizeof(lfs_listed_command);
    lfs_sort(__start_lancefs_commands, count, sizeof(lfs_listed_command), by_position);
    return index < count ? __start_lancefs_commands[index].command : NULL;
}

const lfs_command *lfs_command_named(const char *name)
{
    for (size_t i = 0;; i++) {
        const lfs_command *command = lfs_command_at(i);
        if (!command || strcmp(command->name, name) == 0)
            return command;
    }
}

lfs_span lfs_operand_name(const lfs_command *command, size_t position)
{
    for (const char *at = command->operands;; position--) {
        at += strspn(at, " []");
        size_t length = *at == '-' ? 0 : strcspn(at, " []"); /* flags follow the operands */
        if (!position || !length)
            return lfs_span_of(at, length);
        at += length;
    }
}

const lfs_strings *lfs_flag_values(const lfs_arguments *arguments, const char *name)
{
    static const lfs_strings none;
    LFS_EACH_FLAG (flag, arguments->command)
        if (strcmp(flag->name, name) == 0)
            return &arguments->values[flag - arguments->command->flags];
    return &none;
}

const char *lfs_flag_value(const lfs_arguments *arguments, const char *name)
{
    const lfs_strings *values = lfs_flag_values(arguments, name);
    return values->count ? values->items[values->count - 1] : NULL;
}

const char *lfs_operand(const lfs_arguments *arguments, size_t position)
{
    return position < arguments->operand_count ? arguments->operands[position] : NULL;
}

int lfs_read_input(lfs_buf *out, const char *path, size_t limit, lfs_error *err)
{
    return strcmp(path, "-") == 0 ? lfs_fd_read_all(out, STDIN_FILENO, limit, err)
                                  : lfs_read_path(out, path, limit, err);
}

const char *lfs_input_label(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

int lfs_usage_error(const lfs_command *command, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "lancefs %s: ", command->name);
    vfprintf(stderr, format, args);
    fprintf(stderr, "\nusage: lancefs %s %s\nSee `lancefs %s --help`.\n", command->name, command->operands,
            command->name);
    va_end(args);
    return LFS_EXIT_USAGE;
}

static void print_mount_options(void)
{
    printf("\nOPTS, separated by commas; the generic options of mount(8) are also accepted:\n");
    for (size_t i = 0; lfs_option_at(i); i++) {
        const lfs_option *option = lfs_option_at(i);
        int width = printf("  %s%s%s", option->name, option->value ? "=" : "", option->value ?: "");
        printf("%*s%s\n", LFS_MAX(HELP_COLUMN - width, 2), "", option->help);
    }
}

static void print_help(const lfs_command *command)
{
    printf("usage: lancefs %s %s\n\n%s.\n", command->name, command->operands, command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    if (strstr(command->operands, "TARGET"))
        printf("\nTARGET is a dataset's or branch's directory inside a mount, or a dataset's path or URI.\n");
    printf("\n");
    LFS_EACH_FLAG (flag, command) {
        int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
        width += printf("--%s%s%s", flag->name, flag->value ? " " : "", flag->value ?: "");
        printf("%*s%s\n", LFS_MAX(HELP_COLUMN - width, 2), "", flag->help);
    }
    printf("%-*s%s\n", HELP_COLUMN, "  -h, --help", "show this help");
    if (strcmp(command->name, "mount") == 0)
        print_mount_options();
}

static void lfs_arguments_clear(lfs_arguments *arguments)
{
    for (size_t i = 0; i < LFS_MAX_FLAGS; i++)
        lfs_strings_clear(&arguments->values[i]);
    lfs_strings_clear(&arguments->option_lists);
}

/* These two return an exit status, or -1 to go on. */
static int check_operands(const lfs_arguments *arguments)
{
    const lfs_command *command = arguments->command;
    if (arguments->operand_count > command->most)
        return lfs_usage_error(command, "unexpected argument '%s'", arguments->operands[command->most]);
    if (arguments->operand_count >= command->fewest)
        return -1;
    lfs_span name = lfs_operand_name(command, arguments->operand_count);
    return lfs_usage_error(command, "%.*s is missing", LFS_SPAN_ARGS(name));
}

static int parse(lfs_arguments *arguments, int argc, char **argv)
{
    const lfs_command *command = arguments->command;
    struct option options[LFS_MAX_FLAGS + 3] = {0};
    LFS_AUTO(lfs_buf) letters = {0};
    lfs_buf_add_str(&letters, ":h");
    size_t count = 0;
    LFS_EACH_FLAG (flag, command) {
        options[count] = (struct option){.name = flag->name,
                                         .has_arg = flag->value ? required_argument : no_argument,
                                         .val = flag->letter ?: FIRST_LONG + (int)count};
        count++;
        if (flag->letter)
            lfs_buf_printf(&letters, "%c%s", flag->letter, flag->value ? ":" : "");
    }
    options[count] = (struct option){.name = "help", .val = 'h'};
    options[count + 1] = (struct option){.name = "version", .val = VERSION_FLAG};
    optind = 0; /* the mount helper has used getopt already */
    for (int found; (found = getopt_long(argc, argv, lfs_buf_str(&letters), options, NULL)) != -1;) {
        if (found == 'h') {
            print_help(command);
            return 0;
        }
        if (found == VERSION_FLAG)
            return lfs_print_version();
        if (found == ':')
            return lfs_usage_error(command, "%s needs a value", argv[optind - 1]);
        if (found == '?')
            return optopt && optopt < VERSION_FLAG ? lfs_usage_error(command, "unknown option -%c", optopt)
                                                   : lfs_usage_error(command, "unknown option %s", argv[optind - 1]);
        for (size_t i = 0; i < count; i++)
            if (options[i].val == found)
                LFS_PUSH(&arguments->values[i], lfs_strdup(command->flags[i].value ? optarg : ""));
        if (found == 'o')
            LFS_PUSH(&arguments->option_lists, lfs_strdup(optarg));
    }
    arguments->operands = argv + optind;
    arguments->operand_count = (size_t)(argc - optind);
    return check_operands(arguments);
}

/* Names in it come from datasets, and must not drive the terminal. */
static void print_failure(const lfs_command *command, lfs_error *err)
{
    for (char *c = err->message; *c; c++)
        if (*c != '\n' && *c != '\t')
            memset(c, '?', lfs_control_character_length(c));
    fprintf(stderr, "lancefs %s: %s\n", command->name, err->message);
}

int lfs_command_main(const lfs_command *command, int argc, char **argv)
{
    LFS_AUTO(lfs_arguments) arguments = {.command = command};
    LFS_AUTO(lfs_settings) checked = {0};
    lfs_error err = {0};
    int result = parse(&arguments, argc, argv);
    if (result >= 0)
        return result;
    if (lfs_settings_parse(&checked, &arguments.option_lists, &err) < 0)
        return lfs_usage_error(command, "%s", err.message);
    result = command->run(&arguments, &err);
    if (result >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        result = lfs_fail_errno(&err, "cannot write the output");
    if (result >= 0)
        return result;
    print_failure(command, &err);
    return err.rejected ? LFS_EXIT_REJECTED : LFS_EXIT_FAILED;
}

int lfs_print_version(void)
{
    puts("lancefs " LANCEFS_VERSION);
    return 0;
}

void lfs_print_text(const lfs_buf *text)
{
    if (text->len)
        fwrite(text->ptr, 1, text->len, stdout);
}

void lfs_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY);
    putchar('\n');
}
