/* Turns addresses into frames with readable names, once for all the ranks of a host. For the
 * unwinder's process, which frees nothing. */
#ifndef MUSTER_KEEPER_DEBUG_SYMBOLS_H
#define MUSTER_KEEPER_DEBUG_SYMBOLS_H

#include "keeper/debug/libdw.h"
#include "util/table.h"

/* Zeroed but for the first three. */
struct symbols {
    const struct libdw *dw;
    struct stacks *stacks; /* takes the frames */
    pid_t rank;            /* whose addresses come now */
    struct table modules;  /* by path: as the first rank that had it loaded it */
    struct table places;   /* the frames of an offset in a module */
    char *(*demangle)(const char *name, char *buffer, size_t *size, int *status);
};

/* Appends the indexes of the address's frames: several where calls are inlined. Keeps `process`. */
void symbols_add_frames(struct symbols *symbols, Dwfl *process, Dwarf_Addr address,
                        struct ints *frames);

#endif
