#include "cli/options.h"

#include <stdlib.h>
#include <string.h>

#include "cli/actions.h"
#include "mapper/policy/merge.h"
#include "util/alloc.h"

enum {
    DEFAULT_CONNECT_SECONDS = 30,
    DEFAULT_LINK_SECONDS = 60,
    DETACHED_RECONNECT_SECONDS = 24 * 3600,
    DEFAULT_RESTART_WAIT_SECONDS = 600,
    DEFAULT_GRACE_SECONDS = 2,
    DEFAULT_CACHE_MIB = 10 << 10,
    DEFAULT_SYNC_MIB = 4 << 10,
};

static bool names_hosts(const struct map_request *request)
{
    for (int i = 0; i < request->program_count; i++)
        if (has_own_list(&request->programs[i]) || program_policy(request, i).mapping.lines.count)
            return true;
    return request->hosts.count > 0 || request->hostfile.count > 0 ||
           request->policy.mapping.lines.count > 0;
}

static int load_policy_file(struct parser *parser, struct map_policy *policy)
{
    const char *path = policy ? policy_wanted_file(policy) : NULL;

    if (path == NULL)
        return 0;
    const char *text = parser_read(parser, path, policy->mapping.origin.text);
    return text ? policy_load_file(policy, text, strlen(text), parser->err) : -1;
}

static int complete_policies(struct parser *parser)
{
    struct map_request *request = &parser->run->request;

    if (parser->run->torch)
        request->policy.stays_unbound = (struct map_setting){true, {"--torch"}};
    for (int i = 0; i < request->program_count; i++)
        if (load_policy_file(parser, request->programs[i].policy) < 0)
            return -1;
    return load_policy_file(parser, &request->policy);
}

static int load_allocation(struct parser *parser, struct host_list *allocation)
{
    const struct strv *env = &parser->invocation->env;
    const char *path = scheduler_file(env), *text = NULL;

    if (path && (text = parser_read(parser, path, scheduler_name(env))) == NULL)
        return -1;
    return scheduler_hosts(allocation, env, text, text ? strlen(text) : 0, parser->err);
}

static int load_default_hosts(struct parser *parser)
{
    struct map_request *request = &parser->run->request;

    if (parser->default_hostfile && !names_hosts(request) &&
        parser_add_hosts(parser, &request->hostfile, parser->default_hostfile,
                         parser->default_syntax, parser->default_origin) < 0)
        return -1;
    /* An unreadable allocation is no error if hosts are named. For example, only the first host of
     * a PBS job has the node file. */
    return load_allocation(parser, &request->allocation) < 0 && !names_hosts(request) ? -1 : 0;
}

static void choose_buffering(const struct parser *parser)
{
    struct output_options *output = &parser->run->output;
    enum tty tty = parser->options->tty;
    bool goes_to_terminal = parser->invocation->columns && !parser->run->detaches &&
                            (output->copy || !output->stdout_pattern);

    output->rows = parser->invocation->rows;
    output->columns = parser->invocation->columns;
    output->buffering = tty == TTY_NO                        ? BUFFER_AS_IS
                        : tty == TTY_YES || goes_to_terminal ? BUFFER_TERMINAL
                                                             : BUFFER_MPI_LINES;
}

static bool assumes_topologies(const struct run_spec *run)
{
    return run->topologies.by_source.count > 0;
}

static int complete_hosts(struct parser *parser)
{
    struct options *options = parser->options;
    const struct run_spec *run = parser->run;

    if (assumes_topologies(run) && !run->dry_run)
        return fail(parser->err, "--topology describes imaginary hosts; add --dry-run");
    if (options->mode == MODE_CHECK || options->mode == MODE_PURGE || assumes_topologies(run) ||
        (run->dry_run && parser->described.count))
        replace_text(&options->cluster, NULL);
    if (options->cluster && options->mode == MODE_RUN)
        return 0;
    return load_default_hosts(parser) < 0 ? -1 : parser_describe_hosts(parser);
}

static int choose_directory(struct parser *parser)
{
    struct run_spec *run = parser->run;
    bool has_default = run->program_count == 0;

    for (int i = 0; i < run->program_count; i++)
        has_default |= run->programs[i].wdir == NULL;
    run->preload_binary &= !run->ship; /* --ship includes the binary */
    bool preloads = run->preload_files.count || run->preload_binary;

    if (run->mounts && (preloads || run->collect || run->discards_results || !has_default))
        return fail(parser->err,
                    "--mount starts ranks in the current directory itself, so it cannot go with %s",
                    !has_default ? "--wdir"
                    : preloads   ? "preloaded files"
                                 : "--collect");
    run->mirrors = (run->ship || run->syncs || run->mounts) && has_default && !preloads;
    if (run->syncs && !run->mirrors && parser->given[option_named("sync") - option_rows])
        parser_note_no_effect(parser, "--sync",
                              has_default ? "only the preloaded files are sent"
                                          : "--wdir names the hosts' own directory");
    return 0;
}

/* For the modes that connect to hosts: a run, --check, --purge and --start. */
static int complete_request(struct parser *parser)
{
    struct options *options = parser->options;

    if (parse_variables(parser) < 0 || assemble_programs(parser) < 0 ||
        complete_policies(parser) < 0 || choose_directory(parser) < 0)
        return -1;
    choose_buffering(parser);
    if (options->run.network == NETWORK_SSH && options->run.interfaces.count) {
        parser_note_no_effect(parser, "--iface", "the ranks' traffic goes through ssh (--network)");
        strv_clear(&options->run.interfaces);
    }

    char **tag = &options->run.output.tag_pattern;
    if (options->timestamps)
        replace_text(tag, xasprintf("%%t %s", *tag ? *tag : ""));
    options->links.link_timeout = options->link_timeout;
    options->links.is_detached = options->run.detaches;
    if (options->run.detaches && !parser->given[option_named("reconnect") - option_rows])
        options->links.reconnect = DETACHED_RECONNECT_SECONDS;
    if (options->run.stacks_on_timeout && options->run.timeout == 0)
        parser_note_no_effect(parser, "--get-stack-traces",
                              "there is no --timeout; muster --stacks shows them at any time");
    if (parser->given[option_named("restart-wait") - option_rows] &&
        !run_may_restart(&options->run))
        parser_note_no_effect(parser, "--restart-wait", "there is no --max-restarts or -n MIN:MAX");
    if (options->links.connect_timeout == 0)
        return fail(parser->err, "the connect timeout must be more than 0 seconds");
    return complete_hosts(parser);
}

/* The folders leave the run, for which a host would create them. */
static int complete_purge(struct parser *parser)
{
    struct run_spec *run = parser->run;
    char **folders[] = {&run->ship_cache, &run->run_dir, &run->tmpdir};

    if (complete_request(parser) < 0)
        return -1;
    if (!names_hosts(&run->request) && run->request.allocation.count == 0)
        return fail(parser->err,
                    "--purge needs hosts; add -H or --hostfile, or -H localhost for this machine");
    for (int i = 0; i < COUNT_OF(folders); i++) {
        if (*folders[i])
            strv_add_once(&parser->options->purged_folders, *folders[i]);
        replace_text(folders[i], NULL);
    }
    return 0;
}

static int check_mode(const struct parser *parser)
{
    const struct options *options = parser->options;
    const struct strv *argv = &current_segment(parser)->program.argv;
    enum mode mode = options->mode;

    if (options->json && mode != MODE_STATUS && mode != MODE_STACKS && mode != MODE_TOP)
        return fail(
            parser->err,
            "--json goes with --status, --stacks or --top; for a map as JSON use --display-plan");
    if (mode == MODE_RUN && argv->count == 0 && options->cluster)
        return fail(
            parser->err,
            "no program to run on cluster %s; name one, or give --start, --status or --stop",
            options->cluster);
    if (mode == MODE_RUN && argv->count == 0)
        return fail(parser->err, "no program to run; try muster -n 2 hostname, or muster --help");
    if (mode != MODE_RUN && mode != MODE_CHECK && argv->count > 0)
        return fail(parser->err, "%s takes no program, but got '%.100s'", parser->mode_origin,
                    argv->items[0]);
    if (options->run.detaches && (mode != MODE_RUN || options->run.dry_run))
        return fail(parser->err, "--detach cannot go with %s",
                    mode == MODE_RUN ? "--dry-run" : parser->mode_origin);
    if (mode == MODE_CHECK && options->cluster)
        return fail(parser->err, "--check logs in afresh; for a cluster's hosts use --status");
    if (mode == MODE_PURGE && options->cluster)
        return fail(parser->err, "--purge logs in afresh; drop --cluster, and name the hosts");
    if (mode != MODE_RUN && (options->run.dry_run || assumes_topologies(&options->run)))
        return fail(parser->err, "--dry-run and --topology cannot go with %s", parser->mode_origin);
    return 0;
}

/* For --run, and for a rank's $MUSTER_COMMAND. */
static int complete_for_run(struct parser *parser)
{
    const struct options *options = parser->options;
    const struct map_request *request = &options->run.request;
    bool is_from_rank = parser->invocation->is_from_rank;

    if (options->mode != MODE_STATUS && options->mode != MODE_ADD_HOST &&
        options->mode != MODE_REMOVE_HOST)
        return fail(parser->err, "%s goes with --add-host, --remove-host or --status",
                    is_from_rank ? "$MUSTER_COMMAND" : "--run");
    if (is_from_rank && (options->cluster || options->run.target))
        return fail(parser->err, "$MUSTER_COMMAND acts on its rank's own run; drop %s",
                    options->cluster ? "--cluster" : "--run");
    if (is_from_rank && options->run.skips_unreachable)
        return fail(parser->err, "a rank can add only hosts that answer; drop --skip-unreachable");
    if (options->cluster)
        return fail(parser->err, "--run finds the run by its id; drop --cluster");
    if (check_mode(parser) < 0 || assemble_programs(parser) < 0)
        return -1;
    if (request->hosts.count + request->hostfile.count != parser->changed_hosts)
        return fail(parser->err, "for a run, %s takes no other hosts or hostfile",
                    parser->mode_origin);
    return 0;
}

/* For the modes that log in to no host themselves. --stop and --remove-host refuse any other host
 * list, since they would remove more than the user meant. */
static int complete_command(struct parser *parser)
{
    const struct options *options = parser->options;

    if (assemble_programs(parser) < 0)
        return -1;
    if (options->run.request.hosts.count + options->run.request.hostfile.count ==
        parser->changed_hosts)
        return 0;
    if (options->mode == MODE_STOP)
        return fail(parser->err, "--stop ends the whole cluster; for some hosts use --remove-host");
    if (options->mode == MODE_REMOVE_HOST)
        return fail(parser->err,
                    "--remove-host takes its own list; drop the other hosts or hostfile");
    return 0;
}

static int parse(struct parser *parser)
{
    const struct options *options = parser->options;

    if (parse_command_line(parser) < 0)
        return -1;
    if (options->mode == MODE_HELP || options->mode == MODE_VERSION)
        return 0;
    if (parser->invocation->is_from_rank || parser->given[option_named("run") - option_rows])
        return complete_for_run(parser);
    if (check_mode(parser) < 0)
        return fail(parser->err, "%s%s", parser->err->text,
                    parser->segment_count > 1 && !parser->app_files.count ? COLON_HINT : "");
    if (parse_cluster_variable(parser) < 0)
        return -1;
    if (options->mode == MODE_RUN || options->mode == MODE_CHECK)
        return complete_request(parser);
    if (options->mode == MODE_PURGE)
        return complete_purge(parser);
    if (options->mode != MODE_STATUS && options->mode < MODE_ATTACH && options->cluster == NULL)
        return fail(parser->err, "%s needs a cluster; add --cluster NAME or set MUSTER_CLUSTER%s",
                    parser->mode_origin,
                    options->run.changed_hosts ? ", or for a run add --run ID" : "");
    return options->mode == MODE_START ? complete_request(parser) : complete_command(parser);
}

static void program_clear(struct program_spec *program)
{
    strv_clear(&program->argv);
    strv_clear(&program->env);
    free(program->wdir);
    free(program->path);
}

static void parser_clear(struct parser *parser)
{
    for (int i = 0; i < parser->segment_count; i++) {
        map_program_clear(&parser->segments[i].placement);
        program_clear(&parser->segments[i].program);
        strv_clear(&parser->segments[i].hydra_env);
    }
    free(parser->segments);
    strv_clear(&parser->app_files);
    strv_clear(&parser->tune_files);
    strv_clear(&parser->described);
    free(parser->given);
    strv_clear(&parser->mca);
    strv_clear(&parser->listed_env);
    strv_clear(&parser->file_env);
    free(parser->mode_origin);
    free(parser->default_hostfile);
    free(parser->default_origin);
}

struct options *options_parse(struct invocation *invocation, struct error *err)
{
    struct options *options = xcalloc(1, sizeof *options);
    struct parser parser = {
        .invocation = invocation,
        .options = options,
        .run = &options->run,
        .err = err,
        .given = xcalloc((size_t)option_row_count, sizeof(bool)),
    };

    options->run.cwd = xstrdup(invocation->cwd);
    options->run.search_path = xstrdup(env_get(&invocation->env, "PATH"));
    options->links.connect_timeout = DEFAULT_CONNECT_SECONDS;
    options->link_timeout = DEFAULT_LINK_SECONDS;
    options->run.grace = DEFAULT_GRACE_SECONDS;
    options->run.restart_wait = DEFAULT_RESTART_WAIT_SECONDS;
    options->run.ship_limit = DEFAULT_CACHE_MIB;
    options->run.sync_limit = DEFAULT_SYNC_MIB;
    options->run.can_ask = invocation->can_ask;
    strv_add_all(&options->run.limits, &invocation->limits);
    int result = parse(&parser);
    parser_clear(&parser);
    if (result == 0)
        return options;
    options_free(options);
    return NULL;
}

void options_serve_singleton(struct options *options, const char *job)
{
    struct map_request *request = &options->run.request;
    const struct host_list *others =
        request->hostfile.count ? &request->hostfile : &request->allocation;
    struct host_list hosts = {0};
    options->run.singleton = xstrdup(job);
    if (options->run.network == NETWORK_SSH) {
        strv_add(&options->run.notes,
                 "--network ssh cannot serve a program that was started without a launcher, so the "
                 "ranks connect directly; start it with muster -n 1");
        options->run.network = NETWORK_DIRECT;
    }
    if (others->count == 0)
        return;
    host_list_add(&hosts,
                  &(struct host_entry){.name = "localhost", .slots = 1, .syntax = HOSTS_FILE});
    host_list_add_all(&hosts, others);
    host_list_clear(&request->hostfile);
    request->hostfile = hosts;
}

static void run_spec_clear(struct run_spec *run)
{
    map_request_clear(&run->request);
    for (int i = 0; i < run->program_count; i++)
        program_clear(&run->programs[i]);
    free(run->programs);
    free(run->cwd);
    strv_clear(&run->inherited);
    strv_clear(&run->run_env);
    strv_clear(&run->secrets);
    strv_clear(&run->ship_also);
    strv_clear(&run->addable_hosts);
    free(run->search_path);
    free(run->prefix);
    free(run->tmpdir);
    free(run->ship_cache);
    free(run->run_dir);
    free(run->collect);
    free(run->pmix_library);
    strv_clear(&run->preload_files);
    strv_clear(&run->interfaces);
    strv_clear(&run->limits);
    strv_clear(&run->notes);
    free(run->singleton);
    free(run->target);
    free(run->changed_hosts);
    free(run->held.items);
    table_clear(&run->topologies.by_source, topology_release);
    table_clear(&run->topologies.by_host, NULL);
    strv_clear(&run->display.hosts);
    free(run->display.svg_path);
    free(run->output.tag_pattern);
    free(run->output.stdout_pattern);
    free(run->output.stderr_pattern);
}

void options_free(struct options *options)
{
    if (options == NULL)
        return;
    free(options->help_topic);
    free(options->cluster);
    free(options->signals.items);
    strv_clear(&options->purged_folders);
    run_spec_clear(&options->run);
    strv_clear(&options->links.agent);
    strv_clear(&options->links.agent_args);
    free(options->links.daemon_path);
    free(options);
}

void invocation_clear(struct invocation *invocation)
{
    strv_clear(&invocation->argv);
    strv_clear(&invocation->env);
    strv_clear(&invocation->files);
    strv_clear(&invocation->limits);
    free(invocation->cwd);
    *invocation = (struct invocation){0};
}
