/* Finds the modules that a Python program needs. Its whole Python environment is shipped, because
 * tracing a run would miss every import that the run skipped. */
#ifndef MUSTER_SHIP_SCAN_PYTHON_H
#define MUSTER_SHIP_SCAN_PYTHON_H

#include "ship/scan/scan.h"

bool python_is_interpreter(const char *path);

/* `path` is the interpreter's as it was found, which may be a link in a virtual environment. */
void python_add_environment(struct scan *scan, const char *path);

/* Adds the modules and packages that lie directly in `folder`. */
void python_add_modules(struct scan *scan, const char *folder);

#endif
