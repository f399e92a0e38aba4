/* Turns addresses into frames with function names, files and lines. Each address is looked up once
 * for all the ranks of a host. Used only in the short-lived unwinder process, so it frees
 * nothing. */
#ifndef MUSTER_KEEPER_DEBUG_SYMBOLS_H
#define MUSTER_KEEPER_DEBUG_SYMBOLS_H

#include "keeper/debug/libdw.h"
#include "util/table.h"

/* The caller sets `dw`, `stacks` and `rank`, and zeroes the rest. */
struct symbols {
    const struct libdw *dw;
    struct stacks *stacks; /* new frames are appended to its `frames` */
    pid_t rank;            /* the process whose addresses are being looked up */
    struct table modules;  /* path to the Dwfl_Module of the first rank that had the file loaded */
    struct table places;   /* offset and path to the indexes of the frames there */
    char *(*demangle)(const char *name, char *buffer, size_t *size, int *status);
};

/* Appends to `frames` the indexes, in stacks->frames, of the frames at `address`; there are several
 * where calls are inlined. Later lookups may use `process`, so it must stay valid. */
void symbols_add_frames(struct symbols *symbols, Dwfl *process, Dwarf_Addr address,
                        struct ints *frames);

#endif
