#include "keeper/files/search_paths.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/digest.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/path.h"

#define EIGHT_UP "/../../../../../../../.."

static bool can_hold_links(struct run_files *files)
{
    struct error ignored;

    return !strpbrk(files->temporary.path, ":;$") &&
           run_files_make(&files->temporary, &ignored) == 0;
}

static void add_link(const char *path, const char *target)
{
    CLEANUP_FREE char *folder = path_folder(path);

    path_make_folders(folder, S_IRWXU);
    (void)!symlink(target, path); /* an earlier job may have made it */
}

char *search_path_join(struct run_files *files, const struct strv *paths)
{
    CLEANUP(strv_clear) struct strv usable = {0};

    for (int i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];

        if (strpbrk(path, ":;") && can_hold_links(files)) {
            strv_take(&usable, xasprintf("%s/folder.%.16s", files->temporary.path,
                                         digest_of(path, strlen(path)).text));
            add_link(usable.items[i], path);
        } else {
            strv_add(&usable, path);
        }
    }
    return strv_join(&usable, ":");
}

static bool is_systems(const char *path)
{
    return fnmatch("/@(usr|bin|sbin|lib*([0-9x])|snap|nix|.|..)?(/*)", path, FNM_EXTMATCH) == 0;
}

static void admit(const char *filter, const char *folder)
{
    CLEANUP_FREE char *path = xasprintf("%s%s", filter, folder);

    add_link(path, folder);
}

static void admit_own(const char *filter, const char *folder)
{
    CLEANUP_FREE char *real = folder ? realpath(folder, NULL) : NULL;

    if (real && is_systems(real) && strchr(real + 1, '/'))
        admit(filter, real);
}

/* Makes a directory that has the host's top-level folders as links, all but the system's. */
static char *make_filter(const struct local_run *run, const char *root)
{
    char *filter = path_from(run->files->temporary.path, "for");
    DIR *top = opendir("/");

    for (struct dirent *member; top && (member = readdir(top));) {
        CLEANUP_FREE char *folder = path_from("/", member->d_name);

        if (!is_systems(folder) && member->d_type != DT_REG)
            admit(filter, folder);
    }
    if (top)
        closedir(top);
    admit_own(filter, root);
    admit_own(filter, run->directory.path);
    for (int i = 0; i < run->shown.count; i++)
        admit_own(filter, run->shown.items[i]);
    return filter;
}

/* The loader replaces $ORIGIN with the folder of the program that it starts. So FILTER$ORIGIN
 * exists only for a program that the filter admits, and enough steps up lead from there to the
 * root. */
char *search_path_hide(const struct local_run *run, const char *root, const char *list)
{
    CLEANUP_FREE char *filter = NULL, *copy = xstrdup(list);
    struct text text;

    text_open(&text);
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));) {
        bool is_shipped =
            place_within(root, folder) || starts_with(folder, run->files->temporary.path);

        if (is_shipped && filter == NULL && can_hold_links(run->files))
            filter = make_filter(run, root);
        if (is_shipped && filter)
            fprintf(text.file, "%s$ORIGIN" EIGHT_UP EIGHT_UP EIGHT_UP EIGHT_UP, filter);
        fprintf(text.file, "%s%s", folder, rest ? ":" : "");
    }
    return text_close(&text);
}
