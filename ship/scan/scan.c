#include "ship/scan/scan.h"

#include <fnmatch.h>
#include <paths.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/archive/reach.h"
#include "ship/scan/links.h"
#include "util/alloc.h"
#include "util/os/elf_file.h"
#include "util/path.h"

enum {
    MOST_LINKS = 40
};

void scan_begin(struct scan *scan)
{
    ignore_add(&scan->rules, scan->request->rules);
    /* Package managers keep the passwords of private indexes in the last two. */
    ignore_add(&scan->installed_rules, IGNORED_BY_DEFAULT "!__pycache__\n.condarc\npip.conf");
}

static void free_answer(void *answer)
{
    strv_clear(answer);
    free(answer);
}

void scan_end(struct scan *scan)
{
    for (int i = 0; i < scan->linked_count; i++)
        free(scan->linked[i].path);
    free(scan->linked);
    free(scan->program);
    strv_clear(&scan->env);
    ignore_clear(&scan->rules);
    ignore_clear(&scan->installed_rules);
    table_clear(&scan->seen, NULL);
    table_clear(&scan->answers, free_answer);
}

bool scan_is_new(struct scan *scan, const char *kind, const char *name)
{
    CLEANUP_FREE char *key = xasprintf("%s %s", kind, name);

    return table_put(&scan->seen, key, scan) == NULL;
}

bool scan_is_ignored(const struct scan *scan, const char *path, bool is_directory)
{
    const char *inner = place_below(scan->request->directory + 1, path + (path[0] == '/'));

    return inner ? ignore_covers(&scan->rules, inner, is_directory)
                 : ignore_matches(&scan->rules, basename(path), is_directory);
}

bool scan_is_mirrored(const struct scan *scan, const char *path)
{
    return scan->request->is_mirrored && place_within(scan->request->directory, path) &&
           !place_within_any(&scan->found->unmirrored, path);
}

bool scan_may_take(const struct scan *scan, const char *path)
{
    const struct ship_request *request = scan->request;
    CLEANUP_FREE char *real = request->earlier ? realpath(path, NULL) : NULL;
    const char *inner = real ? place_within(request->directory, real) : NULL;
    struct stat status;

    if (real == NULL || stat(real, &status) < 0)
        return request->earlier == NULL;
    if (place_within_any(&request->earlier->given, real) ||
        place_within_any(&scan->found->history.given, real) || place_within("/usr", real))
        return true;
    return inner && !scan_is_ignored(scan, real, S_ISDIR(status.st_mode)) &&
           !(reach_is_too_wide(request->directory) && strstr(inner, "/."));
}

/* A host can make links in the user's directory, and so could ask for any file of the user's. */
static bool may_follow(const struct scan *scan, const char *link)
{
    CLEANUP(elf_links_clear) struct elf_links links = {0};

    if (!place_within(scan->request->directory, link) || elf_read_links(link, &links))
        return true;
    if (scan->request->earlier)
        return scan_may_take(scan, link);
    return !link_is_from_host(scan->request->directory, link);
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
        if (lstat(next, &status) < 0 ||
            (S_ISLNK(status.st_mode) && (links_left == 0 || !may_follow(scan, next)))) {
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
            if (S_ISREG(status.st_mode) && !manifest_find(scan->manifest, next + 1))
                manifest_add(scan->manifest, next + 1, next, &status)->package = scan->package;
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

    if (stat(source, &status) < 0)
        return;
    struct file_entry *entry = manifest_add(scan->manifest, path, source, &status);

    entry->flags |= flags;
    if (!(flags & FILE_IS_GLIBC)) { /* a host that has the same need not be sent it */
        free(entry->target);
        entry->target = xstrdup(entry->source);
    }
}

void scan_add_linked(struct scan *scan, const char *path)
{
    if (scan_is_new(scan, "linked", path))
        *APPEND(scan->linked, scan->linked_count) =
            (struct linked_file){xstrdup(path), scan->package};
}

void scan_add_place(struct scan *scan, const char *path)
{
    CLEANUP_FREE char *real = scan_add_path(scan, path), *plain = path_plain(scan->cwd, path);
    CLEANUP_FREE char *target = realpath(plain, NULL);
    struct strv *places = &scan->found->relocation.places;

    if (real == NULL || place_within(real, scan->request->directory))
        return;
    strv_add_once(&scan->found->history.given, real);
    if (!place_within_any(places, real))
        strv_add(places, real);
    if (target && strcmp(target, real) == 0 && !place_within_any(places, plain))
        strv_add(places, plain);
}

void scan_add_link(struct scan *scan, const char *name, const char *path)
{
    if (scan_is_new(scan, "link", name))
        strv_add_vector(&scan->found->relocation.links,
                        (char *[]){(char *)name, (char *)path, NULL});
}

void scan_mark_text(struct scan *scan, const char *real)
{
    struct file_entry *entry = manifest_find(scan->manifest, real + 1);

    if (entry && entry->type == TYPE_FILE)
        entry->flags |= FILE_NAMES_PLACES;
}

int scan_name_package(struct scan *scan, const char *name)
{
    struct strv *names = &scan->found->packages;

    if (names->count == 0 || strcmp(names->items[names->count - 1], name) != 0)
        strv_add(names, name);
    return names->count;
}

/* The part of the path from the name of its Python package on; or NULL. */
static const char *package_part(const char *path)
{
    const char *folder = strstr(path, "/site-packages/");

    folder = folder ? folder : strstr(path, "/dist-packages/");
    return folder ? strchr(folder + 1, '/') + 1 : NULL;
}

struct folder_walk {
    const struct scan *scan;
    const char *root;
    struct folder_choice choice;
    bool is_users;
};

/* For a spawn, a host could have made any folder that it can write to look like an environment. */
static bool is_users(const struct scan *scan, const char *real, enum folder_kind kind)
{
    const struct ship_request *request = scan->request;

    return kind == FOLDER_OWN || (request->earlier && place_within(request->directory, real) &&
                                  !place_within_any(&request->earlier->given, real) &&
                                  !scan_is_ignored(scan, real, true));
}

/* A rule such as "data" is meant for the user's own files, and would maim installed packages. */
static bool is_left_out(const struct folder_walk *walk, const char *source, bool is_directory)
{
    const char *package = package_part(source);

    if (walk->is_users)
        return scan_is_ignored(walk->scan, source, is_directory);
    if (package && !strchr(package, '/') && strcmp(package, "__pycache__") != 0)
        return ignore_matches(&walk->scan->rules, package, is_directory);
    return ignore_matches(&walk->scan->installed_rules, basename(source), is_directory);
}

static bool is_wanted(void *owner, const char *source, struct stat *status)
{
    const struct folder_walk *walk = owner;
    const struct folder_choice *choice = &walk->choice;
    const char *inner = source + strlen(walk->root) + 1;
    bool is_directory = S_ISDIR(status->st_mode);

    return ((status->st_mode & S_IROTH) || access(source, R_OK) == 0) &&
           !(choice->skipped && fnmatch(choice->skipped, inner, FNM_EXTMATCH) == 0) &&
           (is_directory || !choice->wanted || fnmatch(choice->wanted, basename(source), 0) == 0) &&
           !is_left_out(walk, source, is_directory);
}

static void mark_if_naming_places(struct file_entry *entry, enum folder_kind kind)
{
    const char *name = basename(entry->path), *ending = strrchr(name, '.');

    if (entry->type != TYPE_FILE || kind == FOLDER_OWN || (ending && strcmp(ending, ".pyc") == 0))
        return;
    if (kind == FOLDER_ENVIRONMENT || (ending && strcmp(ending, ".pth") == 0) ||
        strstr(name, "editable"))
        entry->flags |= FILE_NAMES_PLACES;
}

/* Distributions keep a package's settings or data in another folder, and link to that. */
static void follow_to_folder(struct scan *scan, const char *link, const char *root)
{
    struct stat status;
    CLEANUP_FREE char *real = link_leads_out(link, root, &status);

    if (real && S_ISDIR(status.st_mode) && may_follow(scan, link) && strchr(real + 1, '/') &&
        !reach_is_too_wide(real) &&
        fnmatch("/usr/?(local/)+([!/])?(/*-linux-gnu*)", real, FNM_EXTMATCH | FNM_PATHNAME) != 0)
        scan_add_folder(scan, real, (struct folder_choice){.kind = FOLDER_INSTALLED});
}

static void take_member(struct scan *scan, int index, const struct folder_walk *walk)
{
    struct file_entry *entry = &scan->manifest->entries[index];
    const char *package = package_part(entry->source);
    CLEANUP_FREE char *name = package ? xstrndup(package, strcspn(package, "/")) : NULL;
    int outer = scan->package;

    entry->package = scan->package = name ? scan_name_package(scan, name) : outer;
    mark_if_naming_places(entry, walk->choice.kind);
    if (entry->type == TYPE_LINK)
        make_relative(entry);
    if (entry->type != TYPE_DIRECTORY && /* this also follows a link to a file */
        (strstr(basename(entry->path), ".so") || (entry->mode & S_IXUSR)))
        scan_add_linked(scan, entry->source);
    if (entry->type == TYPE_LINK && walk->choice.kind != FOLDER_OWN)
        follow_to_folder(scan, entry->source, walk->root);
    scan->package = outer;
}

void scan_add_folder(struct scan *scan, const char *folder, struct folder_choice choice)
{
    CLEANUP_FREE char *real = scan_add_path(scan, folder);
    CLEANUP_FREE char *kind = xasprintf("%d %s %s", choice.kind, choice.wanted ? choice.wanted : "",
                                        choice.skipped ? choice.skipped : "");
    struct folder_walk walk = {scan, real, choice, real && is_users(scan, real, choice.kind)};
    int first = scan->manifest->count;
    struct error ignored; /* what cannot be read here is of no use to the program either */

    if (real && choice.kind == FOLDER_ENVIRONMENT) {
        scan_add_place(scan, folder);
        strv_add_once(&scan->found->unmirrored, real);
    }
    if (real == NULL || !*real || !scan_is_new(scan, kind, real))
        return;
    /* The program that has led to an environment is listed already, and so are its libraries. */
    for (int i = 0; choice.kind == FOLDER_ENVIRONMENT && i < first; i++)
        if (place_below(real + 1, scan->manifest->entries[i].path))
            mark_if_naming_places(&scan->manifest->entries[i], choice.kind);
    manifest_add_contents(scan->manifest, real + 1, real, is_wanted, &walk, &ignored);
    for (int i = first, end = scan->manifest->count; i < end; i++)
        take_member(scan, i, &walk);
}

void scan_prepend(struct scan *scan, const char *name, const char *path)
{
    CLEANUP_FREE char *entry = xasprintf("%s=%s", name, path);

    strv_add_once(&scan->found->relocation.prepended, entry);
}

void scan_set(struct scan *scan, const char *name, const char *path)
{
    env_set(&scan->found->relocation.replaced, name, path);
}

void scan_search_first(struct scan *scan, const char *folder)
{
    const char *others = env_get(&scan->env, "PATH");
    CLEANUP_FREE char *list = xasprintf("%s:%s", folder, others ? others : _PATH_DEFPATH);

    env_set(&scan->env, "PATH", list);
}
