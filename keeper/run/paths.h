/* Where the user's directory is on this host, under --sync, --ship or --mount, and the translation
 * of the paths that lead into it or into shipped files. The struct owns its strings. A zeroed one
 * translates nothing. */
#ifndef MUSTER_KEEPER_RUN_PATHS_H
#define MUSTER_KEEPER_RUN_PATHS_H

#include <stdbool.h>

#include "util/strv.h"
#include "util/table.h"

struct directory_paths {
    char *home;    /* its real path on the head */
    char *spelled; /* the same, as in the user's $PWD */
    char *root;    /* the copy of the head's /a/b is root/a/b; NULL if nothing is copied */
    char *path;    /* where ranks find it */
    bool is_moved; /* `path` is in `root`, as this host cannot show it at the head's path */
    bool is_partial, is_copy;
    bool has_old_programs; /* as in struct directory_message */
    struct table renamed;  /* words of arguments, to this host's paths */
};

/* Both return the text with its paths translated, for the caller to free. */
char *paths_to_host(const struct directory_paths *self, const char *text);
char *paths_argument_to_host(const struct directory_paths *self, const char *argument);

/* The head's paths that a shipped tree has. All of it is borrowed. */
struct shipped_places {
    const struct strv *places;
    const char *root;
    const char *home; /* what ~ and $HOME stand for, if the text is a shell's; else NULL */
    bool is_checked;  /* a path in a place stays as it is unless the tree has its first part */
};

/* Puts the root before each path in the text that lies in a place. The caller frees the result. */
char *paths_into_tree(struct shipped_places tree, const char *text);

void paths_to_head(const struct directory_paths *self, char *text); /* which only shortens it */
void paths_clear(struct directory_paths *self);

#endif
