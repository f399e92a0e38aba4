/* Passes stdin, stdout and stderr between a run's keepers and its client. Each keeper has streams
 * of its own, and this ties their credit to the client's: output is consumed only while the client
 * keeps up, and the client may send as much stdin as the slowest keeper has room for. */
#ifndef MUSTER_HNP_KEEPERS_STREAMS_H
#define MUSTER_HNP_KEEPERS_STREAMS_H

#include "hnp/hosts/host.h"
#include "transport/protocol/stream.h"

struct keeper_ref;
struct keeper_set;

/* One keeper's stdout, or its stderr. */
struct keeper_output {
    struct stream stream;
    struct keeper_ref *keeper;
    long reserved;   /* bytes granted for a long line that has yet to arrive */
    bool is_held_up; /* it is in `held_up`, waiting for credit or a reservation */
    TAILQ_ENTRY(keeper_output) siblings;
};

struct keeper_streams {
    struct keeper_output outputs[FRAME_MESSAGE]; /* by their kind */
    struct stream input;                         /* open while a rank there reads stdin */
    TAILQ_ENTRY(keeper_ref) readers;
};

struct set_streams {
    TAILQ_HEAD(, keeper_output) held_up[FRAME_MESSAGE];
    long reserved[FRAME_MESSAGE]; /* the sum of the keepers' */
    TAILQ_HEAD(, keeper_ref) readers;
    double output_at; /* under --stall-timeout: when output was last passed on */
};

void streams_init(struct keeper_set *set); /* also opens the client's streams */

int output_window(int host_count); /* the window to give each of so many hosts */
void output_connect(struct keeper_ref *keeper, int window);
void output_return_credit(struct keeper_set *set); /* as much as the client's room allows */
void output_refuse(struct keeper_set *set); /* from the keepers that spool, which then keep it */

void input_connect(struct keeper_ref *keeper, int job); /* a rank of `job` reads stdin there */
void input_disconnect(struct keeper_set *set);          /* no rank reads stdin any more */
void input_grant(struct keeper_set *set); /* gives the client the credit that all readers allow */

#endif
