#include "transport/protocol/message.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "transport/protocol/fields.h"
#include "util/alloc.h"
#include "util/limits.h"

_Static_assert(LIMIT_JSON_DEPTH == JSON_PARSER_MAX_DEPTH, "jansson enforces this limit");

static const struct field no_fields[] = {{0}};

static const struct field envelope_fields[] = {
    FIELD(message, id, FIELD_INT, 0),
    {0},
};

static const struct field sender_fields[] = {
    FIELD(sender, job, FIELD_INT, 0),
    FIELD(sender, rank, FIELD_INT, 0),
    {0},
};

static const struct field entry_fields[] = {
    FIELD(entry, key, FIELD_TEXT, 0),
    FIELD(entry, value, FIELD_TEXT, 0),
    FIELD(entry, job, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(entry, rank, FIELD_INT, FIELD_SIGNED),
    {0},
};

static const struct field job_program_fields[] = {
    FIELD(job_program, argv, FIELD_STRV, FIELD_FILLED),
    FIELD(job_program, env, FIELD_STRV, 0),
    FIELD(job_program, cwd, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(job_program, cwd_is_default, FIELD_BOOL, 0),
    FIELD(job_program, makes_cwd, FIELD_BOOL, 0),
    FIELD(job_program, path, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(job_program, size, FIELD_INT, 0),
    {0},
};

static const struct field plan_rank_fields[] = {
    FIELD(plan_rank, rank, FIELD_INT, FIELD_ALWAYS),
    NAMED("app", plan_rank, program, FIELD_INT, FIELD_ALWAYS),
    FIELD(plan_rank, local_rank, FIELD_INT, FIELD_ALWAYS),
    FIELD(plan_rank, node_rank, FIELD_INT, FIELD_ALWAYS),
    FIELD(plan_rank, cpus, FIELD_TEXT, FIELD_ALWAYS | FIELD_OPTIONAL),
    FIELD(plan_rank, gpus, FIELD_INTS, 0),
    FIELD(plan_rank, held, FIELD_BOOL, 0),
    {0},
};

static const struct field member_fields[] = {
    FIELD(member, job, FIELD_TEXT, 0),
    FIELD(member, rank, FIELD_INT, FIELD_SIGNED),
    {0},
};

static const struct field spawn_program_fields[] = {
    FIELD(spawn_program, argv, FIELD_STRV, FIELD_FILLED),
    FIELD(spawn_program, env, FIELD_STRV, 0),
    FIELD(spawn_program, size, FIELD_INT, 0),
    FIELD(spawn_program, has_cwd, FIELD_BOOL, 0),
    LIST(spawn_program, info, info_count, entry, 0),
    {0},
};

static const struct field interface_fields[] = {
    FIELD(interface, name, FIELD_TEXT, 0),     FIELD(interface, address, FIELD_TEXT, 0),
    FIELD(interface, speed, FIELD_INT, 0),     FIELD(interface, is_unplugged, FIELD_BOOL, 0),
    FIELD(interface, is_login, FIELD_BOOL, 0), {0},
};

static const struct field endpoint_fields[] = {
    FIELD(endpoint, address, FIELD_TEXT, 0),
    BELOW(endpoint, port, 1 << 16),
    {0},
};

#define NETWORK_FIELDS(record)                                                                     \
    FIELD(record, network.stack, FIELD_TEXT, FIELD_OPTIONAL),                                      \
        LIST(record, network.interfaces, network.interface_count, interface, 0),                   \
        FIELD(record, network.rdma_ports, FIELD_STRV, 0)

static const struct field hello_fields[] = {
    FIELD(hello_message, version, FIELD_INT, 0),
    FIELD(hello_message, pid, FIELD_INT, 0),
    FIELD(hello_message, hostname, FIELD_TEXT, 0),
    FIELD(hello_message, architecture, FIELD_TEXT, 0),
    FIELD(hello_message, machine, FIELD_TEXT, 0),
    FIELD(hello_message, topology_hash, FIELD_TEXT, 0),
    FIELD(hello_message, topology, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(hello_message, account, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(hello_message, taken_cpus, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(hello_message, has_turn, FIELD_BOOL, 0),
    NETWORK_FIELDS(hello_message),
    FIELD(hello_message, glibc, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field configure_fields[] = {
    FIELD(configure_message, link_timeout_ms, FIELD_INT, 0),
    FIELD(configure_message, heartbeat_ms, FIELD_INT, 0),
    {0},
};

static const struct field heartbeat_fields[] = {
    FIELD(heartbeat_message, taken_cpus, FIELD_TEXT, FIELD_OPTIONAL),
    NETWORK_FIELDS(heartbeat_message),
    {0},
};

static const struct field run_fields[] = {
    FIELD(run_message, name, FIELD_TEXT, 0),
    FIELD(run_message, env, FIELD_STRV, 0),
    BELOW(run_message, offer, OFFER_COUNT),
    FIELD(run_message, pmix_library, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(run_message, prefix, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(run_message, tmpdir, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(run_message, work, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(run_message, keep_detached, FIELD_BOOL, 0),
    BELOW(run_message, buffering, BUFFER_COUNT),
    FIELD(run_message, rows, FIELD_INT, 0),
    FIELD(run_message, columns, FIELD_INT, 0),
    FIELD(run_message, limits, FIELD_STRV, 0),
    FIELD(run_message, grace_ms, FIELD_INT, 0),
    FIELD(run_message, pmi_port, FIELD_BOOL, 0),
    FIELD(run_message, survives, FIELD_BOOL, 0),
    FIELD(run_message, is_local, FIELD_BOOL, 0),
    FIELD(run_message, tunnel, FIELD_BOOL, 0),
    FIELD(run_message, collects, FIELD_BOOL, 0),
    FIELD(run_message, window, FIELD_INT, 0),
    FIELD(run_message, clears_lines, FIELD_BOOL, 0),
    FIELD(run_message, restarts, FIELD_BOOL, 0),
    {0},
};

static const struct field job_fields[] = {
    FIELD(job_message, job, FIELD_INT, 0),
    FIELD(job_message, name, FIELD_TEXT, 0),
    FIELD(job_message, size, FIELD_INT, 0),
    FIELD(job_message, universe, FIELD_INT, 0),
    FIELD(job_message, spawned, FIELD_BOOL, 0),
    FIELD(job_message, parent_job, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(job_message, parent_rank, FIELD_INT, 0),
    FIELD(job_message, offset, FIELD_INT, 0),
    FIELD(job_message, stdin_rank, FIELD_INT, FIELD_ALWAYS | FIELD_SIGNED),
    NAMED_LIST("apps", job_message, programs, program_count, job_program, FIELD_FILLED),
    FIELD(job_message, hosts, FIELD_TEXT, 0),
    FIELD(job_message, layout, FIELD_INTS, FIELD_FILLED),
    LIST(job_message, preput, preput_count, entry, 0),
    NAMED("work", job_message, places.work, FIELD_STRV, 0),
    NAMED("trees", job_message, places.trees, FIELD_STRV, 0),
    {0},
};

static const struct field plan_fields[] = {
    FIELD(plan_message, version, FIELD_INT, FIELD_ALWAYS),
    FIELD(plan_message, job, FIELD_INT, FIELD_ALWAYS),
    FIELD(plan_message, host, FIELD_TEXT, 0),
    NAMED_LIST("procs", plan_message, ranks, rank_count, plan_rank, FIELD_FILLED),
    FIELD(plan_message, yield, FIELD_BOOL, FIELD_ALWAYS),
    FIELD(plan_message, must_bind, FIELD_BOOL, 0),
    FIELD(plan_message, if_free, FIELD_BOOL, 0),
    FIELD(plan_message, network, FIELD_STRV, 0),
    FIELD(plan_message, tunnel, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(plan_message, gpu_names, FIELD_STRV, 0),
    BELOW(plan_message, gpu_vendor, VENDOR_COUNT),
    FIELD(plan_message, shows_all_gpus, FIELD_BOOL, 0),
    FIELD(plan_message, variables, FIELD_STRV, 0),
    FIELD(plan_message, torch, FIELD_BOOL, 0),
    {0},
};

static const struct field signal_fields[] = {
    BELOW(signal_message, number, NSIG),
    {0},
};

static const struct field kill_fields[] = {
    FIELD(kill_message, job, FIELD_INT, 0),
    FIELD(kill_message, grace_ms, FIELD_INT, 0),
    FIELD(kill_message, restarts, FIELD_BOOL, 0),
    {0},
};

static const struct field shipped_command_fields[] = {
    FIELD(shipped_command, argv, FIELD_STRV, FIELD_FILLED),
    FIELD(shipped_command, moved, FIELD_INTS, 0),
    {0},
};

static const struct field offer_fields[] = {
    FIELD(offer_message, job, FIELD_INT, 0),
    FIELD(offer_message, tree, FIELD_TEXT, 0),
    FIELD(offer_message, with_glibc, FIELD_BOOL, 0),
    FIELD(offer_message, is_head, FIELD_BOOL, 0),
    FIELD(offer_message, cache, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(offer_message, limit_mib, FIELD_INT, 0),
    LIST(offer_message, relocation.commands, relocation.command_count, shipped_command, 0),
    FIELD(offer_message, relocation.prepended, FIELD_STRV, 0),
    FIELD(offer_message, relocation.replaced, FIELD_STRV, 0),
    FIELD(offer_message, relocation.libraries, FIELD_STRV, 0),
    FIELD(offer_message, relocation.fallbacks, FIELD_STRV, 0),
    FIELD(offer_message, relocation.versions, FIELD_STRV, 0),
    FIELD(offer_message, relocation.links, FIELD_STRV, 0),
    {0},
};

static const struct field results_fields[] = {
    FIELD(results_message, mebibytes, FIELD_INT, 0),
    {0},
};

static const struct field file_fields[] = {
    FIELD(file_message, transfer, FIELD_INT, 0),
    FIELD(file_message, job, FIELD_INT, 0),
    FIELD(file_message, is_last, FIELD_BOOL, 0),
    FIELD(file_message, problem, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field probe_fields[] = {
    NAMED_LIST("apps", probe_message, programs, program_count, job_program, 0),
    {0},
};

static const struct field dial_fields[] = {
    LIST(dial_message, targets, target_count, endpoint, 0),
    FIELD(dial_message, wait_ms, FIELD_INT, 0),
    {0},
};

static const struct field started_fields[] = {
    FIELD(started_message, pids, FIELD_INTS, 0),
    FIELD(started_message, notes, FIELD_STRV, 0),
    FIELD(started_message, unbound, FIELD_BOOL, 0),
    FIELD(started_message, work, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field start_failed_fields[] = {
    BELOW(start_failed_message, status, 256),
    FIELD(start_failed_message, text, FIELD_TEXT, 0),
    {0},
};

static const struct field rank_fields[] = {
    BELOW(rank_message, state, RANK_STATE_COUNT),
    BELOW(rank_message, code, 256),
    BELOW(rank_message, signal, NSIG),
    FIELD(rank_message, killed, FIELD_BOOL, 0),
    FIELD(rank_message, core, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(rank_message, lacks_parent, FIELD_BOOL, 0),
    {0},
};

static const struct field abort_fields[] = {
    FIELD(abort_message, code, FIELD_INT, FIELD_SIGNED),
    FIELD(abort_message, text, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(abort_message, by_keeper, FIELD_BOOL, 0),
    FIELD(abort_message, killed, FIELD_BOOL, 0),
    {0},
};

static const struct field log_fields[] = {
    FIELD(log_message, text, FIELD_TEXT, 0),
    FIELD(log_message, topic, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field barrier_fields[] = {
    FIELD(barrier_message, ranks, FIELD_INTS, FIELD_FILLED),
    {0},
};

static const struct field death_fields[] = {
    FIELD(death_message, job, FIELD_TEXT, 0),
    FIELD(death_message, ranks, FIELD_INTS, 0),
    {0},
};

static const struct field release_fields[] = {
    FIELD(release_message, job, FIELD_INT, 0),
    FIELD(release_message, partial, FIELD_BOOL, 0),
    {0},
};

static const struct field keys_fields[] = {
    FIELD(keys_message, keys, FIELD_STRV, 0),
    FIELD(keys_message, wait, FIELD_BOOL, 0),
    FIELD(keys_message, timeout, FIELD_INT, 0),
    {0},
};

static const struct field collective_fields[] = {
    BELOW(collective_message, kind, COLLECTIVE_KIND_COUNT),
    FIELD(collective_message, group, FIELD_TEXT, FIELD_OPTIONAL),
    LIST(collective_message, members, member_count, member, FIELD_FILLED),
    {0},
};

static const struct field spawn_fields[] = {
    FIELD(spawn_message, cwd, FIELD_TEXT, 0),
    NAMED_LIST("apps", spawn_message, programs, program_count, spawn_program, FIELD_FILLED),
    FIELD(spawn_message, hint, FIELD_TEXT, FIELD_OPTIONAL),
    LIST(spawn_message, preput, preput_count, entry, 0),
    NAMED("work", spawn_message, places.work, FIELD_STRV, 0),
    NAMED("trees", spawn_message, places.trees, FIELD_STRV, 0),
    FIELD(spawn_message, hostfiles, FIELD_STRV, 0),
    {0},
};

static const struct field publish_fields[] = {
    LIST(publish_message, entries, entry_count, entry, 0),
    FIELD(publish_message, once, FIELD_BOOL, 0),
    {0},
};

static const struct field drained_fields[] = {
    FIELD(drained_message, plans, FIELD_INT, 0),
    FIELD(drained_message, has_no_results, FIELD_BOOL, 0),
    FIELD(drained_message, has_leftovers, FIELD_BOOL, 0),
    {0},
};

static const struct field done_fields[] = {
    FIELD(done_message, text, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field credit_fields[] = {
    BELOW(credit_message, stream, FRAME_MESSAGE),
    FIELD(credit_message, bytes, FIELD_INT, 0),
    {0},
};

static const struct field device_fields[] = {
    FIELD(device, bus, FIELD_TEXT, 0),         FIELD(device, name, FIELD_TEXT, 0),
    FIELD(device, cpus, FIELD_TEXT, 0),        FIELD(device, number, FIELD_INT, FIELD_SIGNED),
    FIELD(device, is_withheld, FIELD_BOOL, 0), {0},
};

static const struct field stacks_fields[] = {
    FIELD(stacks_message, sizes, FIELD_INTS, 0),
    {0},
};

static const struct field stack_frame_fields[] = {
    FIELD(stack_frame, function, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(stack_frame, file, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(stack_frame, line, FIELD_INT, 0),
    FIELD(stack_frame, module, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(stack_frame, offset, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field stack_thread_fields[] = {
    FIELD(stack_thread, id, FIELD_INT, 0),
    FIELD(stack_thread, name, FIELD_TEXT, 0),
    FIELD(stack_thread, problem, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(stack_thread, frames, FIELD_INTS, 0),
    {0},
};

static const struct field stack_process_fields[] = {
    FIELD(stack_process, job, FIELD_INT, 0),
    FIELD(stack_process, rank, FIELD_INT, 0),
    FIELD(stack_process, pid, FIELD_INT, 0),
    FIELD(stack_process, program, FIELD_TEXT, FIELD_OPTIONAL),
    LIST(stack_process, threads, thread_count, stack_thread, FIELD_FILLED),
    FIELD(stack_process, python, FIELD_INTS, 0),
    {0},
};

static const struct field debug_fields[] = {
    FIELD(debug_message, target.job, FIELD_INT, 0),
    FIELD(debug_message, target.rank, FIELD_INT, 0),
    FIELD(debug_message, terminal, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(debug_message, rows, FIELD_INT, 0),
    FIELD(debug_message, columns, FIELD_INT, 0),
    {0},
};

static const struct field terminal_fields[] = {
    FIELD(terminal_message, credit, FIELD_INT, 0),
    FIELD(terminal_message, ends_input, FIELD_BOOL, 0),
    FIELD(terminal_message, is_over, FIELD_BOOL, 0),
    BELOW(terminal_message, status, 256),
    FIELD(terminal_message, rows, FIELD_INT, 0),
    FIELD(terminal_message, columns, FIELD_INT, 0),
    {0},
};

static const struct field reply_fields[] = {
    BELOW(reply_message, status, REPLY_STATUS_COUNT),
    FIELD(reply_message, text, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(reply_message, number, FIELD_INT, 0),
    FIELD(reply_message, counts, FIELD_INTS, 0),
    LIST(reply_message, entries, entry_count, entry, 0),
    LIST(reply_message, endpoints, endpoint_count, endpoint, 0),
    BELOW(reply_message, devices.vendor, VENDOR_COUNT),
    LIST(reply_message, devices.gpus, devices.gpu_count, device, 0),
    LIST(reply_message, devices.cards, devices.card_count, device, 0),
    FIELD(reply_message, devices.is_narrowed, FIELD_BOOL, 0),
    LIST(reply_message, stacks.processes, stacks.process_count, stack_process, 0),
    LIST(reply_message, stacks.frames, stacks.frame_count, stack_frame, 0),
    FIELD(reply_message, stacks.note, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field submit_fields[] = {
    FIELD(submit_message, build, FIELD_TEXT, 0),   FIELD(submit_message, argv, FIELD_STRV, 0),
    FIELD(submit_message, env, FIELD_STRV, 0),     FIELD(submit_message, cwd, FIELD_TEXT, 0),
    FIELD(submit_message, files, FIELD_STRV, 0),   FIELD(submit_message, limits, FIELD_STRV, 0),
    FIELD(submit_message, rows, FIELD_INT, 0),     FIELD(submit_message, columns, FIELD_INT, 0),
    FIELD(submit_message, can_ask, FIELD_BOOL, 0), {0},
};

static const struct field text_fields[] = {
    FIELD(text_message, text, FIELD_TEXT, 0),
    {0},
};

static const struct field ask_fields[] = {
    BELOW(ask_message, kind, QUESTION_KIND_COUNT),
    FIELD(ask_message, prompt, FIELD_TEXT, 0),
    FIELD(ask_message, host, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(ask_message, pid, FIELD_INT, 0),
    {0},
};

static const struct field exit_fields[] = {
    BELOW(exit_message, status, 256),
    {0},
};

static const struct {
    const char *name;
    const struct field *fields;
    enum message_origin origin;
    bool in_order;
} types[MSG_TYPE_COUNT] = {
    [MSG_HELLO] = {"hello", hello_fields, FROM_NO_JOB, false},
    [MSG_CONFIGURE] = {"configure", configure_fields, FROM_NO_JOB, false},
    [MSG_HEARTBEAT] = {"heartbeat", heartbeat_fields, FROM_NO_JOB, false},
    [MSG_TOPOLOGY] = {"topology", no_fields, FROM_NO_JOB, false},
    [MSG_DEVICES] = {"devices", no_fields, FROM_NO_JOB, false},
    [MSG_RUN] = {"run", run_fields, FROM_NO_JOB, false},
    [MSG_JOB] = {"job", job_fields, FROM_NO_JOB, false},
    [MSG_PLAN] = {"plan", plan_fields, FROM_NO_JOB, false},
    [MSG_FORGET] = {"forget", text_fields, FROM_NO_JOB, false},
    [MSG_DEATH] = {"death", death_fields, FROM_NO_JOB, false},
    [MSG_SIGNAL] = {"signal", signal_fields, FROM_NO_JOB, false},
    [MSG_KILL] = {"kill", kill_fields, FROM_NO_JOB, false},
    [MSG_OFFER] = {"offer", offer_fields, FROM_NO_JOB, false},
    [MSG_RESULTS] = {"results", results_fields, FROM_NO_JOB, false},
    [MSG_FILE] = {"file", file_fields, FROM_NO_JOB, true},
    [MSG_STORED] = {"stored", file_fields, FROM_NO_JOB, false},
    [MSG_PROBE] = {"probe", probe_fields, FROM_NO_JOB, false},

    [MSG_LISTENERS] = {"listeners", no_fields, FROM_NO_JOB, false},
    [MSG_PORTS] = {"ports", no_fields, FROM_NO_JOB, false},
    [MSG_DIAL] = {"dial", dial_fields, FROM_NO_JOB, false},
    [MSG_STACKS] = {"stacks", stacks_fields, FROM_NO_JOB, false},
    [MSG_DEBUG] = {"debug", debug_fields, FROM_NO_JOB, false},
    [MSG_RESUME] = {"resume", no_fields, FROM_NO_JOB, false},
    [MSG_TERMINAL] = {"terminal", terminal_fields, FROM_NO_JOB, false},
    [MSG_END] = {"end", no_fields, FROM_NO_JOB, false},
    [MSG_STARTED] = {"started", started_fields, FROM_JOB, false},
    [MSG_START_FAILED] = {"start_failed", start_failed_fields, FROM_RANK, false},
    [MSG_RANK] = {"rank", rank_fields, FROM_RANK, false},
    [MSG_ABORT] = {"abort", abort_fields, FROM_RANK, false},
    [MSG_LOG] = {"log", log_fields, FROM_RANK, false},
    [MSG_BARRIER] = {"barrier", barrier_fields, FROM_JOB, false},
    [MSG_GET] = {"get", keys_fields, FROM_RANK, false},
    [MSG_COLLECTIVE] = {"collective", collective_fields, FROM_NO_JOB, false},
    [MSG_SPAWN] = {"spawn", spawn_fields, FROM_RANK, false},
    [MSG_PUBLISH] = {"publish", publish_fields, FROM_RANK, false},
    [MSG_LOOKUP] = {"lookup", keys_fields, FROM_RANK, false},
    [MSG_UNPUBLISH] = {"unpublish", keys_fields, FROM_RANK, false},
    [MSG_LIST_JOBS] = {"list_jobs", no_fields, FROM_NO_JOB, false},
    [MSG_DRAINED] = {"drained", drained_fields, FROM_NO_JOB, true},
    [MSG_DONE] = {"done", done_fields, FROM_NO_JOB, true},
    [MSG_RELEASE] = {"release", release_fields, FROM_NO_JOB, false},
    [MSG_FETCH] = {"fetch", member_fields, FROM_NO_JOB, false},
    [MSG_LONG_LINE] = {"long_line", credit_fields, FROM_NO_JOB, false},
    [MSG_CREDIT] = {"credit", credit_fields, FROM_NO_JOB, false},
    [MSG_REPLY] = {"reply", reply_fields, FROM_NO_JOB, false},
    [MSG_SUBMIT] = {"submit", submit_fields, FROM_NO_JOB, false},
    [MSG_SAVE] = {"save", text_fields, FROM_NO_JOB, true},
    [MSG_PROGRESS] = {"progress", text_fields, FROM_NO_JOB, true},
    [MSG_DETACH] = {"detach", text_fields, FROM_NO_JOB, false},
    [MSG_REWIND] = {"rewind", text_fields, FROM_NO_JOB, true},
    [MSG_STOPPED] = {"stopped", no_fields, FROM_NO_JOB, false},
    [MSG_ASK] = {"ask", ask_fields, FROM_NO_JOB, false},
    [MSG_EXIT] = {"exit", exit_fields, FROM_NO_JOB, true},
};

const char *message_name(enum message_type type)
{
    return types[type].name;
}

enum message_origin message_origin(enum message_type type)
{
    return types[type].origin;
}

char *message_to_frame(const struct message *message, int run, struct frame *frame)
{
    json_t *object = must_have(json_pack("{ss}", "type", types[message->type].name));

    codec_encode(envelope_fields, message, object);
    if (types[message->type].origin != FROM_NO_JOB)
        codec_encode(sender_fields, &message->from, object);
    /* All members of the union start where its first does. */
    codec_encode(types[message->type].fields, &message->hello, object);
    char *json = must_have(json_dumps(object, JSON_COMPACT));
    json_decref(object);
    *frame = (struct frame){
        .kind = FRAME_MESSAGE,
        .in_order = types[message->type].in_order,
        .run = run,
        .head = {json, strlen(json)},
        .data = message->data,
    };
    return json;
}

static int decode(const json_t *object, struct message *message, struct error *err)
{
    const char *name = json_string_value(json_object_get(object, "type"));
    int type = 0;

    while (name && type < MSG_TYPE_COUNT && strcmp(types[type].name, name) != 0)
        type++;
    if (name == NULL || type == MSG_TYPE_COUNT)
        return fail(err, "it sent a message of no known type");
    message->type = type;
    if (codec_decode(envelope_fields, object, message, &message->memory, err) < 0 ||
        (types[type].origin != FROM_NO_JOB &&
         codec_decode(sender_fields, object, &message->from, &message->memory, err) < 0) ||
        codec_decode(types[type].fields, object, &message->hello, &message->memory, err) < 0)
        return fail(err, "it sent a %s message with %s", name, err->text);
    return 0;
}

int message_from_frame(const struct frame *frame, struct message *message, struct error *err)
{
    json_error_t syntax;
    json_t *object = json_loadb(frame->head.start, frame->head.size, 0, &syntax);

    memset(message, 0, sizeof *message);
    if (object == NULL)
        return fail(err, "it sent a message that is not JSON (at byte %d)", syntax.position);
    int result = decode(object, message, err);
    json_decref(object);
    message->data = frame->data;
    if (result < 0)
        message_release(message);
    return result;
}

void message_copy(const struct message *message, struct message *copy)
{
    *copy = *message;
    copy->data = (struct bytes){0};
    copy->memory = NULL;
    codec_own(types[message->type].fields, &copy->hello, &copy->memory);
}

void message_release(struct message *message)
{
    arena_free(message->memory);
    message->memory = NULL;
}
