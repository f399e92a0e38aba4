/* The manual's pages as plain text. They lie in a section of muster's file that is not loaded, so
 * that the copies sent to hosts need not carry them. packaging/manual.mk renders them. */
#ifndef MUSTER_CLI_MANUAL_H
#define MUSTER_CLI_MANUAL_H

struct manual_page {
    const char *topic; /* "ssh" for muster-ssh(7), and "manual" for muster(1) */
    const char *description;
    const char *text;
};

struct manual {
    char *bytes;               /* which the pages point into */
    struct manual_page *pages; /* muster(1) first */
    int count;                 /* 0 in a copy of muster that lacks them */
};

struct manual manual_read(void);
void manual_clear(struct manual *manual);

/* Takes a topic, or a page's full name. NULL if there is no such page. */
const struct manual_page *manual_page_named(const struct manual *manual, const char *name);

/* The first section with this heading, in any case and with '-' for a space. The caller frees it.
 * NULL if no page has one. */
char *manual_section(const struct manual *manual, const char *heading);

#endif
