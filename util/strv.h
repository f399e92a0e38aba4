/* A growing list of strings, also used as an environment of NAME=value entries.
 * A zeroed list is empty. The list owns its strings; once it has any, `items` ends with NULL. */
#ifndef MUSTER_UTIL_STRV_H
#define MUSTER_UTIL_STRV_H

#include <stdbool.h>

struct strv {
    char **items;
    int count;
};

void strv_take(struct strv *list, char *text); /* the list frees `text` */
void strv_add(struct strv *list, const char *text);
void strv_add_once(struct strv *list, const char *text); /* unless the list has it */
void strv_add_all(struct strv *list, const struct strv *more);
void strv_add_vector(struct strv *list, char *const *vector);

/* Adds the non-empty pieces of `text` that lie between any of `separators`; none for NULL. */
void strv_split(struct strv *list, const char *text, const char *separators);
char *strv_join(const struct strv *list, const char *separator); /* the caller frees it */
bool strv_has(const struct strv *list, const char *text);
void strv_clear(struct strv *list);

const char *env_get(const struct strv *env, const char *name); /* NULL when unset */
void env_set(struct strv *env, const char *name, const char *value);
void env_set_number(struct strv *env, const char *name, int value);
void env_set_list(struct strv *env, const char *name, const struct strv *list,
                  const char *separator);
void env_put(struct strv *env, const char *entry); /* entry is NAME=value */
void env_unset(struct strv *env, const char *name);
void env_overlay(struct strv *env, const struct strv *entries); /* a bare NAME unsets */

/* Replaces each control character that is not in `kept`, lest it move a terminal's cursor. */
char *scrub_controls(char *text, char replacement, const char *kept);

bool starts_with(const char *text, const char *prefix);

/* Reads all of `text` as a decimal number from `least` to `most`. */
bool parse_int(const char *text, int least, int most, int *value);

static inline const char *plural(long long count)
{
    return count == 1 ? "" : "s";
}

#endif
