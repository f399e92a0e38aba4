/* Simulated machines and their links: logins, outages, reboots, and --reconnect. */
#ifndef MUSTER_TESTS_UNIT_SIMULATION_LINKS_H
#define MUSTER_TESTS_UNIT_SIMULATION_LINKS_H

#include "tests/unit/simulation/network.h"

enum {
    CONNECT_TIMEOUT = 2
};

static struct machine *machine_of(struct sim *sim, const struct link *link)
{
    return &sim->machines[machine_named(link->name)];
}

static void note_trouble(struct machine *machine, double until)
{
    machine->troubled_until = MAX(machine->troubled_until, until);
}

static void begin_outage(struct sim *sim, struct link *link)
{
    if (!link_is_cut(link))
        link->silent_from = sim->world.now;
    link->is_reconnecting = true;
    link->since = sim->world.now;
    link->handler->interrupted(link->owner, "it broke");
}

static void break_link(struct sim *sim, struct link *link)
{
    note_trouble(machine_of(sim, link), sim->world.now);
    if (!(sim->features & RECONNECT) || link->delivered == 0 || !link->handler->interrupted)
        link_break(link);
    else if (!link->is_reconnecting)
        begin_outage(sim, link);
}

/* TCP's back-off keeps a link silent for as long again as the outage. After a reboot it stays so.
 */
static void switch_off(struct sim *sim, int index, double seconds, bool reboots)
{
    struct machine *machine = &sim->machines[index];
    double now = sim->world.now;

    if (machine->troubled_until >= now)
        return;
    sim->was_cut_for_good |= reboots || seconds >= LINK_TIMEOUT;
    sim->tally->reboots += reboots;
    machine->boot += reboots;
    machine->off_until = now + seconds;
    note_trouble(machine, now + seconds);
    for (struct link **link = sim->world.links; link < sim->world.links + sim->world.link_count;
         link++) {
        if (machine_of(sim, *link) == machine && (*link)->greeted && !(*link)->closed) {
            (*link)->silent_from = now;
            (*link)->silent_until = reboots ? INFINITY : now + 2 * seconds;
        }
    }
    EACH_PROC (proc, sim)
        proc->dead |= reboots && machine_of(sim, proc->link) == machine;
}

/* Both return whether anything happened. */
static bool step_login(struct sim *sim, struct link *link)
{
    struct machine *machine = machine_of(sim, link);
    char identity[32];

    expect(sim, !(sim->features & GUARDED) || machine_named(link->name) != FORBIDDEN,
           "no login goes beyond --allow-add-host");
    if (sim->world.now < machine->off_until || link->greeted) {
        if (sim->world.now < link->since + CONNECT_TIMEOUT)
            return false;
        break_link(sim, link);
        return true;
    }
    snprintf(identity, sizeof identity, "%d.%d", machine_named(link->name), machine->boot);
    link->boot = machine->boot;
    greet(sim, link, identity);
    return true;
}

static bool step_reconnection(struct sim *sim, struct link *link)
{
    struct machine *machine = machine_of(sim, link);
    bool is_on = sim->world.now >= machine->off_until;

    if (is_on && link->boot == machine->boot) {
        link->is_reconnecting = false;
        link->silent_until = 0;
        link->heard = sim->world.now;
        link->handler->interrupted(link->owner, NULL);
    } else if (is_on || sim->world.now > link->since + RECONNECT_SECONDS) {
        link_break(link);
    } else {
        return false;
    }
    return true;
}

/* Returns whether anything happened. */
static bool step_link(struct sim *sim, struct link *link)
{
    bool is_to_reconnect = link->is_to_reconnect && !link->is_reconnecting;

    if (link->closed)
        return false;
    link->is_to_reconnect = false;
    if (link_is_cut(link))
        note_trouble(machine_of(sim, link), sim->world.now + 1);
    if (is_to_reconnect) {
        begin_outage(sim, link);
        return true;
    }
    if (link->is_reconnecting)
        return step_reconnection(sim, link);
    if (!link->greeted || (link->delivered == 0 && link_is_cut(link)))
        return step_login(sim, link);
    return link_deliver(link);
}

#endif
