#include "util/strv.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

void strv_take(struct strv *list, char *text)
{
    size_t count = (size_t)list->count;

    if (list->items == NULL || (count & (count - 1)) == 0)
        list->items = xreallocarray(list->items, count * 2 + 2, sizeof(char *));
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    strv_take(list, xstrdup(text));
}

void strv_add_once(struct strv *list, const char *text)
{
    if (!strv_has(list, text))
        strv_add(list, text);
}

void strv_add_all(struct strv *list, const struct strv *more)
{
    for (int i = 0; i < more->count; i++)
        strv_add(list, more->items[i]);
}

void strv_add_vector(struct strv *list, char *const *vector)
{
    for (; vector && *vector; vector++)
        strv_add(list, *vector);
}

void strv_split(struct strv *list, const char *text, const char *separators)
{
    while (text && *(text += strspn(text, separators))) {
        size_t size = strcspn(text, separators);

        strv_take(list, xstrndup(text, size));
        text += size;
    }
}

char *strv_join(const struct strv *list, const char *separator)
{
    struct text text;
    FILE *out = text_open(&text);

    for (int i = 0; i < list->count; i++)
        fprintf(out, "%s%s", i ? separator : "", list->items[i]);
    return text_close(&text);
}

bool strv_has(const struct strv *list, const char *text)
{
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

void strv_clear(struct strv *list)
{
    for (int i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}

static int env_find(const struct strv *env, const char *name, size_t size)
{
    for (int i = 0; i < env->count; i++)
        if ((size == 0 || env->items[i][0] == name[0]) && strncmp(env->items[i], name, size) == 0 &&
            env->items[i][size] == '=')
            return i;
    return -1;
}

static void env_take(struct strv *env, char *entry)
{
    int at = env_find(env, entry, strcspn(entry, "="));

    if (at < 0) {
        strv_take(env, entry);
        return;
    }
    free(env->items[at]);
    env->items[at] = entry;
}

const char *env_get(const struct strv *env, const char *name)
{
    size_t size = strlen(name);
    int at = env_find(env, name, size);

    return at < 0 ? NULL : env->items[at] + size + 1;
}

void env_set(struct strv *env, const char *name, const char *value)
{
    char *entry = xmalloc(strlen(name) + strlen(value) + sizeof "=");

    stpcpy(stpcpy(stpcpy(entry, name), "="), value);
    env_take(env, entry);
}

void env_set_number(struct strv *env, const char *name, int value)
{
    env_take(env, xasprintf("%s=%d", name, value));
}

void env_set_list(struct strv *env, const char *name, const struct strv *list,
                  const char *separator)
{
    CLEANUP_FREE char *value = strv_join(list, separator);

    env_set(env, name, value);
}

void env_put(struct strv *env, const char *entry)
{
    env_take(env, xstrdup(entry));
}

void env_unset(struct strv *env, const char *name)
{
    int at = env_find(env, name, strlen(name));

    if (at < 0)
        return;
    free(env->items[at]);
    memmove(&env->items[at], &env->items[at + 1], (size_t)(env->count - at) * sizeof(char *));
    env->count--;
}

void env_overlay(struct strv *env, const struct strv *entries)
{
    for (int i = 0; i < entries->count; i++) {
        if (strchr(entries->items[i], '='))
            env_put(env, entries->items[i]);
        else
            env_unset(env, entries->items[i]);
    }
}

char *scrub_controls(char *text, char replacement, const char *kept)
{
    for (char *at = text; at && *at; at++)
        if (iscntrl((unsigned char)*at) && !strchr(kept, *at))
            *at = replacement;
    return text;
}

bool starts_with(const char *text, const char *prefix)
{
    while (*prefix && *text == *prefix)
        text++, prefix++;
    return *prefix == '\0';
}

bool parse_int(const char *text, int least, int most, int *value)
{
    char *end;

    if (!isdigit((unsigned char)text[text[0] == '-']))
        return false;
    long long number = strtoll(text, &end, 10);
    if (*end || number < least || number > most)
        return false;
    *value = (int)number;
    return true;
}
