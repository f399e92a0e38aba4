/* Reads a shell script without running it: its words, and the environments that it activates. */
#ifndef MUSTER_SHIP_SCAN_SHELL_H
#define MUSTER_SHIP_SCAN_SHELL_H

#include "ship/scan/scan.h"

#define WORD_BREAKS " \t\r\n;&|()<>\"'`=" /* in a shell's command */

void shell_split(const char *line, struct strv *words); /* without its comment */

/* From `first` on, drops quotes, and expands ~ and the variables that `env` has. */
void shell_expand(const struct strv *env, struct strv *words, int first);

/* If the word is NAME=VALUE, sets that in the scan's variables. Returns the value, or the word. */
const char *shell_assign(struct scan *scan, const char *word);

/* If the words from `at` on activate a conda environment or run a command in one, or are `uv run`,
 * returns that environment's prefix for the caller to free. `program` is the first word's path. */
char *shell_find_environment(struct scan *scan, const struct strv *words, int at,
                             const char *program);

#endif
