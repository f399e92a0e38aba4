/* The state of one options_parse(), private to this folder.
 *
 * Sources are read in order of falling precedence, which the code calls stronger and weaker:
 * command_line.c, then variables.c, which sets only what is still unset. Each setting runs the
 * action (actions.h) of a row of table.c. programs.c then assembles the programs, and options.c
 * checks the combination. */
#ifndef MUSTER_CLI_PARSER_H
#define MUSTER_CLI_PARSER_H

#include "cli/options.h"
#include "cli/table.h"

/* Whether ranks get muster's own environment, as --genvall, --envnone and the like say. */
enum inheritance {
    INHERIT_DEFAULT,
    INHERIT_ALL,
    INHERIT_NONE
};

/* The words between two colons, or one line of an application file. */
struct segment {
    struct map_program placement;
    struct program_spec program;
    struct strv hydra_env; /* from -env, which overrides `program.env` */
    enum inheritance inheritance;
    const struct topology *topology; /* from --topology; the run owns it */
    const char *file;                /* the application file; NULL for the command line */
    int line;
};

struct parser {
    struct invocation *invocation;
    struct options *options;
    struct run_spec *run; /* &options->run */
    struct error *err;

    struct segment *segments; /* the last is the one being parsed */
    int segment_count;
    struct strv app_files;
    const char *app_file; /* the application file being read, or NULL */
    int app_line;
    int host_count, variable_count; /* totals so far, to check against the limits */

    bool *given;               /* for each row of the table: a stronger source has set it */
    bool in_variable;          /* the command line is done; variables.c is at work */
    struct map_policy *weaker; /* where a variable's setting records its policy */
    struct strv mca;           /* the key and value of each --mca, alternating */
    struct strv listed_env;    /* from --env-list and --tune; -x and -env override it */
    struct strv file_env;      /* from parameter files; the environment overrides it */

    char *mode_origin; /* the option that chose the mode */
    int changed_hosts; /* the number of hosts in --add-host or --remove-host */
    enum inheritance inheritance;
    char *default_hostfile, *default_origin;
    enum host_syntax default_syntax;
    bool oversubscribe_declined;
    struct strv tune_files;
    struct strv described; /* for each topology=: the host, the file, and the hostfile or "" */
};

int parse_command_line(struct parser *parser);
int parse_variables(struct parser *parser);
int parse_cluster_variable(struct parser *parser); /* reads only MUSTER_CLUSTER */
int assemble_programs(struct parser *parser);

/* topologies.c. The first reads --topology's value. The other two give hosts their topologies: the
 * hosts that a later program lists, and for --dry-run those that have topology=. */
option_action parser_set_topology;
int parser_describe_program(struct parser *parser, const struct segment *segment);
int parser_describe_hosts(struct parser *parser);

/* Where the current setting records its policy: the first program's is the job's. */
struct map_policy *parser_policy(struct parser *parser);
struct map_policy *segment_policy(struct segment *segment); /* its own; made on first use */

/* Runs the action of the use's row, and marks the row as given. */
int parser_apply(struct parser *parser, const struct use *use);

/* Sets the error to "ORIGIN: ..." and returns -1. */
#define refuse(parser, use, ...)                                                                   \
    (error_set((parser)->err, __VA_ARGS__),                                                        \
     fail((parser)->err, "%s: %s", (use)->origin, (parser)->err->text))

void parser_note_no_effect(struct parser *parser, const char *origin, const char *why);
/* Returns a file's text, which the invocation owns; or NULL with the parser's error set. */
const char *parser_read(struct parser *parser, const char *path, const char *origin);

/* `source` is a list or a file's path, as `syntax` says. */
int parser_add_hosts(struct parser *parser, struct host_list *list, const char *source,
                     enum host_syntax syntax, const char *origin);

static inline struct segment *current_segment(const struct parser *parser)
{
    return &parser->segments[parser->segment_count - 1];
}

/* Whether the current segment is the first program, or the options before an application file. */
static inline bool in_first_program(const struct parser *parser)
{
    return parser->segment_count == 1 ||
           (parser->segment_count == 2 && parser->segments[0].program.argv.count == 0);
}

#endif
