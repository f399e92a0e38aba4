#include "ship/scan/scan.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"

enum {
    MOST_LINKS = 40
};

bool scan_is_new(struct scan *scan, const char *kind, const char *name)
{
    CLEANUP_FREE char *key = xasprintf("%s %s", kind, name);

    return table_put(&scan->seen, key, scan) == NULL;
}

/* An absolute target would lead out of the shipped tree. */
static void make_relative(struct file_entry *link)
{
    struct text target;

    if (link->target[0] != '/')
        return;
    text_open(&target);
    for (const char *slash = link->path; (slash = strchr(slash, '/')); slash++)
        fputs("../", target.file);
    fputs(link->target[1] ? link->target + 1 : ".", target.file);
    free(link->target);
    link->target = text_close(&target);
}

/* Resolves the path `rest` from the directory `real` ("" for the root), listing each link and file
 * on the way. Frees `real`, and returns the resolved path or NULL. */
static char *follow(struct scan *scan, char *real, const char *rest, int links_left)
{
    while (real && *(rest += strspn(rest, "/"))) {
        size_t size = strcspn(rest, "/");
        char *next = xasprintf("%s/%.*s", real, (int)size, rest), *name = basename(next);
        struct stat status;

        rest += size;
        if (lstat(next, &status) < 0 || (S_ISLNK(status.st_mode) && links_left == 0)) {
            free(real);
            real = NULL;
        } else if (strcmp(name, "..") == 0 && *real) {
            manifest_add(scan->manifest, real + 1, real, &status); /* it must be there to be left */
            *strrchr(real, '/') = '\0';
        } else if (S_ISLNK(status.st_mode)) {
            struct file_entry *link = manifest_add(scan->manifest, next + 1, next, &status);

            make_relative(link);
            real = follow(scan, real, link->target, links_left - 1);
        } else if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) {
            if (S_ISREG(status.st_mode))
                manifest_add(scan->manifest, next + 1, next, &status);
            free(real);
            real = xstrdup(next);
        }
        free(next);
    }
    return real;
}

char *scan_add_path(struct scan *scan, const char *path)
{
    return access(path, R_OK) == 0 ? follow(scan, xstrdup(""), path, MOST_LINKS) : NULL;
}

void scan_add_as(struct scan *scan, const char *source, const char *folder, const char *name,
                 unsigned flags)
{
    CLEANUP_FREE char *path = xasprintf("%s/%s", folder, name);
    struct stat status;

    if (stat(source, &status) == 0)
        manifest_add(scan->manifest, path, source, &status)->flags |= flags;
}

void scan_add_linked(struct scan *scan, const char *path)
{
    if (scan_is_new(scan, "linked", path))
        strv_add(&scan->linked, path);
}

struct folder_filter {
    size_t folder_size;
    const char *pattern;
    const struct strv *skipped;
};

static bool is_wanted(void *owner, const char *source, struct stat *status)
{
    const struct folder_filter *filter = owner;
    bool is_readable = (status->st_mode & S_IROTH) || access(source, R_OK) == 0;

    return is_readable &&
           !(filter->skipped && strv_has(filter->skipped, source + filter->folder_size + 1)) &&
           (S_ISDIR(status->st_mode) || fnmatch(filter->pattern, basename(source), 0) == 0);
}

static bool may_be_linked(const struct file_entry *entry)
{
    return entry->type != TYPE_DIRECTORY &&
           (strstr(basename(entry->path), ".so") || (entry->mode & S_IXUSR));
}

void scan_add_folder(struct scan *scan, const char *folder, const char *pattern,
                     const struct strv *skipped)
{
    CLEANUP_FREE char *real = scan_add_path(scan, folder);
    int first = scan->manifest->count;
    struct error ignored; /* what cannot be read here is of no use to the program either */

    if (real && *real && scan_is_new(scan, pattern, real))
        manifest_add_contents(scan->manifest, real + 1, real, is_wanted,
                              &(struct folder_filter){strlen(real), pattern, skipped}, &ignored);
    for (struct file_entry *at = scan->manifest->entries + first;
         at < scan->manifest->entries + scan->manifest->count; at++) {
        if (at->type == TYPE_LINK)
            make_relative(at);
        if (may_be_linked(at)) /* which also follows a link */
            scan_add_linked(scan, at->source);
    }
}

void scan_prepend(struct scan *scan, const char *name, const char *path)
{
    CLEANUP(strv_clear) struct strv paths = {0};

    strv_split(&paths, env_get(&scan->relocation->prepended, name), ":");
    strv_add_once(&paths, path);
    env_set_list(&scan->relocation->prepended, name, &paths, ":");
}

void scan_set(struct scan *scan, const char *name, const char *path)
{
    env_set(&scan->relocation->replaced, name, path);
}
