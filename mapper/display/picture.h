/* A host's CPUs as one line of text, such as "[BB/BB][xx/..]": packages, cores and hardware
 * threads. It is drawn once for the host, and printed with each set marked on it. */
#ifndef MUSTER_MAPPER_DISPLAY_PICTURE_H
#define MUSTER_MAPPER_DISPLAY_PICTURE_H

#include <stdio.h>

#include "mapper/steps/map.h"

#define HELD_MARK "x"

struct picture {
    char *text;
    int *column; /* of each thread */
};

/* The levels of NUMA domains and caches that the map's policies name, as a bit for each. */
unsigned named_levels(const struct map *map);
const char *level_brackets(enum level level); /* the opening and the closing one */

/* The packages and those of the inner `levels` that the host has, outermost first. A cache may hold
 * several NUMA domains, and a NUMA domain several packages, so fewer objects means further out. */
struct nesting {
    enum level levels[LEVEL_COUNT];
    int count;
};

struct nesting nesting_of(const struct topology *topology, unsigned levels);

/* `levels` get brackets besides the packages. `held` are threads to mark, and may be NULL. */
struct picture picture_new(const struct topology *topology, unsigned levels,
                           const struct ints *held);
void picture_print(FILE *out, const struct picture *picture, const struct cpu_set *set);
void picture_free(struct picture *picture);

/* Prints text for XML, cut to `most` letters. Bytes outside ASCII, which only a file's name can
 * bring and which need not be UTF-8, come out as '?'. */
void print_escaped(FILE *out, const char *text, size_t most);

#endif
