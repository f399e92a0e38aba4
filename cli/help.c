/* --help. packaging/muster.bash reads the lines of --help that start with "  -". */
#include "cli/options.h"
#include "cli/table.h"
#include "util/alloc.h"

enum {
    HELP_COLUMN = 26
};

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
    fprintf(out, "%*s%s\n", HELP_COLUMN - column, "", row->help);
}

void options_print_help(FILE *out)
{
    static const char *const common[] = {
        "n",           "host", "hostfile", "ship",  "gpus-per-rank", "map-by",
        "display-map", "x",    "detach",   "check", "status",        "stacks"};

    fputs("Usage: muster [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM...]\n"
          "Runs a program on any machines that you can ssh to, as mpirun does:\n"
          "\n"
          "  muster -H n1:4,n2:4 ./solver input.dat\n"
          "\n"
          "Options take one dash or two, and a value after a space or '='.\n",
          out);
    fputs("\nThe options that most people need:\n", out);
    for (int i = 0; i < COUNT_OF(common); i++)
        print_row(out, option_named(common[i]));
    for (int i = 0; i < option_row_count; i++) {
        if (option_rows[i].names)
            print_row(out, &option_rows[i]);
        else
            fprintf(out, "\n%s:\n", option_rows[i].help);
    }
    fputs("\nThe manual, muster(1), has the details, variables and exit statuses.\n", out);
}
