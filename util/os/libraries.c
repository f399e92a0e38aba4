#include "util/os/libraries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

const char *libraries_find(const struct strv *paths, const char *stem)
{
    for (int i = 0; i < paths->count; i++)
        if (starts_with(basename(paths->items[i]), stem))
            return paths->items[i];
    return NULL;
}

void libraries_of_process(pid_t pid, struct strv *paths)
{
    char name[32], *line = NULL;
    size_t capacity = 0;

    snprintf(name, sizeof name, "/proc/%d/maps", pid);
    FILE *maps = fopen(name, "re");
    if (maps == NULL)
        return;
    while (getline(&line, &capacity, maps) > 0) {
        const char *path = strchr(line, '/');

        if (path && strstr(line, " r-xp "))
            strv_take(paths, xstrndup(path, strcspn(path, "\n")));
    }
    free(line);
    fclose(maps);
}
