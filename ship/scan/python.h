/* Asks a Python interpreter where its modules are. Its whole environment is shipped, because
 * tracing a run would miss every import that the run skipped. */
#ifndef MUSTER_SHIP_SCAN_PYTHON_H
#define MUSTER_SHIP_SCAN_PYTHON_H

#include "ship/scan/scan.h"

bool python_is_interpreter(const char *path);

/* Returns the program that a version manager's shim at `path` would start, or else a copy of
 * `path`. The caller frees it. */
char *python_behind_shim(struct scan *scan, const char *path);

/* The interpreter that `runner` starts for the word "python", for the caller to free; or NULL, with
 * the reason in `err`. */
char *python_chosen_by(struct scan *scan, const struct strv *runner, struct error *err);

/* `path` is the interpreter's as it was found, which may be a link in a virtual environment. Adds
 * the scripts of its packages to `scripts` if they lie outside any environment. */
void python_add_interpreter(struct scan *scan, const char *path, struct strv *scripts);

/* The prefix of the virtual or conda environment that has this program or start-up script, for the
 * caller to free; or NULL. */
char *python_environment_of(const char *path);
void python_add_environment(struct scan *scan, const char *prefix);

/* Adds the modules and packages in `folder`. `imports` is a text that may name some, or NULL. */
void python_add_modules(struct scan *scan, const char *folder, const char *imports);

#endif
