/* muster's executables as they are sent to hosts: what the loader needs of this very one, without
 * symbols, and that for the other architecture, which a release carries in a section of its own. */
#ifndef MUSTER_TRANSPORT_BOOTSTRAP_IMAGE_H
#define MUSTER_TRANSPORT_BOOTSTRAP_IMAGE_H

#include <sys/utsname.h>

#include "transport/protocol/frame.h"
#include "util/os/elf_file.h"

#define OWN_PROGRAM "/proc/self/exe"

struct image {
    struct elf_identity identity; /* its machine is never NULL */
    struct bytes content;
};

struct images {
    struct image items[2]; /* this process's own comes first */
    int count;
    struct bytes file;
    struct utsname system;
};

/* Maps the file, which costs no memory until it is sent. The struct must not be moved. */
int images_open(struct images *images, struct error *err);
void images_close(struct images *images); /* accepts a zeroed one */

#endif
