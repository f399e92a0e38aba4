#include "keeper/run/paths.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/strv.h"

/* What may stand next to a path in a list, an option or a shell's command. */
#define PATH_BREAKS " \t\r\n;&|()<>\"'`=:,@![]"

static bool may_begin_path(const char *text, const char *at)
{
    bool follows_option = at >= text + 2 && at[-2] == '-' && isalpha((unsigned char)at[-1]) &&
                          (at == text + 2 || strchr(PATH_BREAKS, at[-3]));
    bool follows_default = at >= text + 2 && starts_with(at - 2, ":-");
    bool follows_scheme = at >= text + 7 && starts_with(at - 7, "file://");

    return at == text || follows_option || follows_default || follows_scheme ||
           strchr(PATH_BREAKS, at[-1]);
}

/* The size of `folder` if the path at `at` lies in it; else 0. */
static size_t match_folder(const char *at, const char *folder)
{
    size_t size = strlen(folder);

    return size > 1 && starts_with(at, folder) && strchr("/}" PATH_BREAKS, at[size]) ? size : 0;
}

/* The host's cache may lie in the user's directory, if that is the home. */
static size_t match_original(const char *at, const char *folder)
{
    size_t size = match_folder(at, folder);
    const char *root = "/" ROOT_NAME;

    return size && memmem(at + size, strcspn(at + size, PATH_BREAKS), root, strlen(root)) ? 0
                                                                                          : size;
}

char *paths_to_host(const struct directory_paths *self, const char *text)
{
    struct text moved;

    if (!self->is_moved)
        return xstrdup(text);
    text_open(&moved);
    for (const char *at = text; *at;) {
        bool may_begin = *at == '/' && may_begin_path(text, at);
        size_t size = may_begin ? match_original(at, self->home) : 0;

        if (may_begin && size == 0)
            size = match_original(at, self->spelled);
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

/* The size of the shell's name for the home directory that the text starts with; else 0. */
static size_t match_home(const char *text)
{
    static const char *const names[] = {"~/", "$HOME/", "${HOME}/", "\"$HOME\"/", "\"${HOME}\"/"};

    for (int i = 0; i < COUNT_OF(names); i++)
        if (starts_with(text, names[i]))
            return strlen(names[i]) - 1;
    return 0;
}

/* The path is `start` and then `rest`, which goes on to the end of a text. */
static bool is_in_place(struct shipped_places tree, const char *start, const char *rest)
{
    for (int i = 0; i < tree.places->count; i++) {
        const char *place = tree.places->items[i];
        size_t size = starts_with(place, start) ? match_folder(rest, place + strlen(start)) : 0;
        int part = size && rest[size] == '/' ? (int)strcspn(rest + size + 1, "/}" PATH_BREAKS) : 0;

        if (size == 0)
            continue;
        CLEANUP_FREE char *path =
            xasprintf("%s%s%.*s", tree.root, place, part ? part + 1 : 0, rest + size);

        if (!tree.is_checked || strpbrk(basename(path), "$*?") || access(path, F_OK) == 0)
            return true;
    }
    return false;
}

char *paths_into_tree(struct shipped_places tree, const char *text)
{
    struct text moved;

    text_open(&moved);
    for (const char *at = text; *at; at++) {
        size_t home = tree.home ? match_home(at) : 0;

        if ((*at == '/' || home) && may_begin_path(text, at) &&
            is_in_place(tree, home ? tree.home : "", at + home)) {
            fprintf(moved.file, "%s%s", tree.root, home ? tree.home : "");
            at += home;
        }
        putc_unlocked(*at, moved.file);
    }
    return text_close(&moved);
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
