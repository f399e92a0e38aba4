/* A run's streams between its keepers and its client, with their credit, and muster's own words. */
#ifndef MUSTER_HNP_CORE_OUTPUT_H
#define MUSTER_HNP_CORE_OUTPUT_H

#include "hnp/core/state.h"
#include "util/alloc.h"

void run_tell(struct run *run, const struct message *message);

/* Closes `text`, writes it to the client's stream, and frees it. */
void run_print(struct run *run, enum frame_kind stream, struct text *text);

/* One line on the client's stderr, behind "muster: ". */
void run_say(struct run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The credit to give each of so many hosts. */
int output_window(int host_count);

/* Has the client start the output files of a rank, which may never print, by empty frames. */
void output_announce(struct job *job, int rank);

int output_forward(struct post *post, const struct frame *frame, struct error *err);
void output_log(struct run *run, const struct log_message *log);
void output_written(struct run *run, const struct credit_message *credit);
void output_repay(struct run *run); /* all the credit that may now go back */
void output_credit(struct node *node, int run, enum frame_kind stream, int bytes);

void input_forward(struct run *run, const struct frame *frame);
void input_taken(struct post *post, int bytes);
void input_grant(struct run *run); /* as much credit as the slowest reader allows */

#endif
