#include "ship/mirror/conflicts.h"

#include <stdlib.h>
#include <string.h>

#include "ship/archive/places.h"
#include "util/alloc.h"

enum {
    LINES_OF_A_KIND = 10
};

enum aside_kind {
    ASIDE_CONFLICT,
    ASIDE_BLOCKED,
    ASIDE_EDITED,
    ASIDE_UNFINISHED,
    ASIDE_KIND_COUNT
};

struct settling {
    struct home *home;
    struct strv *lines;
    int counts[ASIDE_KIND_COUNT];
    struct table kept; /* by path, the first version that stays aside */
};

void conflicts_find_overwritten(struct home *home, const char *host, struct strv *paths)
{
    struct found_file now;

    cursor_leave(&home->to);
    for (int i = 0; home->kind == HOME_MERGED && home->in_place_host && i < home->arrival_count;
         i++) {
        struct arrival *arrival = home->arrivals[i];

        if (arrival->is_gone || strcmp(arrival->host, host) != 0)
            continue;
        home_look(home, arrival->path, -1, -1, &now);
        arrival->is_gone = now.arrival == NULL;
        if (arrival->is_gone && now.entry.type != TYPE_NONE)
            strv_add(paths, arrival->path);
    }
}

/* The other host that has written the path, or NULL if the user has. */
static const char *find_rival(const struct settling *self, const struct aside *aside,
                              const struct found_file *now)
{
    const struct aside *first = table_get(&self->kept, aside->path);

    if (now->arrival && now->arrival->host != aside->host)
        return now->arrival->host;
    if (first && !version_equals(&first->version, &aside->version))
        return first->host;
    return self->home->in_place_host;
}

static char *describe(enum aside_kind kind, const struct aside *aside, const char *rival,
                      const char *place)
{
    if (kind == ASIDE_CONFLICT)
        return xasprintf("%s and %s wrote different bytes to %s; the version of %s is in %s. "
                         "Ranks that share a file need --mount",
                         rival, aside->host, aside->path, aside->host, place);
    if (kind == ASIDE_BLOCKED)
        return xasprintf(
            "what %s wrote to %s is in %s, since files that it does not have are in the way",
            aside->host, aside->path, place);
    if (kind == ASIDE_EDITED)
        return xasprintf(
            "%s was edited here during the run, and stays so; the version of %s is in %s",
            aside->path, aside->host, place);
    return xasprintf("%s was still writing %s, which stays as it was; what had arrived is in %s",
                     aside->host, aside->path, place);
}

static void report(struct settling *self, const struct aside *aside, const struct found_file *now)
{
    const char *rival = find_rival(self, aside, now);
    enum aside_kind kind = aside->version.flags & FILE_IS_UNFINISHED              ? ASIDE_UNFINISHED
                           : now->is_blocked || now->entry.type == TYPE_DIRECTORY ? ASIDE_BLOCKED
                           : rival                                                ? ASIDE_CONFLICT
                                                                                  : ASIDE_EDITED;
    CLEANUP_FREE char *place = xasprintf("%s/%s", self->home->directory, aside->place);

    if (self->counts[kind]++ < LINES_OF_A_KIND)
        strv_take(self->lines, scrub_controls(describe(kind, aside, rival, place), '?', ""));
}

/* Returns whether it stays aside. */
static bool settle(struct settling *self, const struct aside *aside)
{
    struct home *home = self->home;
    bool is_finished = !(aside->version.flags & FILE_IS_UNFINISHED);
    struct found_file now;

    home_look(home, aside->path, aside->version.size, -1, &now);
    if (is_finished && now.entry.type == TYPE_NONE &&
        home_move(home, aside->place, aside->path) == 0) {
        home_note_arrival(home, aside->host, aside->path, &aside->version, false);
    } else if (!version_equals(&now.entry, &aside->version)) {
        report(self, aside, &now);
        return true;
    }
    home_remove_with_folders(home, aside->place);
    return false;
}

bool conflicts_settle(struct home *home, struct strv *lines)
{
    struct settling self = {.home = home, .lines = lines};
    int unlisted = 0;

    cursor_leave(&home->from);
    cursor_leave(&home->to);
    while (home->asides.count) {
        struct aside *aside = table_remove(&home->asides, table_any_key(&home->asides));

        if (settle(&self, aside) && !table_get(&self.kept, aside->path))
            table_put(&self.kept, aside->path, aside);
        else
            home_free_aside(aside);
    }
    table_clear(&self.kept, home_free_aside);
    cursor_leave(&home->from);
    cursor_leave(&home->to);
    for (int kind = 0; kind < ASIDE_KIND_COUNT; kind++)
        unlisted += self.counts[kind] > LINES_OF_A_KIND ? self.counts[kind] - LINES_OF_A_KIND : 0;
    if (unlisted)
        strv_take(lines, xasprintf("%d more such version%s in %s/" RECORDS_FOLDER "/%s", unlisted,
                                   unlisted == 1 ? " is" : "s are", home->directory, home->run));
    return self.counts[ASIDE_CONFLICT] || self.counts[ASIDE_BLOCKED];
}
