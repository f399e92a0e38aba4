#include "hnp/base/pace.h"

enum {
    LEAST_WINDOW = 768 << 10
};

/* On a line with a shorter round trip, the window grows until the line is full. */
static const double QUEUE_SECONDS = 0.2;

void pace_note_arrival(struct pace *self, double now, long bytes)
{
    self->recent = (self->recent + (double)bytes) / (1 + (now - self->noted_at) / QUEUE_SECONDS);
    self->noted_at = now;
}

long pace_window(const struct pace *self)
{
    return LEAST_WINDOW + (long)self->recent;
}
