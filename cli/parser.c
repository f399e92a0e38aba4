#include "cli/parser.h"

#include <string.h>

#include "cli/files.h"
#include "util/alloc.h"
#include "util/limits.h"

int parser_apply(struct parser *parser, const struct use *use)
{
    parser->given[use->row - option_rows] = true;
    return use->row->act(parser, use);
}

struct map_policy *segment_policy(struct segment *segment)
{
    if (segment->placement.policy == NULL)
        segment->placement.policy = xcalloc(1, sizeof(struct map_policy));
    return segment->placement.policy;
}

struct map_policy *parser_policy(struct parser *parser)
{
    if (parser->weaker)
        return parser->weaker;
    if (in_first_program(parser))
        return &parser->run->request.policy;
    return segment_policy(current_segment(parser));
}

void parser_note_no_effect(struct parser *parser, const char *origin, const char *why)
{
    strv_take(&parser->run->notes, xasprintf("%s has no effect: %s", origin, why));
}

const char *parser_read(struct parser *parser, const char *path, const char *origin)
{
    struct strv *files = &parser->invocation->files;
    const char *cwd = parser->invocation->cwd;

    for (int i = 0; i + 1 < files->count; i += 2)
        if (strcmp(files->items[i], path) == 0)
            return files->items[i + 1];

    if (parser->invocation->is_second) {
        error_set(parser->err, "%s: %s was not sent with the request", origin, path);
        return NULL;
    }
    char *text = user_file_read(cwd, path, parser->err);
    if (text == NULL) {
        error_set(parser->err, "%s: %s", origin, parser->err->text);
        return NULL;
    }
    strv_add(files, path);
    strv_take(files, text);
    return text;
}

/* Notes what the entries from `first` on say besides their slots and logins. */
static void note_keywords(struct parser *parser, const struct host_list *list, int first,
                          const char *hostfile)
{
    bool has_binding = false;

    for (const struct host_entry *at = list->entries + first; at < list->entries + list->count;
         at++) {
        has_binding |= at->has_binding;
        if (at->topology)
            strv_add_vector(&parser->described,
                            (char *[]){at->name, at->topology, (char *)hostfile, NULL});
    }
    if (has_binding)
        parser_note_no_effect(parser, "a host file's binding=", "use --bind-to, or a --rankfile");
}

int parser_add_hosts(struct parser *parser, struct host_list *list, const char *source,
                     enum host_syntax syntax, const char *origin)
{
    bool is_file = syntax == HOSTS_FILE || syntax == HOSTS_HYDRA_FILE;
    const char *text = is_file ? parser_read(parser, source, origin) : source;
    int before = list->count;

    if (text == NULL || host_list_parse(list, text, strlen(text), syntax, is_file ? source : origin,
                                        parser->err) < 0)
        return -1;
    if ((parser->host_count += list->count - before) > LIMIT_HOSTS)
        return fail(parser->err, "%s: the lists name more than %d hosts, which is the limit",
                    origin, LIMIT_HOSTS);
    note_keywords(parser, list, before, is_file ? source : "");
    return 0;
}
