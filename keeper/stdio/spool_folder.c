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

/* It has a fixed width and is written in place, so that a full disk cannot refuse it. */
void spool_folder_write_state(const char *path, struct spool_state state)
{
    CLEANUP_FREE char *file = path_from(path, "state");
    int fd = open(file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return;
    dprintf(fd, HEADING "%3d %d %d\n", state.status, state.has_gap, state.has_results);
    close(fd);
}

bool spool_folder_read_state(const char *path, struct spool_state *state)
{
    CLEANUP_FREE char *file = path_from(path, "state"), *text = file_read_start(file, 64);
    CLEANUP(strv_clear) struct strv words = {0};

    if (!starts_with(text, HEADING))
        return false;
    strv_split(&words, text + strlen(HEADING), " \n");
    if (words.count < 3 || !parse_int(words.items[0], SPOOL_UNFINISHED, UINT8_MAX, &state->status))
        return false;
    state->has_gap = words.items[1][0] == '1';
    state->has_results = words.items[2][0] == '1';
    return true;
}
