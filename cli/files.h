/* Reads text files and splits lines into words as a shell does. The caller frees the results. */
#ifndef MUSTER_CLI_FILES_H
#define MUSTER_CLI_FILES_H

#include "util/error.h"
#include "util/path.h"
#include "util/strv.h"

#define LINE_ENDS "\r\n"

/* A whole text file, or NULL if it is unreadable, beyond LIMIT_FILE_BYTES or holds a NUL. */
char *user_file_read(const char *cwd, const char *path, struct error *err);

const char *skip_blanks(const char *text);

/* Appends the words of the line at `*text`, and advances `*text` to the next line. Quotes,
 * backslashes and # work as in a shell; nothing is expanded. A lone // also starts a comment. */
int split_line(const char **text, struct strv *words, struct error *err);

#endif
