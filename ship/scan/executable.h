/* Finds a program on this machine as exec would, and tells what kind it is. The caller frees the
 * paths that it returns; NULL means that there is none. */
#ifndef MUSTER_SHIP_SCAN_EXECUTABLE_H
#define MUSTER_SHIP_SCAN_EXECUTABLE_H

#include "transport/protocol/message.h"

enum {
    SCRIPT_BYTES = 64 << 10 /* as much of a script as is read */
};

char *executable_search(const struct strv *env, const char *name, const char *cwd); /* on PATH */

/* Where a rank started in `cwd` would find it: by --path, on PATH, and then there. */
char *executable_locate(const struct job_program *program, const char *name, const char *cwd);

bool executable_is_file(const char *path);    /* which this user may execute */
bool executable_is_program(const char *path); /* compiled, or with a #! line */
bool executable_is_shell(const char *path);
bool executable_is_standard_folder(const char *folder);

/* Such a tool is not shipped when a script names it: every host has its own, and many words of a
 * script match one by chance. */
bool executable_is_standard_tool(const char *path);

/* Adds the words that run the script with this text: none if the host's own shell does. */
void executable_read_interpreter(const struct strv *env, const char *cwd, const char *script,
                                 struct strv *words);

#endif
