/* Passes stdin, stdout and stderr between a run's keepers and its client, and keeps their credit.
 */
#ifndef MUSTER_HNP_KEEPERS_STREAMS_H
#define MUSTER_HNP_KEEPERS_STREAMS_H

#include "hnp/hosts/host.h"

struct keeper_ref;
struct keeper_set;

struct keeper_streams {
    int owed[FRAME_MESSAGE]; /* output credit not yet returned */
    bool takes_stdin;
    int stdin_in_flight;
};

int output_window(int host_count); /* the credit to give each of so many hosts */
int output_forward(struct keeper_ref *keeper, const struct frame *frame, struct error *err);
void output_written(struct keeper_set *set, const struct credit_message *credit);
void output_repay(struct keeper_set *set); /* all the credit that may now go back */
void output_credit(struct host *host, int run, enum frame_kind stream, int bytes);

void input_connect(struct keeper_ref *keeper); /* one of its ranks reads stdin */
void input_forward(struct keeper_set *set, const struct frame *frame);
void input_taken(struct keeper_ref *keeper, int bytes);
void input_grant(struct keeper_set *set); /* as much credit as the slowest reader allows */

#endif
