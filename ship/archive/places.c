#include "ship/archive/places.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/path.h"

const char *place_on_head(const char *path)
{
    const char *root = path[0] == '/' ? strstr(path, "/" ROOT_NAME "/") : NULL;

    return root ? root + strlen("/" ROOT_NAME) : path;
}

const char *place_within_work(const char *path)
{
    const char *work = strstr(path, WORK_STEM);

    return work ? strchrnul(work + 1, '/') : NULL;
}

char *link_stamp(const char *path)
{
    struct stat status = {0};

    stat(path, &status);
    return xasprintf("%lld.%lld.%ld", (long long)status.st_size, (long long)status.st_mtime,
                     status.st_mtim.tv_nsec);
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

bool place_make_private(const char *folder)
{
    struct stat status;

    return path_make_folders(folder, S_IRWXU) == 0 && lstat(folder, &status) == 0 &&
           S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           ((status.st_mode & ACCESSPERMS) == S_IRWXU || chmod(folder, S_IRWXU) == 0) &&
           access(folder, W_OK) == 0;
}
