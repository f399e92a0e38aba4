/* Passes stdin, stdout and stderr between a run's keepers and its client, and keeps their credit.
 */
#ifndef MUSTER_HNP_KEEPERS_STREAMS_H
#define MUSTER_HNP_KEEPERS_STREAMS_H

#include "hnp/hosts/host.h"

struct keeper_ref;
struct keeper_set;

/* One stream of one keeper. */
struct keeper_output {
    struct keeper_ref *keeper;
    int owed;                       /* credit not yet returned */
    int waiting_line, cleared_line; /* the size of a long one; 0 for none */
    bool is_held_up;                /* it waits for credit, or for that line to be cleared */
    TAILQ_ENTRY(keeper_output) siblings;
};

struct keeper_streams {
    struct keeper_output outputs[FRAME_MESSAGE];
    bool takes_stdin;
    int stdin_in_flight;
    TAILQ_ENTRY(keeper_ref) readers;
};

struct set_streams {
    TAILQ_HEAD(, keeper_output) held_up[FRAME_MESSAGE];
    int cleared[FRAME_MESSAGE]; /* bytes of long lines on their way */
    TAILQ_HEAD(, keeper_ref) readers;
    int reading_job; /* stdin's frames name it, as its plan may pass those of an earlier attempt */
};

void streams_init(struct keeper_set *set);
void streams_drop_keeper(struct keeper_ref *keeper);

int output_window(int host_count); /* the credit to give each of so many hosts */
int output_forward(struct keeper_ref *keeper, const struct frame *frame, struct error *err);
void output_take_long_line(struct keeper_ref *keeper, const struct credit_message *line);
void output_written(struct keeper_set *set, const struct credit_message *credit);
void output_repay(struct keeper_set *set); /* all the credit that may now go back */
void output_credit(struct host *host, int run, enum frame_kind stream, int bytes);

void input_connect(struct keeper_ref *keeper, int job); /* a rank of that job reads stdin there */
void input_disconnect(struct keeper_set *set);          /* none does any more */
void input_forward(struct keeper_set *set, const struct frame *frame);
void input_taken(struct keeper_ref *keeper, int bytes);
void input_grant(struct keeper_set *set); /* as much credit as the slowest reader allows */

#endif
