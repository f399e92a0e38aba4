#include "mapper/steps/tournament.h"

#include "util/alloc.h"

static void play(struct tournament *self, size_t node)
{
    struct contestant a = self->nodes[2 * node], b = self->nodes[2 * node + 1];

    self->nodes[node] = a.key < b.key || (a.key == b.key && a.index < b.index) ? a : b;
}

struct tournament tournament_make(int count)
{
    struct tournament self = {xcalloc(2 * (size_t)count, sizeof *self.nodes), count};

    for (int i = 0; i < count; i++)
        self.nodes[count + i].index = i;
    for (int node = count - 1; node > 0; node--)
        play(&self, (size_t)node);
    return self;
}

void tournament_set(struct tournament *self, int index, int key)
{
    self->nodes[self->count + index].key = key;
    for (int node = (self->count + index) / 2; node > 0; node /= 2)
        play(self, (size_t)node);
}

struct contestant tournament_winner(const struct tournament *self)
{
    return self->nodes[1];
}
