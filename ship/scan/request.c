#include "ship/scan/request.h"

static void add_new(struct strv *list, const struct strv *more)
{
    for (int i = 0; i < more->count; i++)
        strv_add_once(list, more->items[i]);
}

void ship_history_add(struct ship_history *self, const struct ship_history *more)
{
    add_new(&self->given, &more->given);
    add_new(&self->modules, &more->modules);
    add_new(&self->path, &more->path);
}

void ship_history_clear(struct ship_history *self)
{
    strv_clear(&self->given);
    strv_clear(&self->modules);
    strv_clear(&self->path);
}
