/* Files that say where each rank goes: rankfiles and seq files. */
#include "mapper/policy/rankfile.h"

#include <stdlib.h>
#include <string.h>

#include "mapper/hosts/lines.h"
#include "mapper/policy/objects.h"
#include "mapper/policy/policy.h"
#include "util/alloc.h"
#include "util/limits.h"

#define EXAMPLE "rank 0=n1 slot=0-3"

bool is_relative_host(const char *name, int *index)
{
    return strncasecmp(name, "+n", 2) == 0 && parse_int(name + 2, 0, LIMIT_HOSTS, index);
}

/* Appends the numbers of a list or of "*", which must be below `count`. */
static int read_choice(const char *text, int count, const char *kind, struct ints *numbers,
                       struct error *err)
{
    if (strcmp(text, "*") == 0) {
        for (int i = 0; i < count; i++)
            *APPEND(numbers->items, numbers->count) = i;
        return 0;
    }
    if (ranges_parse(text, LIMIT_CPUS, numbers, err) < 0)
        return -1;
    for (int i = 0; i < numbers->count; i++)
        if (numbers->items[i] >= count)
            return fail(err, "there is no %s %d, only %d counted from 0", kind, numbers->items[i],
                        count);
    return 0;
}

static int choose_within(const char *list, const struct topology *topology, enum level unit,
                         struct span threads, bool *chosen, struct error *err)
{
    struct span cpus = objects_within(topology, unit, threads);
    CLEANUP(ints_clear) struct ints numbers = {0};
    int status = read_choice(list, cpus.count, level_name(unit), &numbers, err);

    for (int i = 0; status == 0 && i < numbers.count; i++)
        chosen[cpus.first + numbers.items[i]] = true;
    return status;
}

static int check_choice(const char *text, struct error *err)
{
    CLEANUP(ints_clear) struct ints numbers = {0};

    return strcmp(text, "*") == 0 ? 0 : ranges_parse(text, LIMIT_CPUS, &numbers, err);
}

/* One part: LIST, or PACKAGES:LIST. */
static int choose_part(char *part, const struct topology *topology, enum level unit, bool *chosen,
                       struct error *err)
{
    const char *first = strsep(&part, ":");
    struct ints packages = {0};

    if (topology == NULL)
        return check_choice(first, err) < 0 || (part && check_choice(part, err) < 0) ? -1 : 0;
    if (part == NULL)
        return choose_within(first, topology, unit, topology->objects[LEVEL_NODE][0], chosen, err);
    int status =
        read_choice(first, topology->object_count[LEVEL_PACKAGE], "package", &packages, err);
    for (int i = 0; status == 0 && i < packages.count; i++)
        status = choose_within(part, topology, unit,
                               topology->objects[LEVEL_PACKAGE][packages.items[i]], chosen, err);
    if (status == 0 && packages.count == 0)
        status = fail(err, "there are no packages");
    free(packages.items);
    return status;
}

/* A part ends at a semicolon, or at the last comma between two colons, as in "0:0-1,1:0-1". */
static char *next_part(char **rest)
{
    char *part = *rest, *end = part + strcspn(part, ";");
    char *colon = memchr(part, ':', (size_t)(end - part));
    char *next = colon ? memchr(colon + 1, ':', (size_t)(end - colon - 1)) : NULL;
    char *comma = next ? memrchr(colon, ',', (size_t)(next - colon)) : NULL;

    if (comma)
        *comma = ';';
    return strsep(rest, ";");
}

int rankfile_cpus(const char *text, const struct topology *topology, enum level unit, bool *chosen,
                  struct error *err)
{
    CLEANUP_FREE char *copy = xstrdup(text);
    int status = 0;

    for (char *rest = copy; rest && status == 0;)
        status = choose_part(next_part(&rest), topology, unit, chosen, err);
    return status;
}

/* A rankfile as it is read: its lines in the order written. */
struct rankfile {
    struct host_list hosts;
    struct strv cpus;
    struct ints line_of_rank; /* index into those, plus one */
};

static int read_host(struct host_list *hosts, char *name, struct error *err)
{
    int before = hosts->count, index;

    if (is_relative_host(name, &index)) {
        host_list_add(hosts, &(struct host_entry){.name = name, .slots = SLOTS_UNSTATED});
        return 0;
    }
    if (host_list_parse_words(hosts, &(struct strv){&name, 1}, HOSTS_LIST, err) < 0)
        return -1;
    if (hosts->count != before + 1 || hosts->entries[before].slots != SLOTS_UNSTATED)
        return fail(err, "'%s' is not one host; write lines such as: " EXAMPLE,
                    show_word(name).text);
    return 0;
}

/* Takes the words from "slot=" on as one, so that "slot=0, 1" reads as it looks. */
static int read_slot(struct strv *cpus, const struct strv *words, struct error *err)
{
    struct strv tail = {words->items + 2, words->count - 2};

    for (int i = 0; i < tail.count; i++) {
        const char *word = tail.items[i];
        bool follows = i == 0 ? value_of(word, "slot") || value_of(word, "slots")
                              : strchr(",;", strchr(tail.items[i - 1], '\0')[-1]) != NULL;

        if (!follows)
            return fail(err, "unexpected '%s'; write lines such as: " EXAMPLE,
                        show_word(word).text);
    }
    CLEANUP_FREE char *joined = strv_join(&tail, "");
    const char *text = tail.count ? strchr(joined, '=') + 1 : "";
    int status = 0;

    if (tail.count && rankfile_cpus(text, NULL, LEVEL_CORE, NULL, err) < 0)
        status = fail(err, "'%s' is not a set of CPUs; write it like slot=0-3 or slot=1:0,2",
                      show_word(joined).text);
    strv_add(cpus, text);
    return status;
}

static int read_rank_line(void *context, const struct strv *words, struct error *err)
{
    struct rankfile *file = context;
    struct ints *lines = &file->line_of_rank;
    char *host = words->count > 1 ? words->items[1] : NULL;
    int rank;

    if (strcasecmp(words->items[0], "rank") != 0 || host == NULL || !strchr(host, '='))
        return fail(err, "'%s' does not start with rank N=HOST; write lines such as: " EXAMPLE,
                    show_word(words->items[0]).text);
    const char *number = strsep(&host, "=");
    if (!parse_int(number, 0, LIMIT_RANKS - 1, &rank))
        return fail(err, "'%s' is not a rank; give a whole number from 0 to %d",
                    show_word(number).text, LIMIT_RANKS - 1);
    while (lines->count <= rank)
        *APPEND(lines->items, lines->count) = 0;
    if (lines->items[rank] != 0)
        return fail(err, "rank %d has a line already; keep one", rank);
    lines->items[rank] = file->hosts.count + 1;
    if (read_host(&file->hosts, host, err) < 0)
        return -1;
    return read_slot(&file->cpus, words, err);
}

static int sort_by_rank(struct mapping *mapping, const struct rankfile *file, struct error *err)
{
    if (file->hosts.count == 0)
        return fail(err, "%s places no rank; write lines such as: " EXAMPLE, mapping->file);
    for (int rank = 0; rank < file->line_of_rank.count; rank++)
        if (file->line_of_rank.items[rank] == 0)
            return fail(err, "%s has no line for rank %d; number the ranks from 0 without gaps",
                        mapping->file, rank);
    for (int rank = 0; rank < file->line_of_rank.count; rank++) {
        int line = file->line_of_rank.items[rank] - 1;

        host_list_add(&mapping->lines, &file->hosts.entries[line]);
        strv_add(&mapping->cpus, file->cpus.items[line]);
    }
    return 0;
}

const char *policy_wanted_file(const struct map_policy *policy)
{
    return policy->mapping.lines.count == 0 ? policy->mapping.file : NULL;
}

int policy_load_file(struct map_policy *policy, const char *text, size_t size, struct error *err)
{
    struct mapping *mapping = &policy->mapping;
    struct rankfile file = {0};

    if (mapping->by == MAP_BY_SEQ)
        return host_list_parse(&mapping->lines, text, size, HOSTS_FILE, mapping->file, err);
    int status = read_lines(&(struct line_source){text, size, mapping->file, false}, read_rank_line,
                            &file, err);
    if (status == 0)
        status = sort_by_rank(mapping, &file, err);
    host_list_clear(&file.hosts);
    strv_clear(&file.cpus);
    free(file.line_of_rank.items);
    return status;
}
