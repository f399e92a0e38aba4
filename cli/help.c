/* --help. packaging/muster.bash reads the options from the lines of --help all that
 * start with "  -", and the topics from the end of --help. */
#include <string.h>

#include "cli/manual.h"
#include "cli/options.h"
#include "cli/table.h"
#include "util/alloc.h"

enum {
    WIDTH = 80,
    HELP_COLUMN = 26,
    TOPIC_COLUMN = 15
};

#define USAGE "Usage: muster [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM...]\n"

/* Scripts search this text for --oversubscribe and --allow-run-as-root before they pass them. */
static const char summary[] =
    USAGE "Runs a program on any machines that you can ssh to, as mpirun does. It takes\n"
          "Open MPI's options, such as --allow-run-as-root, and those of MPICH's Hydra.\n"
          "\n"
          "  muster -n 4 ./solver                       four ranks on this machine\n"
          "  muster -H n1:4,n2:4 ./solver input.dat     four on each of two hosts\n"
          "  muster --ship --hostfile hosts ./solver    on hosts with nothing installed\n"
          "\n"
          "The options that most people need:\n"
          "  -n N                run N ranks (default: one a slot)\n"
          "  -H, --host HOSTS    run on HOSTS, with their slots, as in a:4,b:4,n[1-8]\n"
          "  --hostfile FILE     run on the hosts in FILE, with lines such as: a slots=4\n"
          "  --ship              send the program, all that it needs and this directory\n"
          "  -x NAME[=VALUE]     set a variable for the ranks, or pass one on\n"
          "  --oversubscribe     allow more ranks than slots\n"
          "  --map-by POLICY     deal ranks out by slot, node, core, numa, package...\n"
          "  --bind-to OBJECT    bind each rank to a core, numa, package... or none\n"
          "  --gpus-per-rank N   give each rank N GPUs, and the cores beside them\n"
          "  --display-map       show each rank's host and CPUs; --dry-run starts no rank\n"
          "  --detach            print the run's id once it has started, and return\n"
          "  --check             try each host, and list its problems with their fixes\n"
          "  --status            show your runs and what they wait for\n"
          "  --stacks            show where every rank of a run stands\n"
          "\n"
          "For more, use muster --help OPTION, or muster --help TOPIC with one of these:\n"
          "  all          every option, in a line each\n";

/* How much of the text fits in `room` columns, in whole words. */
static int fitting(const char *text, int room)
{
    int size = (int)strlen(text);
    const char *space = size > room ? memrchr(text, ' ', (size_t)room + 1) : NULL;

    return space ? (int)(space - text) : size;
}

/* Goes on from `column`, and fills as many lines as it takes. */
static void print_indented(FILE *out, const char *text, int column, int indent)
{
    while (*text) {
        int size = fitting(text, WIDTH - indent);

        fprintf(out, "%*s%.*s\n", indent - column, "", size, text);
        text += size + (text[size] == ' ');
        column = 0;
    }
}

static void print_topic(FILE *out, const char *topic, const char *description)
{
    print_indented(out, description, fprintf(out, "  %s ", topic), TOPIC_COLUMN);
}

static void print_summary(FILE *out, const struct manual *manual)
{
    fputs(summary, out);
    if (manual->count == 0)
        return;
    print_topic(out, "diagnostics", "what to do about a message or a hang");
    print_topic(out, manual->pages[0].topic, "muster(1), the main page of the manual");
    for (int i = 1; i < manual->count; i++)
        print_topic(out, manual->pages[i].topic, manual->pages[i].description);
}

static void print_row(FILE *out, const struct option_row *row)
{
    CLEANUP(strv_clear) struct strv names = {0};
    int column = 0;

    strv_split(&names, row->names, " ");
    for (int i = 0; i < names.count; i++)
        column +=
            fprintf(out, "%s%s%s", i ? ", " : "  ", option_dashes(names.items[i]), names.items[i]);
    if (row->value)
        column += fprintf(out, " %s", row->value);
    if (column + 2 > HELP_COLUMN) {
        fputc('\n', out);
        column = 0;
    }
    print_indented(out, row->help, column, HELP_COLUMN);
}

static void print_heading(FILE *out, const struct option_row *heading)
{
    fprintf(out, "%s (see muster --help %s):\n", heading->help, heading->topic);
}

static void print_all_options(FILE *out)
{
    fputs(USAGE "Options take one dash or two, and a value after a space or '='.\n", out);
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (row->names) {
            print_row(out, row);
        } else {
            fputc('\n', out);
            print_heading(out, row);
        }
    }
}

static void print_option(FILE *out, const struct option_row *row)
{
    const struct option_row *heading = row;

    while (heading->names)
        heading--;
    print_heading(out, heading);
    print_row(out, row);
}

static int refuse_topic(const struct manual *manual, const char *topic, struct error *err)
{
    CLEANUP(strv_clear) struct strv topics = {0};

    if (topic[0] == '-')
        return fail(err, "there is no option %.100s; muster --help all lists them", topic);
    if (manual->count == 0)
        return fail(err,
                    "this copy of muster has no manual, as it was sent to a host or stripped of "
                    "it; try muster --help all, or man muster");
    for (int i = 0; i < manual->count; i++)
        strv_add(&topics, manual->pages[i].topic);
    CLEANUP_FREE char *list = strv_join(&topics, ", ");

    return fail(err, "there is no help on '%.100s'; name an option, or one of all, diagnostics, %s",
                topic, list);
}

/* A page comes before the option of its name, which the dashes then tell apart. */
static int print_about(FILE *out, const struct manual *manual, const char *topic, struct error *err)
{
    const struct manual_page *page = manual_page_named(manual, topic);
    const struct option_row *row = option_named(topic + strspn(topic, "-"));
    CLEANUP_FREE char *section = manual_section(manual, topic);

    if (page)
        fputs(page->text, out);
    else if (row)
        print_option(out, row);
    else if (section)
        fputs(section, out);
    else
        return refuse_topic(manual, topic, err);
    return 0;
}

int options_print_help(FILE *out, const char *topic, struct error *err)
{
    CLEANUP(manual_clear) struct manual manual = manual_read();

    if (topic == NULL || topic[strspn(topic, "-")] == '\0')
        print_summary(out, &manual);
    else if (strcasecmp(topic, "all") == 0)
        print_all_options(out);
    else
        return print_about(out, &manual, topic, err);
    return 0;
}
