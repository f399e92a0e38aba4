#include "util/version.h"

const char muster_release[] = MUSTER_VERSION "+" MUSTER_SOURCE_HASH;
