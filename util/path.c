#include "util/path.h"

#include <string.h>

#include "util/alloc.h"

char *path_from(const char *cwd, const char *path)
{
    if (path[0] == '/')
        return xstrdup(path);
    return xasprintf("%s/%s", strcmp(cwd, "/") == 0 ? "" : cwd, path);
}
