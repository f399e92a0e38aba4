/* Finds the lowest of some keys that keep changing. Each change takes logarithmic time. */
#ifndef MUSTER_MAPPER_STEPS_TOURNAMENT_H
#define MUSTER_MAPPER_STEPS_TOURNAMENT_H

struct tournament {
    struct contestant {
        int key, index;
    } * nodes; /* node i is the better of nodes 2i and 2i + 1; the owner frees them */
    int count;
};

struct tournament tournament_make(int count); /* of at least one key, all 0 */
void tournament_set(struct tournament *self, int index, int key);
struct contestant tournament_winner(const struct tournament *self); /* the first, on a tie */

#endif
