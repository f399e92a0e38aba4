#include "transport/ssh/config/scan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "transport/ssh/config/files.h"
#include "transport/ssh/config/pattern.h"
#include "util/alloc.h"

#define BLANKS " \t\r\f"

enum {
    DEEPEST_INCLUDE = 16,
    MOST_FILES = 1000,
    NO_BLOCK = -1
};

/* These change neither where a link goes nor whether a known key and our own are accepted. */
static const char *const harmless_keywords[] = {
    "addkeystoagent",
    "batchmode",
    "casignaturealgorithms",
    "challengeresponseauthentication",
    "compression",
    "connecttimeout",
    "escapechar",
    "fingerprinthash",
    "forwardx11*",
    "gssapiauthentication",
    "gssapikexalgorithms",
    "hashknownhosts",
    "hostbased*",
    "ignoreunknown",
    "ipqos",
    "kbdinteractive*",
    "loglevel",
    "numberofpasswordprompts",
    "passwordauthentication",
    "protocol",
    "requesttty",
    "requiredrsasize",
    "sendenv",
    "serveralive*",
    "stricthostkeychecking",
    "tcpkeepalive",
    "updatehostkeys",
    "visualhostkey",
    "xauthlocation",
};

/* A Host or Match line. A Match is taken to apply; its lines then need a query. */
struct config_block {
    int parent; /* the block that included this one's file */
    struct strv patterns;
    enum config_need need;
};

/* A line that is not harmless. */
struct config_setting {
    int block;
    enum config_need need;
    int list; /* the algorithm list that it sets, or -1 */
    char *value;
};

struct ssh_config {
    struct config_block *blocks;
    struct config_setting *settings;
    int block_count, setting_count, file_count;
    enum config_need need;
    bool has_match;
};

/* One file's scan. */
struct config_cursor {
    const struct config_source *source;
    int parent, block, depth;
};

static void scan_text(struct ssh_config *config, const char *text, struct config_cursor cursor);

struct ssh_config *ssh_config_create(void)
{
    return xcalloc(1, sizeof(struct ssh_config));
}

void ssh_config_free(struct ssh_config *config)
{
    for (int i = 0; i < config->block_count; i++)
        strv_clear(&config->blocks[i].patterns);
    for (int i = 0; i < config->setting_count; i++)
        free(config->settings[i].value);
    free(config->blocks);
    free(config->settings);
    free(config);
}

void ssh_config_require(struct ssh_config *config, enum config_need need)
{
    config->need = MAX(config->need, need);
}

/* Returns false for an open quote or a backslash, whose reading is left to ssh. */
static bool split_words(const char *text, struct strv *words)
{
    while (*(text += strspn(text, BLANKS)) && *text != '#') {
        char *word = xmalloc(strlen(text) + 1), *end = word, quote = '\0';

        for (; *text && *text != '\\' && (quote || !strchr(BLANKS, *text)); text++) {
            if (*text == quote)
                quote = '\0';
            else if (!quote && (*text == '"' || *text == '\''))
                quote = *text;
            else
                *end++ = *text;
        }
        strv_take(words, xstrndup(word, (size_t)(end - word)));
        free(word);
        if (quote || *text == '\\')
            return false;
    }
    return words->count > 0;
}

static bool is_harmless(const char *keyword)
{
    for (int i = 0; i < COUNT_OF(harmless_keywords); i++)
        if (ssh_pattern_matches(harmless_keywords[i], keyword))
            return true;
    return false;
}

static enum config_need match_need(const struct strv *criteria)
{
    for (int i = 0; i < criteria->count; i++)
        if (strcasecmp(criteria->items[i], "all") != 0 &&
            strcasecmp(criteria->items[i], "final") != 0)
            return NEED_HOST_QUERY;
    return NEED_GROUP_QUERY;
}

static void open_block(struct ssh_config *config, struct config_cursor *cursor, bool is_match,
                       const struct strv *words)
{
    struct config_block block = {.parent = cursor->parent};

    if (is_match) {
        config->has_match = true;
        block.need = match_need(words);
        strv_add(&block.patterns, "*");
    } else {
        strv_add_all(&block.patterns, words);
    }
    if (block.parent != NO_BLOCK)
        block.need = MAX(block.need, config->blocks[block.parent].need);
    cursor->block = config->block_count;
    *APPEND(config->blocks, config->block_count) = block;
}

static void include(struct ssh_config *config, const struct config_cursor *cursor, const char *path)
{
    const struct config_source *source = cursor->source;
    struct config_cursor inner = {source, cursor->block, cursor->block, cursor->depth + 1};
    CLEANUP(strv_clear) struct strv texts = {0};
    CLEANUP_FREE char *glob = strspn(path, "/~") ? ssh_file_path(path, source->home)
                                                 : xasprintf("%s/%s", source->directory, path);

    if (glob[0] == '~' || strpbrk(path, "%$") || inner.depth > DEEPEST_INCLUDE ||
        config->file_count > MOST_FILES || !source->read(glob, &texts))
        ssh_config_require(config, NEED_HOST_QUERY);
    config->file_count += texts.count;
    for (int i = 0; i < texts.count; i++)
        scan_text(config, texts.items[i], inner);
}

/* Whether `ssh -G` prints something that depends on the host's name, besides the name itself. */
static bool varies_with_host(const char *keyword, const char *rest)
{
    if (strcmp(keyword, "hostname") == 0 || starts_with(keyword, "canonical"))
        return true;
    return strchr(rest, '%') && strcmp(keyword, "controlpath") != 0 &&
           strcmp(keyword, "proxycommand") != 0;
}

static void add_setting(struct ssh_config *config, int block, const char *keyword, const char *rest,
                        const struct strv *words)
{
    struct config_setting setting = {block, NEED_GROUP_QUERY, algorithm_list_named(keyword), NULL};

    if (setting.list >= 0 && words->count == 1 && !strchr(rest, '!')) {
        setting.need = NEED_NOTHING;
        setting.value = xstrdup(words->items[0]);
    } else if (varies_with_host(keyword, rest)) {
        setting.need = NEED_HOST_QUERY;
    }
    if (block != NO_BLOCK)
        setting.need = MAX(setting.need, config->blocks[block].need);
    *APPEND(config->settings, config->setting_count) = setting;
}

static void scan_line(struct ssh_config *config, struct config_cursor *cursor, const char *line)
{
    line += strspn(line, BLANKS);
    if (*line == '\0' || *line == '#')
        return;
    CLEANUP_FREE char *keyword = lower_case(xstrndup(line, strcspn(line, BLANKS "=")));
    const char *rest = line + strlen(keyword);
    CLEANUP(strv_clear) struct strv words = {0};

    rest += strspn(rest, BLANKS);
    bool understood = split_words(rest + (*rest == '='), &words);
    bool is_match = strcmp(keyword, "match") == 0, is_include = strcmp(keyword, "include") == 0;
    bool opens_block = is_match || strcmp(keyword, "host") == 0;

    if (strchr(keyword, '"') || (!understood && (opens_block || is_include)))
        ssh_config_require(config, NEED_HOST_QUERY);
    else if (opens_block)
        open_block(config, cursor, is_match, &words);
    else if (is_include)
        for (int i = 0; i < words.count; i++)
            include(config, cursor, words.items[i]);
    else if (!is_harmless(keyword))
        add_setting(config, cursor->block, keyword, rest, understood ? &words : &(struct strv){0});
}

static void scan_text(struct ssh_config *config, const char *text, struct config_cursor cursor)
{
    CLEANUP(strv_clear) struct strv lines = {0};

    strv_split(&lines, text, "\n");
    for (int i = 0; i < lines.count; i++)
        scan_line(config, &cursor, lines.items[i]);
}

void ssh_config_scan(struct ssh_config *config, const char *text,
                     const struct config_source *source)
{
    scan_text(config, text, (struct config_cursor){source, NO_BLOCK, NO_BLOCK, 0});
}

static bool applies(const struct ssh_config *config, int block, const char *host)
{
    for (; block != NO_BLOCK; block = config->blocks[block].parent)
        if (!ssh_patterns_match(&config->blocks[block].patterns, host))
            return false;
    return true;
}

struct config_view ssh_config_view(const struct ssh_config *config, const char *host)
{
    struct config_view view = {.need = config->need};
    struct text group;

    /* "Match final" makes ssh read the files again, with the name in lower case. */
    if (config->has_match && strpbrk(host, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
        view.need = NEED_HOST_QUERY;
    text_open(&group);
    for (int i = 0; i < config->setting_count; i++) {
        const struct config_setting *setting = &config->settings[i];

        if (!applies(config, setting->block, host))
            continue;
        view.need = MAX(view.need, setting->need);
        if (setting->list >= 0 && view.lists[setting->list] == NULL)
            view.lists[setting->list] = setting->value;
        fprintf(group.file, "%d,", i);
    }
    if (view.need == NEED_HOST_QUERY)
        fprintf(group.file, " %s", host);
    view.group = text_close(&group);
    return view;
}
