#include "keeper/run/paths.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/strv.h"

/* What may stand next to a path in a list, an option or a shell's command. */
#define PATH_BREAKS " \t\r\n;&|()<>\"'`=:,@"

static bool may_begin_path(const char *text, const char *at)
{
    bool follows_option = at == text + 2 && text[0] == '-' && isalpha((unsigned char)text[1]);

    return at == text || follows_option || strchr(PATH_BREAKS, at[-1]);
}

/* The size of `folder` if the path at `at` lies in it; else 0. */
static size_t match_folder(const char *at, const char *folder)
{
    size_t size = strlen(folder);

    return size > 1 && starts_with(at, folder) && strchr("/" PATH_BREAKS, at[size]) ? size : 0;
}

char *paths_to_host(const struct directory_paths *self, const char *text)
{
    struct text moved;

    if (!self->is_moved)
        return xstrdup(text);
    text_open(&moved);
    for (const char *at = text; *at;) {
        bool may_begin = *at == '/' && may_begin_path(text, at);
        size_t size = may_begin ? match_folder(at, self->home) : 0;

        if (may_begin && size == 0)
            size = match_folder(at, self->spelled);
        if (size)
            fputs(self->path, moved.file);
        else
            fputc(*at, moved.file);
        at += size ? size : 1;
    }
    return text_close(&moved);
}

char *paths_argument_to_host(const struct directory_paths *self, const char *argument)
{
    const char *whole = table_get(&self->renamed, argument), *equals = strchr(argument, '=');
    const char *value = equals ? table_get(&self->renamed, equals + 1) : NULL;

    if (whole)
        return xstrdup(whole);
    if (value)
        return xasprintf("%.*s=%s", (int)(equals - argument), argument, value);
    return paths_to_host(self, argument);
}

void paths_to_head(const struct directory_paths *self, char *text)
{
    size_t size = self->root ? strlen(self->root) : 0;

    for (char *at = text; size && (at = strstr(at, self->root));) {
        if (at[size] == '/')
            memmove(at, at + size, strlen(at + size) + 1);
        else if (at[size] == '\0')
            at[1] = '\0';
        at++;
    }
}

void paths_clear(struct directory_paths *self)
{
    free(self->home);
    free(self->spelled);
    free(self->root);
    free(self->path);
    table_clear(&self->renamed, free);
    *self = (struct directory_paths){0};
}
