/* --map-svg: a card for each group of hosts. It shows packages and cores, and under the cores a bar
 * for each binding, labelled with its ranks. Hosts that would look alike share one card.
 * A whole run is drawn like one job whose programs are the run's jobs. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "mapper/display/display.h"
#include "mapper/display/picture.h"
#include "mapper/display/run_map.h"
#include "mapper/policy/objects.h"
#include "mapper/steps/words.h"
#include "util/alloc.h"
#include "util/table.h"

enum {
    PAGE_WIDTH = 880,
    MARGIN = 16,
    PAD = 10,
    INNER_WIDTH = PAGE_WIDTH - 2 * MARGIN - 2 * PAD,
    LINE = 20, /* the height of a line of text */
    CORE_WIDTH = 44,
    CORE_HEIGHT = 22,
    LANE = 24, /* a bar and the gap above it */
    GAP = 3,
    STRIP = 18, /* a NUMA domain or cache above its cores, and the gap below it */
    LETTER = 7, /* the greatest width of a letter in a bar's label */
    SHORT_LIST = 11,
    TITLE_LETTERS = 56,
    LINE_LETTERS = 120,
};

static const char *const program_colours[] = {"#9ecbff", "#ffc98b", "#a7e3b0",
                                              "#e3c2ff", "#ffb3b8", "#f2e589"};

struct drawing {
    const struct map *map;
    unsigned levels;           /* the NUMA domains and caches to show: see named_levels() */
    const struct run_map *run; /* NULL for one job */
};

/* Hosts that look alike. The first is drawn. */
struct host_group {
    const struct map_host *host;
    struct strv names;
};

/* The ranks of one program that have one binding. */
struct bar {
    const struct cpu_set *set; /* NULL for the unbound */
    int program;
    int job; /* 0 unless the run is drawn */
    int lane;
    struct ints ranks;
};

struct card {
    FILE *out;
    const struct topology *topology;
    const struct ints *held;
    unsigned levels; /* those of the drawing that the host has */
    struct bar *bars;
    int bar_count;
    int lane_count;
    int core_width;
};

/* Frees `text`. */
static void draw_text(FILE *out, const char *class, int x, int y, char *text)
{
    fprintf(out, "<text class=\"%s\" x=\"%d\" y=\"%d\">", class, x, y);
    print_escaped(out, text, strcmp(class, "name") == 0 ? TITLE_LETTERS : LINE_LETTERS);
    fputs("</text>\n", out);
    free(text);
}

static void draw_box(FILE *out, const char *class, int x, int y, int width, int height)
{
    fprintf(out, "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"4\"/>\n",
            class, x, y, width, height);
}

/* The first `count` of the bar's ranks: "0-3", or in the picture of a run "2:0-3" for job 2. */
static char *list_ranks(const struct bar *bar, int count)
{
    CLEANUP_FREE char *list = ranges_format(bar->ranks.items, count);

    return bar->job ? xasprintf("%d:%s", bar->job, list) : xstrdup(list);
}

static void draw_bar(FILE *out, const struct bar *bar, int x, int y, int width)
{
    CLEANUP_FREE char *all = list_ranks(bar, bar->ranks.count), *first = list_ranks(bar, 1);
    size_t most = (size_t)(bar->set ? width / LETTER : LINE_LETTERS - 30);
    /* Whole numbers only: a list that does not fit is cut to its first. The tooltip has all. */
    CLEANUP_FREE char *label = strlen(all) <= most
                                   ? xstrdup(all)
                                   : xasprintf("%s%s", first, bar->ranks.count > 1 ? ",..." : "");

    fprintf(out, "<g><title>rank%s %s: %s%s</title>\n", plural(bar->ranks.count), all,
            bar->set ? "cpus " : "unbound", bar->set ? bar->set->cpus : "");
    fprintf(out, "<rect%s x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"4\" fill=\"%s\"/>\n",
            bar->set ? "" : " class=\"unbound\"", x, y, width, LANE - GAP,
            program_colours[bar->program % COUNT_OF(program_colours)]);
    draw_text(out, "ranks", x + width / 2, y + 15,
              xasprintf("%s%s", bar->set ? "" : "unbound: ", label));
    fputs("</g>\n", out);
}

/* The left edge of a thread within a row of cores, or with `side` 1 its right edge. */
static int thread_edge(const struct card *card, struct span cores, int thread, int side)
{
    int core = objects_within(card->topology, LEVEL_CORE, (struct span){thread, 1}).first;
    struct span threads = card->topology->objects[LEVEL_CORE][core];

    return (core - cores.first) * card->core_width +
           (thread - threads.first + side) * card->core_width / threads.count;
}

/* Draws the objects of a level above a row of cores. */
static void draw_strip(const struct card *card, enum level level, struct span cores, int x, int y)
{
    const struct topology *topology = card->topology;
    int first = topology->objects[LEVEL_CORE][cores.first].first;
    int end = span_end(topology->objects[LEVEL_CORE][span_end(cores) - 1]);
    struct span objects = objects_within(topology, level, (struct span){first, end - first});

    for (int i = objects.first; i < span_end(objects); i++) {
        struct span threads = topology->objects[level][i];
        int left = thread_edge(card, cores, MAX(first, threads.first), 0);
        int width = thread_edge(card, cores, MIN(end, span_end(threads)) - 1, 1) - left - GAP;

        draw_box(card->out, "domain", x + left, y, width, STRIP - GAP);
        draw_text(card->out, "number", x + left + width / 2, y + 11,
                  level == LEVEL_NUMA ? xasprintf("numa %d", i)
                                      : xasprintf("L%d #%d", level - LEVEL_CORE, i));
    }
}

static bool is_held(const struct card *card, int core)
{
    struct span threads = card->topology->objects[LEVEL_CORE][core];
    bool any = false;

    for (int thread = threads.first; thread < span_end(threads); thread++)
        any |= ints_set_has(card->held, thread);
    return any;
}

static void draw_row(const struct card *card, struct span cores, int x, int y)
{
    const struct span *objects = card->topology->objects[LEVEL_CORE];
    int first = objects[cores.first].first, end = span_end(objects[span_end(cores) - 1]);

    for (int level = LEVEL_NUMA; level > LEVEL_CORE; level--) {
        if (card->levels & 1U << level) {
            draw_strip(card, level, cores, x, y);
            y += STRIP;
        }
    }
    for (int i = 0; i < cores.count; i++) {
        int left = x + i * card->core_width, width = card->core_width - GAP;

        draw_box(card->out, is_held(card, cores.first + i) ? "held" : "core", left, y, width,
                 CORE_HEIGHT);
        draw_text(card->out, "number", left + width / 2, y + 15, xasprintf("c%d", cores.first + i));
    }
    for (int n = 0; n < card->bar_count; n++) {
        const struct bar *bar = &card->bars[n];

        for (int i = 0; bar->set && i < bar->set->count; i++) {
            const int *threads = bar->set->threads;

            if (threads[i] < first || threads[i] >= end)
                continue;
            int left = thread_edge(card, cores, threads[i], 0);
            while (i + 1 < bar->set->count && threads[i + 1] == threads[i] + 1 &&
                   threads[i + 1] < end)
                i++;
            draw_bar(card->out, bar, x + left, y + CORE_HEIGHT + GAP + bar->lane * LANE,
                     thread_edge(card, cores, threads[i], 1) - left - GAP);
        }
    }
}

/* The cores from `first` on that lie in one package. */
static struct span package_cores(const struct topology *topology, int first)
{
    int end = first + 1;

    while (end < topology->object_count[LEVEL_CORE] &&
           package_of_core(topology, end) == package_of_core(topology, first))
        end++;
    return (struct span){first, end - first};
}

/* Lays the packages out like words in lines, and returns the y below them. */
static int draw_packages(const struct card *card, int y)
{
    const struct topology *topology = card->topology;
    int widest = MAX(1, (INNER_WIDTH - 2 * PAD + GAP) / card->core_width);
    int row_height =
        __builtin_popcount(card->levels) * STRIP + CORE_HEIGHT + card->lane_count * LANE + PAD;
    int x = 0, bottom = y;

    for (struct span cores = {0}; span_end(cores) < topology->object_count[LEVEL_CORE];) {
        cores = package_cores(topology, span_end(cores));
        int rows = howmany(cores.count, widest), columns = howmany(cores.count, rows);
        int width = MAX(2, columns) * card->core_width - GAP + 2 * PAD;
        int package = package_of_core(topology, cores.first);

        if (x > 0 && x + width > INNER_WIDTH) {
            x = 0;
            y = bottom;
        }
        int left = MARGIN + PAD + x, height = LINE + 2 + rows * row_height;
        draw_box(card->out, "package", left, y, width, height);
        if (package >= 0)
            draw_text(card->out, "note", left + PAD, y + 15, xasprintf("package %d", package));
        for (int done = 0, top = y + LINE + 2; done < cores.count; done += columns) {
            draw_row(card, (struct span){cores.first + done, MIN(columns, cores.count - done)},
                     left + PAD, top);
            top += row_height;
        }
        x += width + PAD;
        bottom = MAX(bottom, y + height + PAD);
    }
    return bottom;
}

/* A bar goes below every earlier one that it overlaps. */
static void stack_bar(struct card *card, struct bar *bar, int *depths)
{
    for (int i = 0; i < bar->set->count; i++)
        bar->lane = MAX(bar->lane, depths[bar->set->threads[i]]);
    for (int i = 0; i < bar->set->count; i++)
        depths[bar->set->threads[i]] = bar->lane + 1;
    card->lane_count = MAX(card->lane_count, bar->lane + 1);
}

/* Widens the cores until a bar can show a short list of ranks whole, or the first of a long one. */
static void widen_cores(struct card *card, const struct bar *bar)
{
    struct span first = {bar->set->threads[0], 1};
    int core = objects_within(card->topology, LEVEL_CORE, first).first;
    int threads = card->topology->objects[LEVEL_CORE][core].count;
    CLEANUP_FREE char *all = list_ranks(bar, bar->ranks.count);
    int width = (int)MIN(strlen(all), SHORT_LIST) * LETTER + 3 * GAP;

    card->core_width = MAX(card->core_width, howmany(width * threads, bar->set->count));
}

static void gather_bars(struct card *card, const struct drawing *drawing,
                        const struct map_host *host)
{
    const struct map *map = drawing->map;
    CLEANUP_FREE int *depths = xcalloc((size_t)host->topology->thread_count, sizeof(int));

    for (int i = 0; i < host->rank_count; i++) {
        const struct map_rank *rank = &map->ranks[host->ranks[i]];
        struct bar *bar = NULL;

        for (int j = card->bar_count - 1; !bar && j >= 0 && card->bars[j].program == rank->program;
             j--)
            bar = card->bars[j].set == rank->binding ? &card->bars[j] : NULL;
        if (bar == NULL) {
            bar = APPEND(card->bars, card->bar_count);
            *bar = (struct bar){.set = rank->binding,
                                .program = rank->program,
                                .job = drawing->run ? drawing->run->jobs.items[rank->program] : 0};
        }
        *APPEND(bar->ranks.items, bar->ranks.count) =
            drawing->run ? rank->program_rank : host->ranks[i];
    }
    for (int i = 0; i < card->bar_count; i++) {
        if (card->bars[i].set) {
            stack_bar(card, &card->bars[i], depths);
            widen_cores(card, &card->bars[i]);
        }
    }
}

/* A run's ranks need not have lived at one time, so they are not set against the slots. */
static char *describe_usage(const struct drawing *drawing, const struct map_host *host)
{
    CLEANUP_FREE char *usage = usage_words(host),
                      *held = threads_words(host->topology, &host->held);

    if (drawing->run)
        return xasprintf("%d rank%s in all", host->rank_count, plural(host->rank_count));
    return host->held.count ? xasprintf("%s; other jobs hold cpus %s (red)", usage, held)
                            : xstrdup(usage);
}

static void draw_heading(FILE *out, const struct drawing *drawing, const struct host_group *group,
                         int y)
{
    CLEANUP_FREE char *usage = describe_usage(drawing, group->host);

    draw_text(out, "name", MARGIN + PAD, y, hostnames_fold(group->names.items, group->names.count));
    if (group->names.count == 1)
        draw_text(out, "note", MARGIN + PAD, y + LINE - 2, xstrdup(usage));
    else
        draw_text(out, "note", MARGIN + PAD, y + LINE - 2,
                  xasprintf("%d hosts, each with %s; %s is shown", group->names.count, usage,
                            group->host->name));
}

/* Draws a box for each GPU, with its ranks, or a run's jobs. Returns the y below the boxes. */
static int draw_gpus(FILE *out, const struct drawing *drawing, const struct map_host *host, int y)
{
    enum {
        PER_ROW = 4,
        HEIGHT = 2 * LINE + GAP,
        WIDTH = INNER_WIDTH / PER_ROW
    };

    for (int gpu = 0; gpu < host->devices.gpu_count; gpu++) {
        int x = MARGIN + PAD + gpu % PER_ROW * WIDTH, top = y + gpu / PER_ROW * (HEIGHT + GAP);
        CLEANUP(ints_clear) struct ints ranks = {0};
        const char *card = NULL;

        for (int i = 0; i < host->rank_count; i++) {
            const struct map_rank *rank = &drawing->map->ranks[host->ranks[i]];

            if (ints_set_has(&rank->gpus, gpu)) {
                *APPEND(ranks.items, ranks.count) =
                    drawing->run ? drawing->run->jobs.items[rank->program] : host->ranks[i];
                card = rank->card;
            }
        }
        ints_make_set(&ranks);
        CLEANUP_FREE char *list = ranges_format(ranks.items, ranks.count);

        draw_box(out, ranks.count ? "package" : "core", x, top, WIDTH - GAP, HEIGHT);
        draw_text(out, "note", x + PAD, top + LINE - 2,
                  xasprintf("GPU %d%s%.16s", gpu, card ? " near " : "", card ? card : ""));
        if (ranks.count)
            draw_text(
                out, "name", x + PAD, top + 2 * LINE - 2,
                xasprintf("%s%s %.16s", drawing->run ? "job" : "rank", plural(ranks.count), list));
    }
    int rows = howmany(host->devices.gpu_count, PER_ROW);

    return rows ? y + rows * (HEIGHT + GAP) + PAD - GAP : y;
}

/* Returns the y below the card. */
static int draw_card(FILE *out, const struct drawing *drawing, const struct host_group *group,
                     int top)
{
    struct text content;
    struct card card = {text_open(&content), group->host->topology, &group->host->held,
                        .core_width = CORE_WIDTH};

    for (int level = 0; level < LEVEL_COUNT; level++)
        card.levels |= card.topology->object_count[level] ? drawing->levels & 1U << level : 0;
    gather_bars(&card, drawing, group->host);
    draw_heading(card.out, drawing, group, top + LINE + 2);
    int y = draw_packages(&card, top + 2 * LINE + PAD);
    for (int i = 0; i < card.bar_count; i++) {
        if (card.bars[i].set == NULL) {
            draw_bar(card.out, &card.bars[i], MARGIN + PAD, y, INNER_WIDTH);
            y += LANE - GAP + PAD;
        }
        free(card.bars[i].ranks.items);
    }
    free(card.bars);
    y = draw_gpus(card.out, drawing, group->host, y);
    draw_box(out, group->host->oversubscribed ? "host crowded" : "host", MARGIN, top,
             PAGE_WIDTH - 2 * MARGIN, y - top);
    fputs(text_close(&content), out);
    free(content.bytes);
    return y + PAD;
}

/* All that a host's card shows, but for its name and the numbers of its ranks. */
static char *appearance(const struct drawing *drawing, const struct map_host *host)
{
    CLEANUP_FREE char *topology = topology_encode(host->topology),
                      *usage = describe_usage(drawing, host);
    struct text text;
    FILE *out = text_open(&text);

    fprintf(out, "%s %s %d", topology, usage, host->devices.gpu_count);
    for (int i = 0; i < host->rank_count; i++) {
        const struct map_rank *rank = &drawing->map->ranks[host->ranks[i]];

        fprintf(out, " %d:%s", rank->program, rank->binding ? rank->binding->cpus : "");
        if (rank->gpus.count)
            fprintf(out, ":%d:%s", rank->gpus.items[0], rank->card ? rank->card : "");
    }
    return text_close(&text);
}

static int draw_cards(FILE *out, const struct drawing *drawing, int y)
{
    const struct map *map = drawing->map;
    struct host_group *groups = xcalloc((size_t)map->host_count, sizeof *groups), *end = groups;
    struct table by_appearance = {0};

    for (const struct map_host *host = map->hosts; host < map->hosts + map->host_count; host++) {
        if (!host->selected)
            continue;
        CLEANUP_FREE char *key = appearance(drawing, host);
        struct host_group *group = table_get(&by_appearance, key);
        if (group == NULL) {
            group = end++;
            group->host = host;
            table_put(&by_appearance, key, group);
        }
        strv_add(&group->names, host->name);
    }
    for (struct host_group *group = groups; group < end; group++) {
        y = draw_card(out, drawing, group, y);
        strv_clear(&group->names);
    }
    table_clear(&by_appearance, NULL);
    free(groups);
    return y;
}

static char *legend_entry(const struct drawing *drawing, int program, int first)
{
    int size = drawing->map->program_sizes[program];

    if (drawing->run)
        return xasprintf("job %d: %d x %.16s", drawing->run->jobs.items[program], size,
                         drawing->run->names.items[program]);
    return size > 1 ? xasprintf("app %d: ranks %d-%d", program, first, first + size - 1)
                    : xasprintf("app %d: rank %d", program, first);
}

/* The colour of each program, if there are several. Returns the y below it. */
static int draw_legend(FILE *out, const struct drawing *drawing, int y)
{
    const struct map *map = drawing->map;
    const int columns = 4, width = (PAGE_WIDTH - 2 * MARGIN) / columns;

    if (map->program_count < 2)
        return y;
    for (int program = 0, first = 0; program < map->program_count;
         first += map->program_sizes[program++]) {
        int x = MARGIN + program % columns * width, top = y + program / columns * LINE;

        fprintf(out, "<rect x=\"%d\" y=\"%d\" width=\"12\" height=\"12\" rx=\"3\" fill=\"%s\"/>\n",
                x, top, program_colours[program % COUNT_OF(program_colours)]);
        draw_text(out, "note", x + 18, top + 10, legend_entry(drawing, program, first));
    }
    return y + howmany(map->program_count, columns) * LINE + GAP;
}

/* The first of `heading` is the title. */
static void draw_page(FILE *out, const struct drawing *drawing, const struct strv *heading)
{
    struct text content;
    FILE *body = text_open(&content);

    for (int i = 0; i < heading->count; i++)
        draw_text(body, i ? "note" : "title", MARGIN, MARGIN + 14 + i * LINE,
                  xstrdup(heading->items[i]));
    int top = draw_legend(body, drawing, MARGIN + heading->count * LINE + 6);
    int height = draw_cards(body, drawing, top) + 6;

    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#1f2328\">\n",
            PAGE_WIDTH, height, PAGE_WIDTH, height);
    fputs("<style>\n"
          ".title { font-size: 17px; font-weight: bold }\n"
          ".name { font-size: 14px; font-weight: bold }\n"
          ".note { fill: #57606a }\n"
          ".number { fill: #57606a; font-size: 10px; text-anchor: middle }\n"
          ".ranks { font-size: 11px; font-weight: bold; text-anchor: middle }\n"
          ".host { fill: #f6f8fa; stroke: #afb8c1 }\n"
          ".crowded { stroke: #cf222e }\n"
          ".package { fill: #ffffff; stroke: #d0d7de }\n"
          ".core { fill: #e7ebef }\n"
          ".held { fill: #ffd8d3; stroke: #cf222e }\n"
          ".domain { fill: #ffffff; stroke: #8c959f }\n"
          ".unbound { stroke: #57606a; stroke-dasharray: 4 3 }\n"
          "</style>\n"
          "<rect width=\"100%\" height=\"100%\" fill=\"#ffffff\"/>\n",
          out);
    fprintf(out, "%s</svg>\n", text_close(&content));
    free(content.bytes);
}

void display_svg(FILE *out, const struct map_view *view)
{
    const struct map *map = view->map;
    CLEANUP(strv_clear) struct strv heading = {0};

    strv_take(&heading, job_words(map, view->job));
    for (int i = 0; i < map->group_count; i++) {
        CLEANUP_FREE char *programs = group_words(&map->groups[i]),
                          *policy = policy_words(&map->groups[i]);

        strv_take(&heading,
                  map->group_count > 1 ? xasprintf("%s: %s", programs, policy) : xstrdup(policy));
    }
    draw_page(out, &(struct drawing){map, .levels = named_levels(map)}, &heading);
}

void run_map_draw(FILE *out, const struct run_map *run)
{
    const struct map *map = run->map;
    CLEANUP(strv_clear) struct strv heading = {0};

    strv_take(&heading,
              xasprintf("The run: %d job%s, %d rank%s on %d host%s", map->program_count,
                        plural(map->program_count), map->rank_count, plural(map->rank_count),
                        map->host_count, plural(map->host_count)));
    strv_add(
        &heading,
        "Bars are labelled JOB:RANKS. Jobs on the same cores may have run one after the other.");
    if (run->left_out)
        strv_take(&heading, xasprintf("%d later job%s left out.", run->left_out,
                                      run->left_out == 1 ? " is" : "s are"));
    draw_page(out, &(struct drawing){map, run->levels, run}, &heading);
}
