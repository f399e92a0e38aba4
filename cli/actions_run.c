#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/actions.h"
#include "cli/files.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/network/subnet.h"
#include "util/os/old_glibc.h"
#include "util/os/resource_limits.h"

int replace_text(char **text, char *value)
{
    free(*text);
    *text = value;
    return 0;
}

int require_value(struct parser *parser, const struct use *use)
{
    return use->value[0] ? 0 : refuse(parser, use, "the value is empty; give %s", use->row->value);
}

int read_count(struct parser *parser, const struct use *use, int most, int *count)
{
    if (parse_int(use->value, 0, most, count))
        return 0;
    if (use->value[0] && use->value[strspn(use->value, "0123456789")] == '\0')
        return refuse(parser, use, "%.100s is more than the limit of %d", use->value, most);
    return refuse(parser, use, "'%.100s' is not a count; give a whole number", use->value);
}

int accept_only(struct parser *parser, const struct use *use)
{
    (void)parser, (void)use;
    return 0;
}

int accept_with_note(struct parser *parser, const struct use *use)
{
    parser_note_no_effect(parser, use->origin, use->row->help);
    return 0;
}

int set_flag(struct parser *parser, const struct use *use)
{
    *(bool *)field_of(parser, use) = true;
    return 0;
}

static int store_text(struct parser *parser, const struct use *use, char **text)
{
    return require_value(parser, use) < 0 ? -1 : replace_text(text, xstrdup(use->value));
}

static int store_path(struct parser *parser, const struct use *use, char **path)
{
    if (require_value(parser, use) < 0)
        return -1;
    return replace_text(path, path_from(parser->invocation->cwd, use->value));
}

int set_text(struct parser *parser, const struct use *use)
{
    return store_text(parser, use, field_of(parser, use));
}

int set_path(struct parser *parser, const struct use *use)
{
    return store_path(parser, use, field_of(parser, use));
}

int set_wdir(struct parser *parser, const struct use *use)
{
    return store_path(parser, use, &current_segment(parser)->program.wdir);
}

int set_search_path(struct parser *parser, const struct use *use)
{
    return store_text(parser, use, &current_segment(parser)->program.path);
}

int set_count(struct parser *parser, const struct use *use)
{
    return read_count(parser, use, use->row->number, field_of(parser, use));
}

int set_seconds(struct parser *parser, const struct use *use)
{
    char *end;
    double seconds = strtod(use->value, &end);

    if (end == use->value || *end || !(seconds >= 0 && seconds <= use->row->number))
        return refuse(parser, use, "'%.100s' is not a time; give seconds, from 0 to %d", use->value,
                      use->row->number);
    *(double *)field_of(parser, use) = seconds;
    return 0;
}

int set_time_limit(struct parser *parser, const struct use *use)
{
    struct use limit = *use;

    if (strcmp(use->value, "-1") == 0) /* Hydra's way to say "no limit" */
        limit.value = "0";
    return set_seconds(parser, &limit);
}

static int require_command_line(struct parser *parser, const struct use *use)
{
    return parser->app_file ? refuse(parser, use, "give this on the command line") : 0;
}

int set_mode(struct parser *parser, const struct use *use)
{
    enum mode mode = (enum mode)use->row->number, before = parser->options->mode;

    if (require_command_line(parser, use) < 0)
        return -1;
    if (before != MODE_RUN && before != mode && mode != MODE_HELP && mode != MODE_VERSION)
        return refuse(parser, use, "it cannot go with %s; run one after the other",
                      parser->mode_origin);
    parser->options->mode = mode;
    return replace_text(&parser->mode_origin, xstrdup(use->origin));
}

int set_help(struct parser *parser, const struct use *use)
{
    replace_text(&parser->options->help_topic, xstrdup(use->value));
    return set_mode(parser, use);
}

int set_target(struct parser *parser, const struct use *use)
{
    const char *id = use->value; /* NULL if it was left out */

    if (id && !is_run_id(id))
        return refuse(parser, use, "'%.100s' is not a run's id; muster --status lists them", id);
    replace_text(&parser->run->target, xstrdup(id));
    return require_command_line(parser, use);
}

int set_mode_for_run(struct parser *parser, const struct use *use)
{
    return set_target(parser, use) < 0 ? -1 : set_mode(parser, use);
}

int set_debugged(struct parser *parser, const struct use *use)
{
    struct sender *who = &parser->options->debugged;
    const char *comma = strchr(use->value, ',');
    CLEANUP_FREE char *job = comma ? xstrndup(use->value, (size_t)(comma - use->value)) : NULL;
    bool is_rank = (!job || parse_int(job, 1, LIMIT_JOBS, &who->job)) &&
                   parse_int(comma ? comma + 1 : use->value, 0, LIMIT_RANKS, &who->rank);

    if (!is_rank)
        return refuse(parser, use,
                      "'%.100s' is not a rank; give a number, or JOB,RANK. To start ranks for a "
                      "debugger, use --wait-for-debugger",
                      use->value);
    return set_mode_for_run(parser, &(struct use){use->row, use->origin, use->second, NULL});
}

int set_held(struct parser *parser, const struct use *use)
{
    struct error why;

    if (strcmp(use->value, "all") == 0)
        parser->run->holds_all = true;
    else if (ranges_parse(use->value, LIMIT_RANKS, &parser->run->held, &why) < 0)
        return refuse(parser, use, "%s; give all, or ranks such as 0,4-7", why.text);
    ints_make_set(&parser->run->held);
    return 0;
}

/* The name becomes part of the paths of a socket and a log. */
int set_cluster(struct parser *parser, const struct use *use)
{
    const char *name = use->value;
    size_t size = strspn(name, MCA_KEY_LETTERS "-.");

    if (size == 0 || name[size] || size > LIMIT_CLUSTER_NAME || strchr("-.", name[0]))
        return refuse(parser, use,
                      "'%.100s' cannot name a cluster; use up to %d letters, digits, '_', "
                      "and after the first also '-' and '.'",
                      name, LIMIT_CLUSTER_NAME);
    return store_text(parser, use, &parser->options->cluster);
}

int add_app_file(struct parser *parser, const struct use *use)
{
    if (require_command_line(parser, use) < 0)
        return -1;
    strv_add(&parser->app_files, use->value);
    return require_value(parser, use);
}

int add_shipped_path(struct parser *parser, const struct use *use)
{
    strv_take(&parser->run->ship_also, path_from(parser->invocation->cwd, use->value));
    parser->run->ship = true;
    return require_value(parser, use);
}

int add_preload_files(struct parser *parser, const struct use *use)
{
    CLEANUP(strv_clear) struct strv names = {0};

    strv_split(&names, use->value, ",");
    for (int i = 0; i < names.count; i++)
        strv_take(&parser->run->preload_files, path_from(parser->invocation->cwd, names.items[i]));
    return require_value(parser, use);
}

static bool is_word(const struct use *use, const char *word)
{
    return strcasecmp(use->value, word) == 0;
}

int set_stdin(struct parser *parser, const struct use *use)
{
    int *rank = &parser->run->stdin_rank;

    if (is_word(use, "all") || is_word(use, "none"))
        *rank = is_word(use, "all") ? STDIN_ALL : STDIN_NONE;
    else if (!parse_int(use->value, 0, LIMIT_RANKS - 1, rank))
        return refuse(parser, use, "'%.100s' is not a rank; give a rank, all or none", use->value);
    return 0;
}

int set_universe(struct parser *parser, const struct use *use)
{
    if (!is_word(use, "system") && !is_word(use, "infinite"))
        return read_count(parser, use, LIMIT_RANKS, &parser->run->universe);
    parser->run->universe = 0;
    return 0;
}

/* Returns the value's index in the row's choices, or -1 with the parser's error set. */
static int choose(struct parser *parser, const struct use *use)
{
    for (int i = 0; i < COUNT_OF(use->row->choices); i++)
        if (use->row->choices[i] && is_word(use, use->row->choices[i]))
            return i;
    return refuse(parser, use, "'%.100s' is not one of %s", use->value, use->row->value);
}

int set_choice(struct parser *parser, const struct use *use)
{
    int choice = choose(parser, use);

    if (choice < 0)
        return -1;
    *(int *)field_of(parser, use) = choice;
    return 0;
}

int set_switch(struct parser *parser, const struct use *use)
{
    int choice = choose(parser, use);

    *(bool *)field_of(parser, use) = choice > 0;
    return choice < 0 ? -1 : 0;
}

int set_launcher(struct parser *parser, const struct use *use)
{
    struct link_settings *links = &parser->options->links;

    if (parser->in_variable && links->agent.count > 0)
        return 0;
    if (is_word(use, "rsh")) { /* this and "fork" are Hydra's */
        if (links->agent.count == 0)
            strv_add(&links->agent, "rsh");
        return 0;
    }
    int choice = is_word(use, "fork") ? LAUNCHER_LOCAL : choose(parser, use);
    if (choice < 0)
        return -1;
    links->launcher = (enum launcher)choice;
    return 0;
}

static int split_value(struct parser *parser, const struct use *use, const char *text,
                       struct strv *words)
{
    strv_clear(words);
    while (*text)
        if (split_line(&text, words, parser->err) < 0)
            return refuse(parser, use, "%s", parser->err->text);
    return 0;
}

int set_agent(struct parser *parser, const struct use *use)
{
    struct link_settings *links = &parser->options->links;

    if (parser->in_variable && links->launcher != LAUNCHER_AUTO && links->launcher != LAUNCHER_SSH)
        return 0;
    /* Open MPI lists alternatives, as in "ssh : rsh". */
    const char *alternatives = strstr(use->value, " : ");
    CLEANUP_FREE char *first = xstrndup(
        use->value, alternatives ? (size_t)(alternatives - use->value) : strlen(use->value));
    int result = split_value(parser, use, first, &links->agent);

    if (result == 0 && links->agent.count == 0)
        return refuse(parser, use, "the value is empty; give a command such as ssh");
    return result;
}

int set_agent_args(struct parser *parser, const struct use *use)
{
    /* Slurm puts this in every allocation's environment, for Hydra to pass to srun. */
    if (parser->in_variable && is_word(use, "--external-launcher"))
        return 0;
    return split_value(parser, use, use->value, &parser->options->links.agent_args);
}

int add_limits(struct parser *parser, const struct use *use)
{
    if (resource_limits_parse(use->value, &parser->run->limits, parser->err) < 0)
        return refuse(parser, use, "%s", parser->err->text);
    return require_value(parser, use);
}

/* Returns 0 for what names no signal. */
static int signal_named(const char *name)
{
    int number;

    if (parse_int(name, 1, NSIG - 1, &number))
        return number;
    name += strncasecmp(name, "SIG", 3) == 0 ? 3 : 0;
    for (number = NSIG - 1; number > 0; number--)
        if (sigabbrev_np(number) && strcasecmp(name, sigabbrev_np(number)) == 0)
            break;
    return number;
}

static bool can_forward(int number)
{
    static const int own[] = {0,      SIGKILL, SIGSTOP, SIGCHLD, SIGPIPE, SIGSEGV,
                              SIGBUS, SIGFPE,  SIGILL,  SIGINT,  SIGTERM, SIGHUP};

    for (int i = 0; i < COUNT_OF(own); i++)
        if (number == own[i])
            return false;
    return number <= SIGSYS || number >= SIGRTMIN;
}

int add_signals(struct parser *parser, const struct use *use)
{
    struct ints *signals = &parser->options->signals;
    CLEANUP(strv_clear) struct strv names = {0};
    int result = require_value(parser, use);

    strv_split(&names, is_word(use, "none") ? "" : use->value, ", ");
    for (int i = 0; i < names.count && result == 0; i++) {
        int number = signal_named(names.items[i]);

        if (can_forward(number))
            *APPEND(signals->items, signals->count) = number;
        else
            result = refuse(parser, use, "'%.100s' is %s; name signals such as QUIT,URG,XCPU",
                            names.items[i], number ? "muster's own to handle" : "no signal");
    }
    return result;
}

int add_tune_files(struct parser *parser, const struct use *use)
{
    strv_split(&parser->tune_files, use->value, ",");
    return require_value(parser, use);
}

int set_interfaces(struct parser *parser, const struct use *use)
{
    struct strv *items = &parser->run->interfaces;
    struct subnet subnet;

    strv_clear(items);
    strv_split(items, use->value, ", ");
    for (int i = 0; i < items->count; i++)
        if (strchr(items->items[i], '/') && !subnet_parse(items->items[i], &subnet))
            return refuse(parser, use, "'%.100s' is not a subnet; write one as 10.1.0.0/16",
                          items->items[i]);
    return items->count ? 0 : refuse(parser, use, "the value is empty; give %s", use->row->value);
}

int add_host_patterns(struct parser *parser, const struct use *use)
{
    CLEANUP(strv_clear) struct strv patterns = {0};

    if (hostnames_expand(use->value, &patterns, parser->err) < 0)
        return refuse(parser, use, "%s", parser->err->text);
    strv_clear(&parser->run->addable_hosts);
    for (int i = 0; i < patterns.count; i++) {
        const char *pattern = patterns.items[i] + strspn(patterns.items[i], " ");

        strv_add(&parser->run->addable_hosts, is_word(use, "none") ? "" : pattern);
    }
    return patterns.count ? 0 : refuse(parser, use, "the value is empty; give %s", use->row->value);
}

int set_collect(struct parser *parser, const struct use *use)
{
    parser->run->discards_results = strcmp(use->value, "none") == 0;
    if (parser->run->discards_results)
        return replace_text(&parser->run->collect, NULL);
    return store_path(parser, use, &parser->run->collect);
}
