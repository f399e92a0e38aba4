/* The state of one search for the files that some programs need, and what it finds. Files keep
 * their paths below the shipped tree's root, along with the symbolic links that lead to them, so
 * relative paths between files still work. */
#ifndef MUSTER_SHIP_SCAN_SCAN_H
#define MUSTER_SHIP_SCAN_SCAN_H

#include "ship/archive/ignore.h"
#include "ship/archive/manifest.h"
#include "ship/scan/request.h"

/* What a scan gives, besides the list of files. It owns its contents. */
struct scan_findings {
    struct relocation relocation;
    struct ship_history history;
    struct strv packages;   /* their names, by a file's `package` less one */
    struct strv unmirrored; /* real paths that a copy of the user's directory takes from the tree */
    int glibc, machine;     /* the glibc 2.x and the EM_ machine that the files need; 0 for any */
};

struct linked_file {
    char *path;
    int package;
};

struct scan {
    const struct ship_request *request;
    struct manifest *manifest;
    struct scan_findings *found;
    struct ignore_rules rules, installed_rules;

    struct strv env; /* of the program being scanned, as its script changes it */
    const char *cwd;
    char *program; /* the last compiled one, which is taken to load the plugins that follow */
    int package;   /* that the files which are added now belong to */

    struct linked_file *linked; /* the queue for linking_complete() */
    int linked_count, linked_done;
    struct table seen;    /* what scan_is_new() was asked */
    struct table answers; /* of each Python, as a struct strv */
    struct error err;     /* the first reason why the job cannot be shipped; or "" */
};

void scan_begin(struct scan *scan);
void scan_end(struct scan *scan);

#define scan_fail(scan, ...) ((scan)->err.text[0] ? (void)0 : error_set(&(scan)->err, __VA_ARGS__))

/* True only the first time for each kind and name. */
bool scan_is_new(struct scan *scan, const char *kind, const char *name);

/* For real paths. The second also holds for what the rules leave out of the mirror. */
bool scan_is_ignored(const struct scan *scan, const char *path, bool is_directory);
bool scan_is_mirrored(const struct scan *scan, const char *path);

/* Whether a file or folder other than compiled code may be shipped. Only a spawn has limits. */
bool scan_may_take(const struct scan *scan, const char *path);

/* Adds a file and the links on the way to it. For a directory, adds only those links. Returns the
 * real path, which the caller frees, or NULL if it cannot be read. */
char *scan_add_path(struct scan *scan, const char *path);

/* Adds the file `source` as folder/name, a path relative to the shipped tree's root. */
void scan_add_as(struct scan *scan, const char *source, const char *folder, const char *name,
                 unsigned flags);

/* Queues a program or library, which linking_complete() adds along with its libraries. */
void scan_add_linked(struct scan *scan, const char *path);

/* Has the hosts lead the texts that name this path into the tree. */
void scan_add_place(struct scan *scan, const char *path);

/* Makes a shipped path work under `name`: a relative one in the run's own directory, and an
 * absolute one on a host that has nothing there. */
void scan_add_link(struct scan *scan, const char *name, const char *path);

/* Has the hosts look for places in this file, which is listed under its real path. */
void scan_mark_text(struct scan *scan, const char *real);

enum folder_kind {
    FOLDER_OWN,         /* the user's rules apply to all in it */
    FOLDER_INSTALLED,   /* they only leave out whole packages */
    FOLDER_ENVIRONMENT, /* likewise; it is a place, and its files may name that */
};

struct folder_choice {
    enum folder_kind kind;
    const char *wanted;  /* a pattern for the names of files; NULL for all */
    const char *skipped; /* one for paths below the folder; or NULL */
};

void scan_add_folder(struct scan *scan, const char *folder, struct folder_choice choice);

int scan_name_package(struct scan *scan, const char *name); /* returns its number */

/* Both put the shipped copy of `path` in the ranks' variable `name`: the first before the
 * variable's other paths, the second in their place. The second also takes a plain value. */
void scan_prepend(struct scan *scan, const char *name, const char *path);
void scan_set(struct scan *scan, const char *name, const char *path);

void scan_search_first(struct scan *scan, const char *folder); /* in the PATH of `env` */

#endif
