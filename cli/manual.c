#include "cli/manual.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "transport/bootstrap/image.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/elf_file.h"

#define SECTION ".muster.manual"

__asm__(".pushsection " SECTION ", \"\", %progbits\n.incbin \"pages.txt\"\n.popsection");

static const char *topic_of(const char *page_name)
{
    if (starts_with(page_name, "muster-"))
        return page_name + strlen("muster-");
    return strcmp(page_name, "muster") == 0 ? "manual" : page_name;
}

static void add_page(struct manual *manual, char *text)
{
    const char *name = strsep(&text, " "), *description = strsep(&text, "\n");
    struct manual_page page = {topic_of(name), description, text};

    *APPEND(manual->pages, manual->count) = page;
    if (strcmp(page.topic, "manual") == 0) {
        memmove(manual->pages + 1, manual->pages, (size_t)(manual->count - 1) * sizeof page);
        manual->pages[0] = page;
    }
}

static char *read_pages(void)
{
    struct elf_section section = elf_find_section(OWN_PROGRAM, SECTION);
    size_t size;
    char *file = file_map(OWN_PROGRAM, &size);

    if (file == NULL)
        return NULL;
    char *pages = xstrndup(file + section.offset, section.size);

    munmap(file, size);
    return pages;
}

struct manual manual_read(void)
{
    struct manual manual = {.bytes = read_pages()};
    char *rest = manual.bytes;

    strsep(&rest, "\f");
    while (rest)
        add_page(&manual, strsep(&rest, "\f"));
    return manual;
}

void manual_clear(struct manual *manual)
{
    free(manual->bytes);
    free(manual->pages);
    *manual = (struct manual){0};
}

const struct manual_page *manual_page_named(const struct manual *manual, const char *name)
{
    for (int i = 0; i < manual->count; i++)
        if (strcasecmp(manual->pages[i].topic, topic_of(name)) == 0)
            return &manual->pages[i];
    return NULL;
}

/* Only the heading of a section is not indented. */
static const char *section_end(const char *start)
{
    const char *at = strchrnul(start, '\n');

    while (*at && !isupper((unsigned char)at[1]))
        at = strchrnul(at + 1, '\n');
    return at;
}

char *manual_section(const struct manual *manual, const char *heading)
{
    CLEANUP_FREE char *line = xasprintf("\n%s\n", heading);

    for (char *at = line; *at; at++)
        *at = (char)(*at == '-' ? ' ' : toupper((unsigned char)*at));
    for (int i = 0; isupper((unsigned char)line[1]) && i < manual->count; i++) {
        const char *start = strstr(manual->pages[i].text, line);

        if (start)
            return xstrndup(start + 1, (size_t)(section_end(start + 1) - start - 1));
    }
    return NULL;
}
