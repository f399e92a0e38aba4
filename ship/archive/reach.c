#include "ship/archive/reach.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/path.h"

static bool matches(const char *pattern, const char *path)
{
    return fnmatch(pattern, path, FNM_EXTMATCH) == 0;
}

bool reach_is_too_wide(const char *directory)
{
    CLEANUP_FREE char *home = getenv("HOME") ? realpath(getenv("HOME"), NULL) : NULL;
    CLEANUP_FREE char *temporary = realpath(path_temporary_folder(), NULL);

    return matches("/?(tmp|var/tmp|dev/shm)", directory) ||
           (home && place_within(directory, home)) ||
           (temporary && strcmp(directory, temporary) == 0);
}

static bool describes_host(const char *path)
{
    return matches("/@(proc|sys|dev|etc|run|boot)?(/*)", path) &&
           !matches("/@(dev/shm|run/media)/*", path);
}

static bool is_hosts_software(const char *path)
{
    return matches("/@(usr|var|bin|sbin|lib|lib32|lib64)?(/*)", path) &&
           !matches("/@(usr/share|var/tmp|var/home)/*", path);
}

bool reach_allows_named(const char *path, bool is_directory)
{
    bool is_top_level = strchr(path + 1, '/') == NULL;

    return !describes_host(path) &&
           !(is_directory && (is_top_level || is_hosts_software(path) || reach_is_too_wide(path)));
}

/* Keys and tokens lie under hidden names. */
bool reach_allows_linked(const char *path, bool is_directory)
{
    return reach_allows_named(path, is_directory) && !is_hosts_software(path) &&
           !strstr(path, "/.");
}
