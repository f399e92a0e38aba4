#include "transport/ssh/config/pattern.h"

#include <ctype.h>
#include <stddef.h>

bool ssh_pattern_matches(const char *pattern, const char *text)
{
    const char *after_star = NULL, *swallowed = NULL;

    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            swallowed = text;
        } else if (*pattern == '?' || *pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++swallowed;
        } else {
            return false;
        }
    }
    while (*pattern == '*')
        pattern++;
    return *pattern == '\0';
}

bool ssh_patterns_match(const struct strv *patterns, const char *text)
{
    bool found = false;

    for (int i = 0; i < patterns->count; i++) {
        bool excludes = patterns->items[i][0] == '!';

        if (!ssh_pattern_matches(patterns->items[i] + excludes, text))
            continue;
        if (excludes)
            return false;
        found = true;
    }
    return found;
}

char *lower_case(char *text)
{
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}
