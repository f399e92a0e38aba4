/* Reads a shell's words without running anything. What only a run could tell stays as written. */
#ifndef MUSTER_SHIP_SCAN_SHELL_H
#define MUSTER_SHIP_SCAN_SHELL_H

#include "util/strv.h"

#define COMMAND_BREAKS " \t\r\n;&|()<>"
#define WORD_BREAKS COMMAND_BREAKS "\"'`="

/* Both are borrowed. $PWD in `env` is the folder that the script has last entered. */
struct shell_state {
    struct strv *env;
    const char *script; /* NULL for the text of sh -c */
};

/* The line's words as they are written, without its comment. */
void shell_split(const char *line, struct strv *words);

/* Replaces `words` with the written ones, without quotes, and with ~, variables and the commands by
 * which a script finds its own folder expanded. */
void shell_expand(struct shell_state state, const struct strv *written, struct strv *words);

/* If the word is NAME=VALUE, sets that variable. Returns the value, or the word. */
const char *shell_assign(struct shell_state state, const char *word);

void shell_enter(struct shell_state state, const char *folder); /* as cd does, if that exists */

#endif
