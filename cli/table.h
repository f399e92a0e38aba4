/* The one table of options. It drives parsing and --help, which the bash completion reads. */
#ifndef MUSTER_CLI_TABLE_H
#define MUSTER_CLI_TABLE_H

#include "mapper/policy/policy.h"

struct parser;
struct option_row;

/* One use of an option, on a command line or through a variable. */
struct use {
    const struct option_row *row;
    const char *origin; /* as the user wrote it: "-np", "MUSTER_TIMEOUT" */
    const char *value;  /* NULL for an option that takes none */
    const char *second; /* the second value, if the option takes two */
};

/* Returns 0, or -1 with the parser's error set. */
typedef int option_action(struct parser *parser, const struct use *use);

/* One option. Its lists are separated by spaces. A row without names is a heading. */
struct option_row {
    const char *names; /* without dashes, the main one first */
    /* The value's name in --help, or NULL if the option takes none. Two words mean two values, and
     * brackets make the last one optional. */
    const char *value;
    const char *help;
    const char *topic; /* of a heading: where --help tells more about its options */
    option_action *act;
    const char *variables; /* environment variables that set the option; the first wins */
    const char *mca_keys;  /* MCA keys that set it; !KEY sets it when KEY is false */
    const char *items;     /* "display=map" means that --display map sets the option */
    bool joined_values;    /* NAME=VALUE will do for the two values */
    bool takes_options;    /* its value may start with '-' */

    /* Arguments for the action; actions.h says which it reads. */
    int number;
    size_t field; /* an offset in struct options */
    const char *before, *after;
    const char *choices[5]; /* the words that the value may be, indexed by what is stored */
    policy_setter *policy;
};

extern const struct option_row option_rows[];
extern const int option_row_count;

/* Case matters only in one-letter names. */
const struct option_row *option_named(const char *name);
const struct option_row *option_of_item(const struct option_row *list, const char *item);
char *option_nearest(const char *name); /* the closest name, with dashes, to be freed; or NULL */
const char *option_dashes(const char *name);

/* The row that an MCA key sets, or NULL for a key that the ranks read. `inverted` is set for a
 * !KEY. */
const struct option_row *option_of_mca_key(const char *key, bool *inverted);

#endif
