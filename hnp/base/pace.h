/* How many bytes a transfer may have under way to or from all its hosts together. They may share
 * one slow line, where every message waits behind those bytes: in sockets, in ssh and in routers,
 * none of which muster can reorder. So it is little more than the line has just carried. */
#ifndef MUSTER_HNP_BASE_PACE_H
#define MUSTER_HNP_BASE_PACE_H

/* Zeroed at first. */
struct pace {
    double recent; /* bytes that have arrived; they count for less as they age */
    double noted_at;
};

void pace_note_arrival(struct pace *self, double now, long bytes);
long pace_window(const struct pace *self);

#endif
