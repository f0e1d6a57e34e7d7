#include "fs/cli/complete.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/text.h"
#include "engine/table/refs/refs.h"
#include "fs/cli/target.h"

enum {
    PATIENCE_SECONDS = 5
};

typedef struct {
    lfs_arguments arguments; /* of which only the command and -o are set */
    const char *target;
    size_t operand_count;
    const char *typed;
    size_t kept; /* how much of `typed` goes before each candidate, such as --branch= */
} line;

static void line_clear(line *so_far)
{
    lfs_strings_clear(&so_far->arguments.option_lists);
}

static void offer(const line *so_far, const char *candidate, const char *description)
{
    if (lfs_after_prefix(candidate, so_far->typed + so_far->kept))
        printf("%.*s%s%s%s\n", (int)so_far->kept, so_far->typed, candidate, description ? "\t" : "", description ?: "");
}

/* A name from storage goes onto a command line, so it may have only what Lance allows in one. */
static bool is_plain(const char *name)
{
    while (isalnum((unsigned char)*name) || (unsigned char)*name > 0x7F || (*name && strchr("._-/", *name)))
        name++;
    return !*name;
}

static void offer_names(const line *so_far, lfs_dataset *dataset, lfs_ref_kind kind)
{
    LFS_AUTO(lfs_strings) names = {0};
    lfs_error ignored;
    lfs_ref_list(&names, dataset, kind, &ignored);
    LFS_EACH (name, &names)
        if (is_plain(*name))
            offer(so_far, *name, kind == LFS_TAG ? "tag" : "branch");
}

static void offer_refs(const line *so_far, bool tags, bool branches)
{
    LFS_AUTO(lfs_target) target = {0};
    lfs_error ignored;
    const char *spelling = so_far->target ?: ".", *home = getenv("HOME");
    LFS_AUTOFREE char *expanded = home && lfs_after_prefix(spelling, "~/") ? lfs_path_join(home, spelling + 2) : NULL;
    alarm(PATIENCE_SECONDS); /* the shell waits, and a server may not answer */
    if (lfs_target_open(&target, &so_far->arguments, expanded ?: spelling, &ignored) < 0)
        return;
    if (branches)
        offer(so_far, "main", "branch");
    if (tags)
        offer_names(so_far, target.dataset, LFS_TAG);
    if (branches)
        offer_names(so_far, target.dataset, LFS_BRANCH);
}

static void offer_mount_options(line *so_far)
{
    const char *comma = strrchr(so_far->typed, ',');
    so_far->kept = comma ? (size_t)(comma + 1 - so_far->typed) : so_far->kept;
    for (size_t i = 0; lfs_option_at(i); i++) {
        const lfs_option *option = lfs_option_at(i);
        LFS_AUTOFREE char *text = lfs_format("%s%s", option->name, option->value ? "=" : "");
        offer(so_far, text, option->help);
    }
}

static void offer_words(const line *so_far, char *alternatives)
{
    while (alternatives) {
        const char *word = strsep(&alternatives, "|");
        if (islower((unsigned char)*word))
            offer(so_far, word, NULL);
    }
}

/* `kind` is what help calls the value. Words in lower case, such as add|drop, stand for themselves. */
static void offer_values(line *so_far, lfs_span kind)
{
    LFS_AUTOFREE char *name = lfs_strndup((const char *)kind.ptr, kind.len);
    if (strcmp(name, "OPTS") == 0)
        offer_mount_options(so_far);
    else if (strcmp(name, "REF") == 0 || strcmp(name, "tag") == 0)
        offer_refs(so_far, true, *name == 'R');
    else if (strcmp(name, "BRANCH") == 0 || strcmp(name, "branch") == 0)
        offer_refs(so_far, false, true);
    else if (strcmp(name, "TARGET") == 0 || strcmp(name, "SOURCE") == 0 || strcmp(name, "DIR") == 0 ||
             strcmp(name, "DESTINATION") == 0)
        puts(":directories");
    else if (lfs_after_prefix(name, "FILE") || lfs_after_prefix(name, "PATH") || strcmp(name, "DIR|FILE") == 0)
        puts(":files");
    else if (strchr(name, '|'))
        offer_words(so_far, name);
}

/* A NAME is that of what the flag or the command is about. */
static lfs_span kind_of(lfs_span value, const char *owner)
{
    return lfs_span_is(value, "NAME") ? lfs_span_str(owner) : value;
}

/* The flag that `word` is, if it takes a value. */
static const lfs_flag *flag_with_value(const lfs_command *command, const char *word)
{
    const char *name = lfs_after_prefix(word, "--");
    LFS_EACH_FLAG (flag, command)
        if (flag->value && (name ? lfs_span_is(lfs_span_of(name, strcspn(name, "=")), flag->name)
                                 : word[0] == '-' && word[1] && word[1] == flag->letter && !word[2]))
            return flag;
    return NULL;
}

/* Returns the flag whose value is being typed, if any. */
static const lfs_flag *read_words(line *so_far, size_t count, char **words)
{
    const lfs_command *command = so_far->arguments.command;
    for (size_t i = 0; i < count; i++) {
        const lfs_flag *flag = flag_with_value(command, words[i]);
        const char *equals = strchr(words[i], '=');
        if (flag && !equals)
            i++;
        if (i == count)
            return flag;
        if (flag && flag->letter == 'o')
            LFS_PUSH(&so_far->arguments.option_lists, lfs_strdup(equals ? equals + 1 : words[i]));
        if (flag || *words[i] == '-')
            continue;
        lfs_span operand = lfs_operand_name(command, so_far->operand_count);
        if (lfs_span_is(operand, "TARGET") || lfs_span_is(operand, "SOURCE"))
            so_far->target = words[i];
        so_far->operand_count++;
    }
    const char *equals = strchr(so_far->typed, '=');
    const lfs_flag *flag = equals ? flag_with_value(command, so_far->typed) : NULL;
    so_far->kept = flag ? (size_t)(equals + 1 - so_far->typed) : 0;
    return flag;
}

static void offer_flags(const line *so_far)
{
    LFS_EACH_FLAG (flag, so_far->arguments.command) {
        LFS_AUTOFREE char *text = lfs_format("--%s", flag->name);
        offer(so_far, text, flag->help);
    }
    offer(so_far, "--help", "show the help");
}

static void offer_commands(const line *so_far)
{
    for (size_t i = 0; lfs_command_at(i); i++)
        offer(so_far, lfs_command_at(i)->name, lfs_command_at(i)->summary);
    if (*so_far->typed == '-') {
        offer(so_far, "--help", "list the commands");
        offer(so_far, "--version", "show the release");
    }
}

int lfs_complete(size_t count, char **words)
{
    const lfs_command *command = count > 1 ? lfs_command_named(words[0]) : NULL;
    LFS_AUTO(line) so_far = {.arguments.command = command, .typed = count ? words[count - 1] : ""};
    bool is_topic = count == 2 && strcmp(words[0], "help") == 0;
    if (count < 2 || is_topic)
        offer_commands(&so_far);
    if (is_topic)
        offer(&so_far, "views", "The directories that filter and search");
    if (!command)
        return 0;
    const lfs_flag *flag = read_words(&so_far, count - 2, words + 1);
    if (flag)
        offer_values(&so_far, kind_of(lfs_span_str(flag->value), flag->name));
    else if (*so_far.typed == '-')
        offer_flags(&so_far);
    else
        offer_values(&so_far, kind_of(lfs_operand_name(command, so_far.operand_count), command->name));
    return 0;
}
