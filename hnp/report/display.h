/* Shows a job's map in the forms that the user asked for, such as --display-map. */
#ifndef MUSTER_HNP_REPORT_DISPLAY_H
#define MUSTER_HNP_REPORT_DISPLAY_H

#include "hnp/run/job.h"

/* display_job() starts the output. display_more() continues it as far as the client keeps up, and
 * returns whether all has been shown. */
void display_job(struct job *job);
bool display_more(struct job *job);

/* Shows how far the mapping of a job has come that is about to be refused. */
bool display_wants_refusals(const struct job *job);
void display_refusal(struct job *job, const struct map *partial);

/* Saves the picture of the whole run if it has changed: at most once a second, or `at_once`. */
void display_run(struct run *run, bool at_once);

/* Prints the notes from the hosts' replies to the job's plans, each text only once in a run. */
void display_notes(const struct job *job);

/* If the job's map was displayed, tells the user that this host has left its ranks unbound. */
void display_unbound(struct job *job, const struct host *host);

#endif
