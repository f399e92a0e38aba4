/* This program as it is sent to a node: all that the loader needs, and no symbols or debug data. */
#ifndef MUSTER_TRANSPORT_DIAL_IMAGE_H
#define MUSTER_TRANSPORT_DIAL_IMAGE_H

#include "transport/protocol/frame.h"

/* Maps the file, which costs no memory until it is sent. */
int image_open(struct bytes *image, struct error *err);
void image_close(struct bytes *image); /* accepts a zeroed one */

#endif
