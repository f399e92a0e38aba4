/* muster's own executable as it is sent to a host: what the loader needs, without symbols. */
#ifndef MUSTER_TRANSPORT_BOOTSTRAP_IMAGE_H
#define MUSTER_TRANSPORT_BOOTSTRAP_IMAGE_H

#include "transport/protocol/frame.h"

#define OWN_PROGRAM "/proc/self/exe"

/* Maps the file, which costs no memory until it is sent. */
int image_open(struct bytes *image, struct error *err);
void image_close(struct bytes *image); /* accepts a zeroed one */

#endif
