/* The simulated machines' network: probes of it, and what the plans must make of them. */
#ifndef MUSTER_TESTS_UNIT_SIMULATION_NETWORK_H
#define MUSTER_TESTS_UNIT_SIMULATION_NETWORK_H

#include "tests/unit/simulation/state.h"

static struct subnet_text address_of(int machine)
{
    struct subnet_text address;

    snprintf(address.text, sizeof address.text, "10.0.0.%d", machine);
    return address;
}

static void greet(struct sim *sim, struct link *link, const char *identity)
{
    CLEANUP_FREE char *address = xasprintf("%s/24", address_of(machine_named(link->name)).text);
    struct interface interface = {"eth0", .address = address};

    link_greet_with(link, identity,
                    (struct host_network){identity, &interface,
                                          .interface_count = (sim->features & PROBED) != 0});
}

static void hear_listen(struct link *link, const struct message *message)
{
    link->listeners += message->id ? 1 : -1;
    if (message->id)
        link_say(link, 0,
                 &(struct message){MSG_LISTEN, message->id, .is_reply = true,
                                   .listening = {1000, link->name}});
}

static bool is_listening(const struct sim *sim, int machine)
{
    for (int i = 0; i < sim->world.link_count; i++)
        if (machine_named(sim->world.links[i]->name) == machine && sim->world.links[i]->listeners)
            return true;
    return false;
}

static void hear_dial(struct sim *sim, struct link *link, const struct message *message)
{
    int to = machine_named(message->dial.listener.secret);
    struct subnet_text source = address_of(machine_named(link->name));
    bool is_off = sim->world.now < sim->machines[to].off_until;
    struct dial_outcome outcome = {to == sim->walled || is_off ? DIAL_SILENT : DIAL_OPEN,
                                   .source = source.text};

    expect(sim, is_listening(sim, to), "only a host that listens is dialled");
    expect(sim, strcmp(message->dial.targets[0].address, address_of(to).text) == 0,
           "a secret goes only to its listener's address");
    sim->tally->probes++;
    link_say(link, 0,
             &(struct message){MSG_DIAL, message->id, .is_reply = true, .dialled = {&outcome, 1}});
}

static void check_network(struct sim *sim, const struct node *node, const struct plan_message *plan)
{
    int machine = machine_named(node->link->name);

    expect(sim, !plan->tunnel || node->has_tunnel, "a tunnel is there before its plan");
    expect(sim, !plan->tunnel || sim->walled >= 0 || sim->fault_odds,
           "a healthy cluster gets no tunnel");
    sim->tally->tunnels += plan->tunnel != NULL;
    EACH_PROC (proc, sim) {
        int other = machine_named(proc->link->name);

        if (proc->run != node->run || !is_living(proc))
            continue;
        expect(sim, proc->has_tunnel == (plan->tunnel != NULL),
               "all of a run's ranks have the tunnel, or none");
        expect(sim,
               plan->tunnel || sim->fault_odds || other == machine ||
                   (other != sim->walled && machine != sim->walled),
               "no rank starts without a way to the others");
    }
}

static void check_listeners(struct sim *sim)
{
    for (int i = 0; i < sim->world.link_count; i++)
        expect(sim,
               sim->world.links[i]->closed || sim->world.links[i]->listeners == 0 ||
                   !LIST_EMPTY(&sim->world.hnp->requests.prober.attempts),
               "no listener outlasts its probes");
}

#endif
