/* A table for people, each column as wide as its widest cell. */
#ifndef MUSTER_HNP_REPORT_COLUMNS_H
#define MUSTER_HNP_REPORT_COLUMNS_H

#include <stdio.h>

#include "util/strv.h"

struct columns {
    int count;
    struct strv cells; /* row by row */
};

/* `titles` are separated by spaces. */
struct columns columns_new(const char *titles);
void columns_add(struct columns *columns, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Fills the rest of a row that has been begun with dashes. */
void columns_end_row(struct columns *columns);

/* Prints the table and frees it. */
void columns_print(FILE *out, struct columns *columns);

#endif
