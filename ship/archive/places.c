#include "ship/archive/places.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"

/* Passes over slashes and "." parts. */
static const char *next_part(const char *path)
{
    while (path[0] == '/' || (path[0] == '.' && strchr("/", path[1])))
        path++;
    return path;
}

static bool climbs_out(const char *path)
{
    int depth = 0;

    for (; depth >= 0 && *(path = next_part(path)); path = strchrnul(path, '/'))
        depth += starts_with(path, "..") && strchr("/", path[2]) ? -1 : 1;
    return depth < 0;
}

const char *place_within(const char *folder, const char *path)
{
    if (folder[0] != '/' || path[0] != '/')
        return NULL;
    while (*(folder = next_part(folder))) {
        size_t size = strcspn(folder, "/");

        path = next_part(path);
        if (strcspn(path, "/") != size || memcmp(path, folder, size) != 0)
            return NULL;
        folder += size;
        path += size;
    }
    return climbs_out(path) ? NULL : path;
}

const char *place_within_any(const struct strv *folders, const char *path)
{
    const char *rest = NULL;

    for (int i = 0; rest == NULL && i < folders->count; i++)
        rest = place_within(folders->items[i], path);
    return rest;
}

char *place_mark(const char *path)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return xstrdup("");
    if (S_ISDIR(status.st_mode))
        return xstrdup("directory");
    return xasprintf("%lld.%lld.%ld", (long long)status.st_size, (long long)status.st_mtime,
                     status.st_mtim.tv_nsec);
}

const char *place_below(const char *folder, const char *path)
{
    size_t size = strlen(folder);

    if (size == 0)
        return path;
    return starts_with(path, folder) && strchr("/", path[size]) ? path + size + (path[size] != '\0')
                                                                : NULL;
}

static const char *folder_variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] == '/' ? value : NULL;
}

void places_for_cache(struct strv *folders)
{
    const char *shared[] = {folder_variable("TMPDIR"), "/var/tmp", "/tmp"};

    if (folder_variable("XDG_CACHE_HOME"))
        strv_take(folders, xasprintf("%s/muster-ship", getenv("XDG_CACHE_HOME")));
    else if (folder_variable("HOME"))
        strv_take(folders, xasprintf("%s/.cache/muster-ship", getenv("HOME")));
    for (int i = 0; i < COUNT_OF(shared); i++)
        if (shared[i])
            strv_take(folders, xasprintf("%s/muster-ship-%u", shared[i], geteuid()));
}
