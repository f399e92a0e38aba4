#include "ship/scan/links.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/path.h"

/* Whether the walk has come through `real`, or through a directory within it. */
static bool is_on_the_way(const char *source, const char *real)
{
    CLEANUP_FREE char *way = xstrdup(source);

    for (char *slash; (slash = strrchr(way, '/')) && slash > way;) {
        *slash = '\0';
        CLEANUP_FREE char *passed = realpath(way, NULL);

        if (passed && place_within(real, passed))
            return true;
    }
    return false;
}

char *link_leads_out(const char *source, const char *root, struct stat *status)
{
    char *real = realpath(source, NULL);

    if (real && !place_within(root, real) && stat(real, status) == 0 &&
        (S_ISREG(status->st_mode) || (S_ISDIR(status->st_mode) && !is_on_the_way(source, real))))
        return real;
    free(real);
    return NULL;
}

void links_make_relative(struct manifest *manifest, int first, const char *root, const char *path)
{
    for (int i = first; i < manifest->count; i++) {
        struct file_entry *link = &manifest->entries[i];
        bool is_absolute = link->type == TYPE_LINK && link->target[0] == '/';
        const char *inner = is_absolute ? place_below(path, link->path) : NULL;
        CLEANUP_FREE char *real = inner ? realpath(link->source, NULL) : NULL;
        const char *rest = inner ? place_within(root, real ? real : link->target) : NULL;
        struct text target;

        if (rest == NULL || (link->flags & FILE_IS_SHIPPED))
            continue;
        text_open(&target);
        for (const char *slash = inner; (slash = strchr(slash, '/')); slash++)
            fputs("../", target.file);
        fputs(rest[0] && rest[1] ? rest + 1 : ".", target.file);
        free(link->target);
        link->target = text_close(&target);
    }
}

bool listing_might_follow(const char *target)
{
    return target[0] == '/' || strstr(target, "..");
}

char *listing_link_mark(const char *target)
{
    return xasprintf(RECORDS_FOLDER "/links/%.32s", digest_of(target, strlen(target)).text);
}

bool link_is_from_host(const char *directory, const char *source)
{
    char target[PATH_MAX] = "";

    if (readlink(source, target, sizeof target - 1) < 0 || !listing_might_follow(target))
        return false;
    CLEANUP_FREE char *mark = listing_link_mark(target), *path = path_from(directory, mark);

    return access(path, F_OK) == 0;
}
