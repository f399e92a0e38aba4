/* The state of one options_parse(), private to this folder.
 *
 * Sources are read from the strongest to the weakest: command_line.c, then variables.c, which sets
 * only what is still unset. Each setting is a use of a row of table.c, whose action (actions.h)
 * records it. programs.c then assembles the programs, and options.c checks the whole. */
#ifndef MUSTER_CLI_PARSER_H
#define MUSTER_CLI_PARSER_H

#include "cli/options.h"
#include "cli/table.h"

enum inheritance {
    INHERIT_DEFAULT,
    INHERIT_ALL,
    INHERIT_NONE
};

/* The words between two colons, or one line of an application file. */
struct segment {
    struct map_program placement;
    struct program_spec program;
    struct strv hydra_env; /* from -env: stronger than the program's */
    enum inheritance inheritance;
    const char *file; /* the application file; NULL for the command line */
    int line;
};

struct parser {
    struct invocation *invocation;
    struct options *options;
    struct run_spec *run; /* the options' */
    struct error *err;

    struct segment *segments; /* options go to the last */
    int segment_count;
    struct strv app_files;
    const char *app_file; /* that is being read, or NULL */
    int app_line;
    int host_count, variable_count; /* in all, against the limits */

    bool *given;               /* for each row of the table: a stronger source has set it */
    bool in_variable;          /* the current use is not an option */
    struct map_policy *policy; /* of the current source */
    struct strv mca;           /* key and value, in turn, of each --mca */
    struct strv listed_env;    /* from mca_base_env_list: weaker than the options' */
    struct strv file_env;      /* from parameter files: weaker than the environment */

    char *mode_origin;
    int changed_hosts; /* how many --add-host or --remove-host named */
    enum inheritance inheritance;
    char *default_hostfile, *default_origin;
    enum host_syntax default_syntax;
    bool oversubscribe_declined;
    struct strv tune_files;
};

int parse_command_line(struct parser *parser);
int parse_variables(struct parser *parser);
int parse_cluster_variable(struct parser *parser); /* that one alone */
int assemble_programs(struct parser *parser);

/* Carries out a use, and marks its row as given. */
int parser_apply(struct parser *parser, const struct use *use);

/* Sets the error to "ORIGIN: ..." and returns -1. */
#define refuse(parser, use, ...)                                                                   \
    (error_set((parser)->err, __VA_ARGS__),                                                        \
     fail((parser)->err, "%s: %s", (use)->origin, (parser)->err->text))

void parser_note_no_effect(struct parser *parser, const char *origin, const char *why);
/* A file's text, which the invocation owns, or NULL. */
const char *parser_read(struct parser *parser, const char *path, const char *origin);

/* `source` is a list or a file's path, as `syntax` says. */
int parser_add_hosts(struct parser *parser, struct host_list *list, const char *source,
                     enum host_syntax syntax, const char *origin);

static inline struct segment *current_segment(const struct parser *parser)
{
    return &parser->segments[parser->segment_count - 1];
}

#endif
