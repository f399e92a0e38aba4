#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "cli/table.h"
#include "util/alloc.h"

enum {
    LONGEST_NAME = 40,
    MAX_EDITS = 2 /* between a typo and its suggestion; fewer for a short name */
};

static bool is_listed(const char *list, const char *word)
{
    size_t size = strlen(word);

    for (const char *at = list; size && at && *at; at += *at == ' ') {
        size_t listed = (size_t)(strchrnul(at, ' ') - at);

        if (listed == size && (size == 1 ? *at == *word : strncasecmp(at, word, size) == 0))
            return true;
        at += listed;
    }
    return false;
}

const struct option_row *option_named(const char *name)
{
    for (int i = 0; i < option_row_count; i++)
        if (is_listed(option_rows[i].names, name))
            return &option_rows[i];
    return NULL;
}

const struct option_row *option_of_item(const struct option_row *list, const char *item)
{
    const struct option_row *found = NULL;
    CLEANUP_FREE char *word = xasprintf("%s=%s", list->names, item);

    for (int i = 0; i < option_row_count; i++)
        if (is_listed(option_rows[i].items, word))
            found = &option_rows[i];
    return found;
}

const char *option_dashes(const char *name)
{
    return strlen(name) > 2 ? "--" : "-";
}

/* The edit distance, in which swapping adjacent letters counts as one edit. */
static int distance(const char *typed, const char *known)
{
    int cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    int rows = (int)strnlen(typed, LONGEST_NAME), columns = (int)strnlen(known, LONGEST_NAME);

    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool differs = tolower((unsigned char)typed[i - 1]) != tolower(known[j - 1]);
            int gap = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            cost[i][j] = MIN(cost[i - 1][j - 1] + differs, gap);
            if (i > 1 && j > 1 && typed[i - 1] == known[j - 2] && typed[i - 2] == known[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

char *option_nearest(const char *name)
{
    CLEANUP(strv_clear) struct strv known = {0};
    const char *best = NULL;
    int best_distance = 1 + MIN((int)(strlen(name) + 1) / 4, MAX_EDITS);

    for (int i = 0; i < option_row_count; i++)
        strv_split(&known, option_rows[i].names, " ");
    for (int i = 0; i < known.count; i++) {
        bool is_shortened = strlen(name) > 2 && starts_with(known.items[i], name);
        int edits = is_shortened ? 1 : distance(name, known.items[i]);

        if (edits < best_distance) {
            best = known.items[i];
            best_distance = edits;
        }
    }

    return best ? xasprintf("%s%s", option_dashes(best), best) : NULL;
}

const struct option_row *option_of_mca_key(const char *key, bool *inverted)
{
    const struct option_row *found = NULL;
    /* The table has Open MPI 4's names for what PRRTE renamed. */
    CLEANUP_FREE char *negated = starts_with(key, "plm_ssh_") ? xasprintf("!plm_rsh_%s", key + 8)
                                 : starts_with(key, "prte_")  ? xasprintf("!orte_%s", key + 5)
                                                              : xasprintf("!%s", key);

    for (int i = 0; i < option_row_count && found == NULL; i++) {
        *inverted = is_listed(option_rows[i].mca_keys, negated);
        if (*inverted || (key[0] != '!' && is_listed(option_rows[i].mca_keys, negated + 1)))
            found = &option_rows[i];
    }
    return found;
}
