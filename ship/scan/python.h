/* What a Python program needs besides its interpreter's libraries. A trace would miss each import
 * that the traced run skipped, so an environment goes whole. */
#ifndef MUSTER_SHIP_SCAN_PYTHON_H
#define MUSTER_SHIP_SCAN_PYTHON_H

#include "ship/scan/scan.h"

bool python_is_interpreter(const char *path);

/* `path` is the interpreter's as it was found, which may be a link in a virtual environment. */
void python_add_environment(struct scan *scan, const char *path);

/* The modules and packages that lie in a script's folder. */
void python_add_modules(struct scan *scan, const char *folder);

#endif
