/* The paths that a mirror leaves out, as patterns in the syntax of .gitignore. Paths are relative
 * to the mirrored directory. A zeroed set of rules ignores nothing. */
#ifndef MUSTER_SHIP_ARCHIVE_IGNORE_H
#define MUSTER_SHIP_ARCHIVE_IGNORE_H

#include <stdbool.h>
#include <stdio.h>

#define IGNORE_FILE ".musterignore"

/* These come before the user's rules, which can so overrule them. */
#define IGNORED_BY_DEFAULT ".git\n.env\n.env.local\n.envrc\n.netrc\n.ssh\n__pycache__\n.muster\n"

struct ignore_rules {
    struct ignore_rule *items;
    int count;
};

void ignore_add(struct ignore_rules *rules, const char *text); /* a rule a line; or NULL */
void ignore_clear(struct ignore_rules *rules);

/* Writes the rule that ignores exactly this path. */
void ignore_write_rule(FILE *out, const char *path);

/* The first looks only at the path itself, for a walk that has not entered any ignored directory.
 * The second also looks at each directory on the way. */
bool ignore_matches(const struct ignore_rules *rules, const char *path, bool is_directory);
bool ignore_covers(const struct ignore_rules *rules, const char *path, bool is_directory);

/* Whether a host may not change this path at home: it is ignored, or is one of muster's own. */
bool ignore_protects(const struct ignore_rules *rules, const char *path, bool is_directory);

#endif
