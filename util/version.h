/* Which source this binary was built from. */
#ifndef MUSTER_UTIL_VERSION_H
#define MUSTER_UTIL_VERSION_H

/* The version and a hash of the source, as "0.1.0+3fa9c2d1e0ab". Two binaries speak the same
 * protocol if this is equal, whatever compiler or architecture each was built for. */
extern const char muster_release[];

#endif
