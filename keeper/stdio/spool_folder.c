#include "keeper/stdio/spool_folder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/files/cache.h"
#include "keeper/run/control.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

#define HEADING "muster spool 1\n"

char *spool_folder_make(const struct local_run *run, const char *host, struct error *err)
{
    CLEANUP_FREE char *cache = cache_open_for_copies(run->spec->run_dir, run->spec->cache, err);

    if (cache == NULL)
        return NULL;
    char *path = xasprintf("%s/spools/%s", cache, control_key(run, host).text);

    remove_tree(path); /* of an earlier attempt */
    if (path_make_folders(path, S_IRWXU) == 0)
        return path;
    error_set(err, "cannot make %s: %m", path);
    free(path);
    return NULL;
}

bool spool_folder_is_own(const struct local_run *run, const char *host, const char *path)
{
    return path && strcmp(basename(path), control_key(run, host).text) == 0;
}

/* The status has a fixed width and is written in place, so that a full disk cannot refuse it. */
void spool_folder_set_status(const char *path, int status)
{
    CLEANUP_FREE char *file = path_from(path, "state");
    int fd = open(file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return;
    dprintf(fd, HEADING "%3d\n", status);
    close(fd);
}

int spool_folder_status(const char *path)
{
    CLEANUP_FREE char *file = path_from(path, "state"), *text = file_read_start(file, 64);

    if (!starts_with(text, HEADING))
        return SPOOL_UNREADABLE;
    char *end;
    long status = strtol(text + strlen(HEADING), &end, 10);

    return *end == '\n' && status >= 0 && status <= UINT8_MAX ? (int)status : SPOOL_UNFINISHED;
}
