#include "fs/cli/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <strings.h>
#include <syslog.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/base/fileio.h"
#include "engine/base/text.h"
#include "engine/tree/rule.h"

#define DEFAULT_CACHE_SIZE ((uint64_t)10 << 30)

enum {
    SMALLEST_MEMORY = 16 << 20
};

void lfs_settings_clear(lfs_settings *settings)
{
    lfs_strings_clear(&settings->engine.store.allow_external);
    lfs_strings_clear(&settings->fuse_options);
    lfs_strings_clear(&settings->for_commands);
    lfs_arena_clear(&settings->arena);
}

/* Returns what follows the number, or NULL. */
static const char *parse_number(double *out, const char *text)
{
    char *end;
    *out = strtod(text, &end);
    return end > text && (size_t)(end - text) == strspn(text, "0123456789.") ? end : NULL;
}

bool lfs_parse_duration(int64_t *out, const char *text)
{
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"ms", 0.001}, {"m", 60}, {"h", 3600}, {"d", 86400}, {"w", 604800}};
    double number;
    const char *suffix = parse_number(&number, text);
    for (size_t i = 0; suffix && i < LFS_COUNT(units); i++) {
        if (strcmp(suffix, units[i].suffix) == 0 && number * units[i].seconds < 4e9) {
            *out = (int64_t)(number * units[i].seconds * (double)LFS_SECOND);
            return true;
        }
    }
    return false;
}

bool lfs_parse_size(uint64_t *out, const char *text)
{
    static const char units[] = "KMGT";
    double number;
    const char *suffix = parse_number(&number, text);
    if (!suffix)
        return false;
    const char *unit = *suffix ? strchr(units, toupper((unsigned char)*suffix)) : NULL;
    if (unit) {
        number *= (double)((uint64_t)1024 << (10 * (unit - units)));
        suffix += 1 + (suffix[1] == 'i');
    }
    if ((*suffix && strcasecmp(suffix, "B") != 0) || number > 1e18)
        return false;
    *out = (uint64_t)number;
    return true;
}

static int set_path(const char **out, lfs_settings *settings, const char *value, lfs_error *err)
{
    LFS_AUTOFREE char *path = NULL;
    /* One that cannot be reached fails when it is used, if it ever is. */
    if (lfs_canonical_path(&path, value, err) < 0 && *value != '/')
        return lfs_error_result(err);
    *out = lfs_arena_str(&settings->arena, lfs_span_str(path ?: value));
    return 0;
}

static int set_duration(int64_t *out, const char *value, lfs_error *err)
{
    return lfs_parse_duration(out, value) ? 0 : lfs_fail(err, EINVAL, "give a number of seconds");
}

static int set_if_no(bool *out, const char *value, lfs_error *err)
{
    *out = strcmp(value, "no") == 0;
    return *out || strcmp(value, "yes") == 0 ? 0 : lfs_fail(err, EINVAL, "give yes or no");
}

static int set_name_rule(lfs_settings *settings, const char *value, lfs_error *err)
{
    settings->engine.name_rule = value;
    return lfs_rule_parse(&(lfs_rule){0}, value, &(lfs_schema){0}, &settings->arena, err) == -EINVAL ? -EINVAL : 0;
}

static int set_log_level(lfs_settings *settings, const char *value, lfs_error *err)
{
    static const char *const names[] = {
        [LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_INFO] = "info", [LOG_DEBUG] = "debug"};
    for (settings->log_level = 0; settings->log_level < (int)LFS_COUNT(names); settings->log_level++)
        if (lfs_same_text(names[settings->log_level], value))
            return 0;
    return lfs_fail(err, EINVAL, "the levels are error, warning, info and debug");
}

typedef enum {
    READ_ONLY,
    READ_WRITE,
    NAME,
    FILES,
    SUBDIR,
    ROWS,
    REFRESH,
    AUTOCOMMIT,
    AUTOCOMMIT_MAX,
    AUTOCOMPACT,
    STATE_DIR,
    CACHE_DIR,
    CACHE_SIZE,
    PREFETCH,
    CORE_SHARING,
    MEMORY,
    ALLOW_EXTERNAL,
    ENDPOINT,
    REGION,
    PROFILE,
    ANONYMOUS,
    COMMIT,
    LOG,
    ALLOW_OTHER,
    ALLOW_ROOT,
    AUTO_UNMOUNT,
    OPTION_COUNT
} option_id;

static const lfs_option known[OPTION_COUNT] = {
    [READ_ONLY] = {"ro", NULL, "read-only, which also makes opening files faster"},
    [READ_WRITE] = {"rw", NULL, "writable (the default)"},
    [NAME] = {"name", "RULE", "name files by a column, or a template such as {label}/{id}.jpg"},
    [FILES] = {"files", "COLUMNS", "also list these columns as files, such as caption:label"},
    [SUBDIR] = {"subdir", "PATH", "mount only this, such as tags/v1/image", true},
    [ROWS] = {"rows", "FILE", "show only these row ids, one a line, in this order; read-only", true},
    [REFRESH] = {"refresh", "SECONDS", "how soon others' commits show (1 on a disk, 10 remotely)"},
    [AUTOCOMMIT] = {"autocommit", "SECONDS", "commit after this much quiet", true},
    [AUTOCOMMIT_MAX] = {"autocommit_max", "SECONDS", "and commit finished files this often, even with no quiet", true},
    [AUTOCOMPACT] = {"autocompact", NULL, "after a commit, join small fragments once there are many"},
    [STATE_DIR] = {"state_dir", "DIR", "where staged work is kept ($XDG_STATE_HOME/lancefs)"},
    [CACHE_DIR] = {"cache_dir", "DIR", "where the disk cache is ($XDG_CACHE_HOME/lancefs)"},
    [CACHE_SIZE] = {"cache_size", "SIZE", "its limit (10G); 0 turns it off"},
    [PREFETCH] = {"prefetch", "no", "read nothing before it is asked for"},
    [CORE_SHARING] = {"core_sharing", "no", "never move the daemon to the core of a busy program", true},
    [MEMORY] = {"memory", "SIZE", "the daemon's memory budget (512M)"},
    [ALLOW_EXTERNAL] = {"allow_external", "PREFIX",
                        "let the dataset refer to files under this path or URI; repeatable"},
    [ENDPOINT] = {"endpoint", "URL", "an S3-compatible server, or another address for Google or Azure"},
    [REGION] = {"region", "NAME", "the S3 region"},
    [PROFILE] = {"profile", "NAME", "the AWS profile"},
    [ANONYMOUS] = {"anonymous", NULL, "send no credentials"},
    [COMMIT] = {"commit", "unsafe", "write to a store that has no conditional writes"},
    [LOG] = {"log", "LEVEL", "error, warning, info (the default) or debug", true},
    [ALLOW_OTHER] = {"allow_other", NULL, "let all users read it", true},
    [ALLOW_ROOT] = {"allow_root", NULL, "let root use it", true},
    [AUTO_UNMOUNT] = {"auto_unmount", NULL, "unmount if the daemon is killed", true},
};

/* Leaves in *value the spelling that means the same from any directory. */
static int set_option(lfs_settings *settings, option_id id, const char **value, lfs_error *err)
{
    lfs_options *engine = &settings->engine;
    uint64_t size;
    char *prefix;
    switch (id) {
    case READ_ONLY:
    case READ_WRITE:
        engine->read_only = id == READ_ONLY;
        return 0;
    case NAME:
        return set_name_rule(settings, *value, err);
    case FILES:
        engine->listed_columns = *value;
        return 0;
    case SUBDIR:
        settings->subdir = *value;
        return 0;
    case ROWS:
        settings->rows_file = *value;
        return 0;
    case REFRESH:
        engine->has_refresh = true;
        return set_duration(&engine->refresh, *value, err);
    case AUTOCOMMIT:
        return set_duration(&settings->autocommit, *value, err);
    case AUTOCOMMIT_MAX:
        return set_duration(&settings->autocommit_max, *value, err);
    case AUTOCOMPACT:
        settings->autocompact = true;
        return 0;
    case STATE_DIR:
        LFS_TRY(set_path(value, settings, *value, err));
        engine->state_dir = *value;
        return 0;
    case CACHE_DIR:
        LFS_TRY(set_path(value, settings, *value, err));
        engine->store.cache_dir = *value;
        return 0;
    case CACHE_SIZE:
        return lfs_parse_size(&engine->store.cache_size, *value)
                   ? 0
                   : lfs_fail(err, EINVAL, "give a size such as 500M or 20G");
    case PREFETCH:
        return set_if_no(&engine->store.never_guesses, *value, err);
    case CORE_SHARING:
        return set_if_no(&settings->keeps_own_core, *value, err);
    case MEMORY:
        if (!lfs_parse_size(&size, *value) || size < SMALLEST_MEMORY)
            return lfs_fail(err, EINVAL, "give a size of at least 16M");
        engine->memory = size;
        return 0;
    case ALLOW_EXTERNAL:
        LFS_TRY(lfs_uri_canonical(&prefix, *value, err));
        LFS_PUSH(&engine->store.allow_external, prefix);
        *value = prefix;
        return 0;
    case ENDPOINT:
        engine->store.endpoint = *value;
        return 0;
    case REGION:
        engine->store.region = *value;
        return 0;
    case PROFILE:
        engine->store.profile = *value;
        return 0;
    case ANONYMOUS:
        engine->store.anonymous = true;
        return 0;
    case COMMIT:
        engine->store.allow_unsafe_commit = true;
        return strcmp(*value, "unsafe") == 0 ? 0 : lfs_fail(err, EINVAL, "the only value is unsafe");
    case LOG:
        return set_log_level(settings, *value, err);
    case ALLOW_OTHER:
    case ALLOW_ROOT:
        LFS_PUSH(&settings->fuse_options, lfs_strdup("default_permissions"));
        __attribute__((fallthrough));
    case AUTO_UNMOUNT:
        LFS_PUSH(&settings->fuse_options, lfs_strdup(known[id].name));
        return 0;
    case OPTION_COUNT:
        break;
    }
    return 0;
}

/* A pattern that ends in '=' or '-' is a prefix. */
static bool is_among(const char *option, const char *patterns)
{
    for (const char *at = patterns; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        if (strncmp(option, at, length) == 0 && (!option[length] || strchr("=-", at[length - 1])))
            return true;
        at += length;
    }
    return false;
}

/* What mount(8) and systemd act on themselves, and what means nothing here. */
static const char ignored_options[] =
    "defaults auto noauto nofail _netdev user user= users nouser owner noowner group nogroup x- X- comment= atime "
    "noatime relatime norelatime strictatime nostrictatime diratime nodiratime lazytime nolazytime iversion noiversion "
    "nomand silent loud symfollow nonempty";
static const char other_fuse_options[] = "default_permissions debug fsname= suid nosuid dev nodev exec noexec sync "
                                         "async dirsync context= fscontext= defcontext= rootcontext=";

/* OPTION_COUNT if it is not in the table. */
static option_id id_of(const char *option)
{
    option_id id = 0;
    while (id < OPTION_COUNT && !lfs_span_is(lfs_span_of(option, strcspn(option, "=")), known[id].name))
        id++;
    return id;
}

bool lfs_option_is_known(const char *option)
{
    return id_of(option) < OPTION_COUNT || is_among(option, ignored_options) || is_among(option, other_fuse_options) ||
           strcmp(option, "remount") == 0;
}

static int add_foreign(lfs_settings *settings, const char *option, lfs_error *err)
{
    if (strcmp(option, "remount") == 0)
        return lfs_fail(err, EINVAL, "a mount's options cannot change; unmount it and mount it again");
    if (!lfs_option_is_known(option))
        return lfs_fail(err, EINVAL, "unknown option '%s'; `lancefs mount --help` lists them", option);
    if (is_among(option, other_fuse_options))
        LFS_PUSH(&settings->fuse_options, lfs_strdup(option));
    return 0;
}

int lfs_settings_add(lfs_settings *settings, const char *option, lfs_error *err)
{
    option_id id = id_of(option);
    if (id == OPTION_COUNT)
        return add_foreign(settings, option, err);
    size_t length = strlen(known[id].name);
    const char *value = lfs_arena_str(&settings->arena, lfs_span_str(option + length + (option[length] == '=')));
    if (known[id].value ? !*value : option[length])
        return lfs_fail(err, EINVAL, "write the option as %s%s%s", known[id].name, known[id].value ? "=" : "",
                        known[id].value ?: "");
    if (set_option(settings, id, &value, err) < 0)
        return lfs_error_wrap(err, "%s", id == ENDPOINT ? known[id].name : option);
    if (!known[id].is_for_daemon)
        LFS_PUSH(&settings->for_commands, lfs_format("%s%s%s", known[id].name, *value ? "=" : "", value));
    return 0;
}

/* Root without a HOME is a service of the system. Another user could not write to the system's directories. */
static const char *home_directory(void)
{
    const char *home = getenv("HOME");
    if (home && *home == '/')
        return home;
    const struct passwd *user = geteuid() ? getpwuid(geteuid()) : NULL;
    return user && *user->pw_dir == '/' && access(user->pw_dir, W_OK) == 0 ? user->pw_dir : NULL;
}

static int add_default_directory(lfs_settings *settings, const char *option, const char *variable, const char *in_home,
                                 const char *for_system, lfs_error *err)
{
    const char *base = getenv(variable), *home = home_directory();
    LFS_AUTOFREE char *text = NULL;
    if (base && *base == '/')
        text = lfs_format("%s=%s/lancefs", option, base);
    else if (home)
        text = lfs_format("%s=%s/%s/lancefs", option, home, in_home);
    else
        text = lfs_format("%s=%s/lancefs", option, for_system);
    return lfs_settings_add(settings, text, err);
}

void lfs_split_options(lfs_strings *out, const char *list)
{
    for (const char *at = list; *at; at += *at == ',') {
        LFS_AUTO(lfs_buf) option = {0};
        for (; *at && *at != ','; at++) {
            if (*at == '\\' && at[1])
                at++;
            lfs_buf_add(&option, at, 1);
        }
        if (option.len)
            LFS_PUSH(out, lfs_buf_take_str(&option));
    }
}

int lfs_settings_parse(lfs_settings *settings, const lfs_strings *lists, lfs_error *err)
{
    settings->engine.store.cache_size = DEFAULT_CACHE_SIZE;
    settings->log_level = LOG_INFO;
    LFS_TRY(add_default_directory(settings, "state_dir", "XDG_STATE_HOME", ".local/state", LFS_SYSTEM_STATE_HOME, err));
    LFS_TRY(add_default_directory(settings, "cache_dir", "XDG_CACHE_HOME", ".cache", LFS_SYSTEM_CACHE_HOME, err));
    LFS_AUTO(lfs_strings) options = {0};
    LFS_EACH (list, lists)
        lfs_split_options(&options, *list);
    LFS_EACH (option, &options)
        LFS_TRY(lfs_settings_add(settings, *option, err));
    if (settings->autocommit_max && !settings->autocommit)
        return lfs_fail(err, EINVAL, "autocommit_max needs autocommit=SECONDS as well");
    return 0;
}

const lfs_option *lfs_option_at(size_t index)
{
    return index < OPTION_COUNT ? &known[index] : NULL;
}
