/* A host's GPUs and network cards, each list in PCI order. A zeroed list is empty; one that these
 * functions fill owns its strings. A host with GPUs of several vendors has only the first's. */
#ifndef MUSTER_UTIL_TOPOLOGY_DEVICES_H
#define MUSTER_UTIL_TOPOLOGY_DEVICES_H

#include "util/strv.h"

enum gpu_vendor {
    VENDOR_NVIDIA,
    VENDOR_AMD,
    VENDOR_INTEL,
    VENDOR_COUNT
};

struct device {
    const char *bus; /* as "0000:10:00.0" */
    const char
        *name; /* a card's; or what names a GPU in its vendor's variable: a UUID or a number */
    const char *cpus; /* the OS indexes of those beside it, as a list; "" if that is not known */
    int number;       /* of a GPU, as its vendor's library counts those that it can open; or -1 */
    bool is_withheld; /* from this user or run */
};

struct devices {
    enum gpu_vendor vendor;
    struct device *gpus, *cards;
    int gpu_count, card_count;
    bool is_narrowed; /* by a variable */
};

/* From the kernel's files below `root`, which is "" but in tests. */
void devices_discover(struct devices *devices, const char *root);

/* For those that find them. A GPU without a name goes by its number. */
void devices_add_gpu(struct devices *devices, enum gpu_vendor vendor, struct device gpu);
void devices_add_card(struct devices *devices, struct device card);
void devices_sort(struct devices *devices);

/* Withholds the GPUs that the vendor's variables in `env` leave out. */
void devices_narrow(struct devices *devices, const struct strv *env);

void devices_copy(struct devices *copy, const struct devices *devices);
void devices_clear(struct devices *devices);

const char *gpu_vendor_name(enum gpu_vendor vendor);

/* The variables that choose among the vendor's GPUs, each among what the one before has left. The
 * list ends with NULL. */
const char *const *gpu_vendor_variables(enum gpu_vendor vendor);

#endif
