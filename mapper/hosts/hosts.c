#include "mapper/hosts/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "mapper/hosts/lines.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/ranges.h"

static bool made_of(const char *text, const char *punctuation)
{
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && !strchr(punctuation, *text))
            return false;
    return true;
}

/* With or without a zone, as in fe80::1%eth0. */
static bool is_ipv6(const char *text, size_t size)
{
    char *address = xstrndup(text, size), *zone = address;
    struct in6_addr parsed;

    strsep(&zone, "%");
    bool valid = size <= LIMIT_HOST_NAME && inet_pton(AF_INET6, address, &parsed) == 1 &&
                 (zone == NULL || (*zone && made_of(zone, "._-")));
    free(address);
    return valid;
}

/* Names reach ssh's and other agents' command lines, so only what is plainly a name passes. */
static int check_name(const char *name, const char *kind, const char *punctuation,
                      struct error *err)
{
    if (name[0] == '-')
        return fail(err, "'%s' could be taken for an option of ssh; a %s name cannot start with -",
                    show_word(name).text, kind);
    if (name[0] == '\0' || name[0] == '+' || strlen(name) > LIMIT_HOST_NAME ||
        !made_of(name, punctuation))
        return fail(err, "'%s' is not a %s name; use letters, digits, '.', '-' and '_'",
                    show_word(name).text, kind);
    return 0;
}

static int set_user(struct host_entry *entry, char *user, struct error *err)
{
    if (entry->user && strcmp(entry->user, user) != 0)
        return fail(err, "'%s' is a second user for this host; keep one", show_word(user).text);
    entry->user = user;
    return check_name(user, "user", "._-+@\\", err);
}

static int set_adjustment(struct host_entry *entry, const char *count, const char *word,
                          struct error *err)
{
    if (entry->syntax != HOSTS_ADD_LIST && entry->syntax != HOSTS_ADD_FILE)
        return fail(err, "'%s' has a bad slot count; only add-host and add-hostfile take a sign",
                    show_word(word).text);
    entry->slots = SLOTS_ADJUSTED;
    if (!parse_int(count + (count[0] == '+'), -LIMIT_RANKS, LIMIT_RANKS, &entry->adjustment))
        return fail(err, "'%s' has a bad slot count; give a whole number from -%d to +%d",
                    show_word(word).text, LIMIT_RANKS, LIMIT_RANKS);
    return 0;
}

static int set_slots(struct host_entry *entry, const char *count, const char *word,
                     struct error *err)
{
    if (entry->slots != SLOTS_UNSTATED)
        return fail(err, "'%s' is a second slot count for this host; keep one",
                    show_word(word).text);
    if ((count[0] == '+' || count[0] == '-') && isdigit((unsigned char)count[1]))
        return set_adjustment(entry, count, word, err);
    if (strcmp(count, "*") == 0 || strcasecmp(count, "auto") == 0)
        entry->slots = SLOTS_AUTO;
    else if (!parse_int(count, 0, LIMIT_RANKS, &entry->slots))
        return fail(err, "'%s' has a bad slot count; give a whole number from 0 to %d",
                    show_word(word).text, LIMIT_RANKS);
    return 0;
}

static int set_number(int *field, int least, int most, const char *word, struct error *err)
{
    if (*field != 0)
        return fail(err, "'%s' repeats a keyword; keep one", show_word(word).text);
    if (!parse_int(strchr(word, '=') + 1, least, most, field))
        return fail(err, "'%s' has a bad number; give a whole number from %d to %d",
                    show_word(word).text, least, most);
    return 0;
}

static int set_topology(struct host_entry *entry, const char *word, struct error *err)
{
    if (entry->topology)
        return fail(err, "'%s' repeats a keyword; keep one", show_word(word).text);
    entry->topology = value_of(word, "topology");
    return entry->topology[0] ? 0 : fail(err, "name the file, as in topology=big.xml");
}

static bool is_list(enum host_syntax syntax)
{
    return syntax == HOSTS_LIST || syntax == HOSTS_HYDRA_LIST || syntax == HOSTS_ADD_LIST;
}

static int parse_keyword(struct host_entry *entry, char *word, struct error *err)
{
    char *equals = strchr(word, '=');

    if (equals == NULL && word[strspn(word, "0123456789")] == '\0')
        return fail(err, "'%s' needs a keyword; for a slot count write slots=%s",
                    show_word(word).text, show_word(word).text);
    if (equals == NULL)
        return fail(err, "unexpected '%s'; %s, with settings such as slots=4", show_word(word).text,
                    is_list(entry->syntax) ? "put commas between hosts" : "write one host a line");
    if (value_of(word, "slots") || value_of(word, "cpu") || value_of(word, "count"))
        return set_slots(entry, equals + 1, word, err);
    if (value_of(word, "max_slots") || value_of(word, "max-slots"))
        return set_number(&entry->max_slots, 0, LIMIT_RANKS, word, err);
    if (value_of(word, "port"))
        return set_number(&entry->port, 1, UINT16_MAX, word, err);
    if (value_of(word, "user") || value_of(word, "username"))
        return set_user(entry, equals + 1, err);
    if (value_of(word, "topology"))
        return set_topology(entry, word, err);
    if (value_of(word, "binding") && entry->syntax == HOSTS_HYDRA_FILE) {
        entry->has_binding = true;
        return 0;
    }
    return fail(err,
                "'%s' has an unknown keyword; use slots=, max_slots=, port=, user= or topology=",
                show_word(word).text);
}

/* Reads NAME[:COUNT], where NAME is a pattern or an IPv6 address. `word` is for errors. */
static int parse_names(char *text, const char *word, struct host_entry *entry, struct strv *names,
                       struct error *err)
{
    char *close = strchr(text, ']');

    if (is_ipv6(text, strlen(text))) {
        strv_add(names, text);
        return 0;
    }
    if (text[0] == '[' && close && is_ipv6(text + 1, (size_t)(close - text - 1)) &&
        (close[1] == '\0' || close[1] == ':')) {
        strv_take(names, xstrndup(text + 1, (size_t)(close - text - 1)));
        return close[1] ? set_slots(entry, close + 2, word, err) : 0;
    }
    const char *pattern = strsep(&text, ":");
    if (text && strchr(text, ':'))
        return fail(err, "'%s' is neither NAME:SLOTS nor an IPv6 address; write [ADDRESS]:SLOTS",
                    show_word(word).text);
    if (!made_of(pattern, "._-+[],") || !strchr(pattern, '['))
        strv_add(names, pattern);
    else if (hostnames_expand(pattern, names, err) < 0)
        return -1;
    for (int i = 0; i < names->count; i++)
        if (check_name(names->items[i], "host", "._-+", err) < 0)
            return -1;
    entry->has_colon = text != NULL;
    return text ? set_slots(entry, text, word, err) : 0;
}

/* `first` is a copy of the first word, which this cuts up and `entry` may point into. */
static int parse_entry(char *first, const struct strv *words, struct host_entry *entry,
                       struct strv *names, struct error *err)
{
    char *at = strrchr(first, '@');

    if (strchr(first, '='))
        return fail(err, "'%s' is not a host name; put the name first, as in: n1 slots=4",
                    show_word(first).text);
    if (at) {
        *at = '\0';
        if (set_user(entry, first, err) < 0)
            return -1;
    }
    if (parse_names(at ? at + 1 : first, words->items[0], entry, names, err) < 0)
        return -1;
    for (int i = 1; i < words->count; i++)
        if (parse_keyword(entry, words->items[i], err) < 0)
            return -1;
    if (entry->max_slots > 0 && entry->max_slots < entry->slots)
        return fail(err, "max_slots=%d is below slots=%d; raise it or leave it out",
                    entry->max_slots, entry->slots);
    if (entry->max_slots > 0 && entry->slots == SLOTS_UNSTATED)
        entry->slots = entry->max_slots;
    return 0;
}

int host_list_parse_words(struct host_list *list, const struct strv *words, enum host_syntax syntax,
                          struct error *err)
{
    struct host_entry entry = {.slots = SLOTS_UNSTATED, .syntax = syntax};
    CLEANUP(strv_clear) struct strv names = {0};
    CLEANUP_FREE char *first = xstrdup(words->items[0]);
    int status = parse_entry(first, words, &entry, &names, err);

    if (syntax == HOSTS_ADD_LIST || syntax == HOSTS_ADD_FILE)
        entry.syntax = is_list(syntax) ? HOSTS_LIST : HOSTS_FILE;
    for (int i = 0; status == 0 && i < names.count; i++) {
        entry.name = names.items[i];
        host_list_add(list, &entry);
    }
    return status;
}

struct list_parser {
    struct host_list *list;
    enum host_syntax syntax;
};

static int parse_line(void *context, const struct strv *words, struct error *err)
{
    const struct list_parser *parser = context;

    if (host_list_parse_words(parser->list, words, parser->syntax, err) < 0)
        return -1;
    if (parser->list->count > LIMIT_HOSTS)
        return fail(err, "the list has more than %d hosts, the limit", LIMIT_HOSTS);
    return 0;
}

static void truncate_list(struct host_list *list, int count)
{
    while (list->count > count) {
        struct host_entry *entry = &list->entries[--list->count];

        free(entry->name);
        free(entry->user);
        free(entry->topology);
    }
    if (count == 0) {
        free(list->entries);
        list->entries = NULL;
    }
}

int host_list_parse(struct host_list *list, const char *text, size_t size, enum host_syntax syntax,
                    const char *label, struct error *err)
{
    struct line_source source = {text, size, label, is_list(syntax)};
    int before = list->count;

    if (read_lines(&source, parse_line, &(struct list_parser){list, syntax}, err) < 0) {
        truncate_list(list, before);
        return -1;
    }
    if (list->count == before)
        return fail(err, "%s names no host; write %s", label,
                    source.is_list ? "a list such as n1:4,n2:4" : "lines such as: n1 slots=4");
    return 0;
}

void host_list_add(struct host_list *list, const struct host_entry *entry)
{
    struct host_entry copy = *entry;

    copy.name = xstrdup(entry->name);
    copy.user = xstrdup(entry->user);
    copy.topology = xstrdup(entry->topology);
    *APPEND(list->entries, list->count) = copy;
}

void host_list_add_all(struct host_list *list, const struct host_list *more)
{
    for (int i = 0; i < more->count; i++)
        host_list_add(list, &more->entries[i]);
}

void host_list_clear(struct host_list *list)
{
    truncate_list(list, 0);
}
