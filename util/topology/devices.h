/* A host's GPUs and network cards, each list in PCI order. A zeroed struct is empty; one that these
 * functions fill owns its strings. If a host has GPUs of several vendors, only those of the vendor
 * that comes first in the enum are listed. Integrated GPUs are left out, except AMD's on a host
 * with no other. A partition, tile or MIG instance counts as a GPU; MIG instances come last. */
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
    const char *bus;  /* as "0000:10:00.0" */
    const char *name; /* a card's name; a GPU's UUID, or its number if it has none */
    const char *cpus; /* the OS indexes of the nearest CPUs, as a list; "" if unknown */
    /* Of a GPU, as its vendor's library counts those that it can open; or -1. A MIG instance has
     * the number of its GPU. */
    int number;
    bool is_withheld; /* this user or run may not use the GPU */
};

struct devices {
    enum gpu_vendor vendor;
    struct device *gpus, *cards;
    int gpu_count, card_count;
    int integrated;   /* the vendor's GPUs that are left out, but that its library counts */
    bool is_narrowed; /* a variable such as CUDA_VISIBLE_DEVICES restricts the GPUs */
};

/* From the kernel's files below `root`, which is "" but in tests. */
void devices_discover(struct devices *devices, const char *root);

/* Whether `nvidia-smi -L` may know more than those files: they show no NVIDIA GPU, or one that is
 * split by MIG. The second adds what that command has printed. */
bool devices_want_listing(const struct devices *devices, const char *root);
void devices_add_listing(struct devices *devices, const char *text);

/* For the code that finds devices. Strings are copied. A GPU without a name gets its number. */
void devices_add_gpu(struct devices *devices, enum gpu_vendor vendor, struct device gpu);
void devices_add_card(struct devices *devices, struct device card);
void devices_drop_gpus(struct devices *devices);
void devices_sort(struct devices *devices);

/* Withholds the GPUs that the vendor's variables in `env` leave out. */
void devices_narrow(struct devices *devices, const struct strv *env);

int devices_usable_gpus(const struct devices *devices);
bool is_mig_instance(const struct device *gpu);

/* What selects a GPU in its vendor's variable, for the caller to free. Some programs take only
 * numbers, so it is the number, unless MIG makes numbers ambiguous on this host. */
char *devices_selector(const struct devices *devices, int gpu);

void devices_copy(struct devices *copy, const struct devices *devices);
void devices_clear(struct devices *devices);

const char *gpu_vendor_name(enum gpu_vendor vendor);

/* The variables that choose among the vendor's GPUs, each among what the one before has left. The
 * list ends with NULL. */
const char *const *gpu_vendor_variables(enum gpu_vendor vendor);

#endif
