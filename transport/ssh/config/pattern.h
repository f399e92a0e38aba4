/* OpenSSH's patterns: '*' and '?' are the only wildcards, and a leading '!' excludes. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_PATTERN_H
#define MUSTER_TRANSPORT_SSH_CONFIG_PATTERN_H

#include "util/strv.h"

bool ssh_pattern_matches(const char *pattern, const char *text);

/* Whether some pattern matches and no excluding one does. */
bool ssh_patterns_match(const struct strv *patterns, const char *text);

/* Changes `text` in place, and returns it. */
char *lower_case(char *text);

#endif
