#include <string.h>

#include "cli/actions.h"
#include "util/alloc.h"
#include "util/limits.h"

int set_rank_count(struct parser *parser, const struct use *use)
{
    struct segment *segment = current_segment(parser);
    int *least = &segment->placement.rank_count, *most = &segment->placement.most_ranks;
    const char *colon = strchr(use->value, ':');

    *most = 0;
    if (colon == NULL)
        return read_count(parser, use, LIMIT_RANKS, least);
    CLEANUP_FREE char *first = xstrndup(use->value, (size_t)(colon - use->value));

    if (parse_int(first, 1, LIMIT_RANKS, least) && parse_int(colon + 1, *least, LIMIT_RANKS, most))
        return 0;
    return refuse(parser, use, "'%.100s' is not MIN:MAX, where 1 <= MIN <= MAX <= %d", use->value,
                  LIMIT_RANKS);
}

int add_hosts(struct parser *parser, const struct use *use)
{
    return parser_add_hosts(parser, &current_segment(parser)->placement.hosts, use->value,
                            HOSTS_LIST, use->origin);
}

/* A hostfile before the first program applies to all programs. */
int add_hostfile(struct parser *parser, const struct use *use)
{
    struct host_list *list = parser->segment_count == 1
                                 ? &parser->run->request.hostfile
                                 : &current_segment(parser)->placement.hostfile;

    return parser_add_hosts(parser, list, use->value, HOSTS_FILE, use->origin);
}

int add_common_hosts(struct parser *parser, const struct use *use)
{
    return parser_add_hosts(parser, &parser->run->request.hostfile, use->value,
                            (enum host_syntax)use->row->number, use->origin);
}

int change_cluster_hosts(struct parser *parser, const struct use *use)
{
    struct host_list *hosts = &parser->run->request.hostfile;
    char **typed = &parser->run->changed_hosts;
    int before = hosts->count;

    if (set_mode(parser, use) < 0 ||
        parser_add_hosts(parser, hosts, use->value,
                         parser->options->mode == MODE_ADD_HOST ? HOSTS_ADD_LIST : HOSTS_LIST,
                         use->origin) < 0)
        return -1;
    parser->changed_hosts += hosts->count - before;
    return replace_text(typed,
                        *typed ? xasprintf("%s,%s", *typed, use->value) : xstrdup(use->value));
}

/* The file is read only if it turns out to be needed. */
int set_default_hostfile(struct parser *parser, const struct use *use)
{
    parser->default_syntax = strstr(use->origin, "HYDRA_") ? HOSTS_HYDRA_FILE : HOSTS_FILE;
    replace_text(&parser->default_origin, xstrdup(use->origin));
    return replace_text(&parser->default_hostfile,
                        strcmp(use->value, "none") == 0 ? NULL : xstrdup(use->value));
}

int set_default_slots(struct parser *parser, const struct use *use)
{
    struct map_setting *hwthread_slots = &parser_policy(parser)->hwthread_slots;

    if (strcasecmp(use->value, "cores") != 0 && strcasecmp(use->value, "hwthreads") != 0) {
        if (parse_int(use->value, 1, LIMIT_RANKS, &parser->run->request.default_slots))
            return 0;
        return refuse(parser, use, "'%.100s' is not a count, cores or hwthreads", use->value);
    }
    hwthread_slots->value = strcasecmp(use->value, "hwthreads") == 0;
    set_origin(&hwthread_slots->origin, use->origin);
    return 0;
}

int set_policy(struct parser *parser, const struct use *use)
{
    const struct option_row *row = use->row;
    CLEANUP_FREE char *text = xasprintf("%s%s%s", row->before ? row->before : "",
                                        use->value ? use->value : "", row->after ? row->after : "");

    return row->policy(parser_policy(parser), text, use->origin, parser->err);
}

/* The path is set separately, since it may contain the ':' that separates qualifiers. */
int set_rankfile(struct parser *parser, const struct use *use)
{
    if (require_value(parser, use) < 0 ||
        policy_map_by(parser_policy(parser), "rankfile:file=-", use->origin, parser->err) < 0)
        return -1;
    return replace_text(&parser_policy(parser)->mapping.file, xstrdup(use->value));
}

int set_oversubscribe(struct parser *parser, const struct use *use)
{
    return policy_map_by(parser_policy(parser),
                         use->row->number ? ":OVERSUBSCRIBE" : ":NOOVERSUBSCRIBE", use->origin,
                         parser->err);
}
