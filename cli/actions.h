/* The functions that carry out the options of table.c. A comment beside an action names the members
 * of `struct option_row` that it reads. */
#ifndef MUSTER_CLI_ACTIONS_H
#define MUSTER_CLI_ACTIONS_H

#include "cli/parser.h"

#define MCA_KEY_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* actions_run.c: modes, plain fields and connections to hosts. */
option_action accept_only, accept_with_note;
option_action set_flag, set_text, set_path;           /* field */
option_action set_count, set_seconds, set_time_limit; /* field; number is the maximum */
option_action set_mode;                               /* number */
option_action set_help;                               /* number */
option_action set_mode_for_run;                       /* number */
option_action set_choice;                             /* field, an enum; choices */
option_action set_switch; /* field, a bool that only the first choice clears; choices */
option_action set_target, set_debugged, set_held, add_shipped_path;
option_action set_cluster, add_app_file, set_wdir, set_search_path, add_preload_files;
option_action set_stdin, set_universe, set_launcher, set_agent, set_agent_args;
option_action add_host_patterns, add_limits, add_signals, add_tune_files, set_interfaces,
    set_collect;

/* actions_map.c: hosts and policies. */
option_action add_hosts, add_hostfile, set_default_hostfile, set_default_slots;
option_action set_rank_count;
option_action add_common_hosts;     /* number is a host_syntax */
option_action change_cluster_hosts; /* number is the mode */
option_action set_policy;           /* policy, which is given before + the value + after */
option_action set_oversubscribe;    /* number */
option_action set_rankfile;

/* actions_env.c: the ranks' variables. */
option_action export_listed, export_weakly, unset_variable;
option_action set_mca, export_key; /* number is a scope; before is the variable's prefix */
option_action export_variable, set_variable, inherit_all, inherit_none; /* number is a scope */

enum scope {
    SCOPE_RUN,
    SCOPE_PROGRAM
};

/* actions_output.c: displays, tags and files. */
option_action use_items, use_displays, set_output_directory;
option_action set_pattern; /* field; before is the pattern if the option takes no value */

/* The address of the member of `struct options` that the row's `field` selects. */
static inline void *field_of(const struct parser *parser, const struct use *use)
{
    return (char *)parser->options + use->row->field;
}

/* Frees the old `*text`, and stores `value` there without copying it. Returns 0. */
int replace_text(char **text, char *value);

/* Refuses an empty value. */
int require_value(struct parser *parser, const struct use *use);

/* Reads the value as a number from 0 to `most`. */
int read_count(struct parser *parser, const struct use *use, int most, int *count);

#endif
