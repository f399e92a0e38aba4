/* The topologies that --dry-run assumes: from --topology, and from a hostfile's topology=FILE. */
#include <string.h>
#include <strings.h>

#include "cli/files.h"
#include "cli/parser.h"
#include "mapper/policy/merge.h"
#include "util/alloc.h"

/* A file holds XML, or a description as --topology takes it. */
static struct topology *from_file(const char *text, struct error *err)
{
    CLEANUP(strv_clear) struct strv words = {0};

    if (strchr(text, '<'))
        return topology_from_xml(text, err);
    while (*text)
        if (split_line(&text, &words, err) < 0)
            return NULL;
    CLEANUP_FREE char *description = strv_join(&words, " ");

    return topology_from_synthetic(description, err);
}

/* Reads each source only once, so that hosts of one kind share their topology. */
static const struct topology *load(struct parser *parser, const char *source, bool is_file,
                                   const char *origin)
{
    struct table *known = &parser->run->topologies.by_source;
    struct topology *topology = table_get(known, source);

    if (topology)
        return topology;
    const char *text = is_file ? parser_read(parser, source, origin) : source;

    if (text == NULL)
        return NULL;
    topology = is_file ? from_file(text, parser->err) : topology_from_synthetic(text, parser->err);
    if (topology)
        table_put(known, source, topology);
    else
        error_set(parser->err, "%s: %s%s%s", origin, is_file ? source : "", is_file ? ": " : "",
                  parser->err->text);
    return topology;
}

int parser_set_topology(struct parser *parser, const struct use *use)
{
    const char *suffix = strrchr(use->value, '.');
    bool is_file = strchr(use->value, '/') ||
                   (suffix && (strcasecmp(suffix, ".xml") == 0 || !strchr(use->value, ':')));
    struct segment *segment = current_segment(parser);

    if (segment->topology)
        return refuse(parser, use,
                      "this program has one already; give other hosts to another program, or "
                      "topology=FILE in a hostfile");
    segment->topology = load(parser, use->value, is_file, use->origin);
    if (in_first_program(parser))
        parser->run->topologies.usual = segment->topology;
    return segment->topology ? 0 : -1;
}

static int describe_list(struct parser *parser, const struct host_list *list,
                         const struct topology *topology)
{
    for (int i = 0; i < list->count; i++) {
        const char *name = list->entries[i].name;
        const void *other = table_put(&parser->run->topologies.by_host, name, (void *)topology);

        if (other && other != topology)
            return fail(parser->err, "--topology: %s is given two topologies; keep one", name);
    }
    return 0;
}

int parser_describe_program(struct parser *parser, const struct segment *segment)
{
    const struct map_program *program = &segment->placement;

    if (segment->topology == NULL)
        return 0;
    if (!has_own_list(program) && segment->topology != parser->run->topologies.usual)
        return fail(parser->err,
                    "--topology describes the hosts of its program, and '%.100s' names none; give "
                    "it a -H, or move --topology to the first program",
                    segment->program.argv.items[0]);
    return describe_list(parser, program->hosts.count ? &program->hosts : &program->hostfile,
                         segment->topology);
}

/* Looks beside the hostfile first, and then in the current directory. */
static const struct topology *load_named(struct parser *parser, const char *file,
                                         const char *hostfile)
{
    const char *slash = file[0] == '/' ? NULL : strrchr(hostfile, '/');
    CLEANUP_FREE char *beside =
        slash ? xasprintf("%.*s/%s", (int)(slash - hostfile), hostfile, file) : NULL;
    bool is_beside = beside && parser_read(parser, beside, "topology=");

    return load(parser, is_beside ? beside : file, true, "topology=");
}

int parser_describe_hosts(struct parser *parser)
{
    char *const *items = parser->described.items;

    for (int i = 0; parser->run->dry_run && i < parser->described.count; i += 3) {
        const struct topology *topology = load_named(parser, items[i + 1], items[i + 2]);

        if (topology == NULL)
            return -1;
        table_put(&parser->run->topologies.by_host, items[i], (void *)topology);
    }
    return 0;
}
