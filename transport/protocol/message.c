#include "transport/protocol/message.h"

#include <signal.h>
#include <string.h>

#include "transport/protocol/fields.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/version.h"

_Static_assert(LIMIT_JSON_DEPTH == JSON_PARSER_MAX_DEPTH, "jansson enforces this limit");

static const struct field no_fields[] = {{0}};

static const struct field envelope_fields[] = {
    FIELD(message, id, FIELD_INT, 0),
    {0},
};

/* Only a reply has the key "reply". */
static const struct field outcome_fields[] = {
    {AT(message, status, "reply"), .type = FIELD_INT, FIELD_ALWAYS, REPLY_STATUS_COUNT},
    FIELD(message, problem, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field sender_fields[] = {
    NAMED("job", message, from.job, FIELD_INT, 0),
    NAMED("rank", message, from.rank, FIELD_INT, 0),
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
    FIELD(plan_rank, variables, FIELD_STRV, 0),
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
    FIELD(interface, name, FIELD_TEXT, 0),      FIELD(interface, address, FIELD_TEXT, 0),
    FIELD(interface, speed, FIELD_INT, 0),      FIELD(interface, is_unplugged, FIELD_BOOL, 0),
    FIELD(interface, is_login, FIELD_BOOL, 0),  FIELD(interface, is_vpn, FIELD_BOOL, 0),
    FIELD(interface, drops_own, FIELD_BOOL, 0), {0},
};

#define NETWORK_FIELDS(record, stack_flags)                                                        \
    FIELD(record, network.stack, FIELD_TEXT, stack_flags),                                         \
        LIST(record, network.interfaces, network.interface_count, interface, 0),                   \
        FIELD(record, network.rdma_ports, FIELD_STRV, 0)

#define TAKEN_FIELDS(record)                                                                       \
    FIELD(record, taken.cpus, FIELD_TEXT, FIELD_OPTIONAL),                                         \
        FIELD(record, taken.gpus, FIELD_TEXT, FIELD_OPTIONAL)

static const struct field hello_fields[] = {
    FIELD(hello_message, release, FIELD_TEXT, 0),
    FIELD(hello_message, pid, FIELD_INT, 0),
    FIELD(hello_message, hostname, FIELD_TEXT, 0),
    FIELD(hello_message, architecture, FIELD_TEXT, 0),
    FIELD(hello_message, machine, FIELD_TEXT, 0),
    FIELD(hello_message, topology_hash, FIELD_TEXT, 0),
    FIELD(hello_message, topology, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(hello_message, account, FIELD_TEXT, FIELD_OPTIONAL),
    TAKEN_FIELDS(hello_message),
    FIELD(hello_message, has_cpu_lock, FIELD_BOOL, 0),
    NETWORK_FIELDS(hello_message, 0),
    FIELD(hello_message, glibc, FIELD_TEXT, 0),
    FIELD(hello_message, link_socket, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field configure_fields[] = {
    FIELD(configure_message, link_timeout_ms, FIELD_INT, 0),
    FIELD(configure_message, heartbeat_ms, FIELD_INT, 0),
    {0},
};

static const struct field heartbeat_fields[] = {
    TAKEN_FIELDS(heartbeat_message),
    NETWORK_FIELDS(heartbeat_message, FIELD_OPTIONAL),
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
    FIELD(run_message, reports_usage, FIELD_BOOL, 0),
    FIELD(run_message, mounts, FIELD_BOOL, 0),
    BELOW(run_message, results, RESULTS_KIND_COUNT),
    FIELD(run_message, collect, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(run_message, collects_wdir, FIELD_BOOL, 0),
    FIELD(run_message, window, FIELD_INT, 0),
    FIELD(run_message, restarts, FIELD_BOOL, 0),
    FIELD(run_message, spools, FIELD_BOOL, 0),
    FIELD(run_message, run_dir, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(run_message, cache, FIELD_TEXT, FIELD_OPTIONAL),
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
    FIELD(plan_message, direct_ip, FIELD_INT, 0),
    FIELD(plan_message, gpu_names, FIELD_STRV, 0),
    BELOW(plan_message, gpu_vendor, VENDOR_COUNT),
    FIELD(plan_message, shows_all_gpus, FIELD_BOOL, 0),
    FIELD(plan_message, variables, FIELD_STRV, 0),
    FIELD(plan_message, defaults, FIELD_STRV, 0),
    FIELD(plan_message, has_own_files, FIELD_BOOL, 0),
    FIELD(plan_message, torch, FIELD_BOOL, 0),
    {0},
};

static const struct field signal_fields[] = {
    BELOW(signal_message, number, NSIG),
    FIELD(signal_message, is_for_held, FIELD_BOOL, 0),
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
    FIELD(shipped_command, mirrored, FIELD_INTS, 0),
    {0},
};

static const struct field offer_fields[] = {
    FIELD(offer_message, job, FIELD_INT, 0),
    FIELD(offer_message, tree, FIELD_TEXT, 0),
    FIELD(offer_message, family, FIELD_TEXT, 0),
    FIELD(offer_message, may_defer, FIELD_BOOL, 0),
    FIELD(offer_message, with_glibc, FIELD_BOOL, 0),
    FIELD(offer_message, is_head, FIELD_BOOL, 0),
    FIELD(offer_message, cache, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(offer_message, limit_mib, FIELD_INT, 0),
    LIST(offer_message, relocation.commands, relocation.command_count, shipped_command, 0),
    FIELD(offer_message, relocation.prepended, FIELD_STRV, 0),
    FIELD(offer_message, relocation.replaced, FIELD_STRV, 0),
    FIELD(offer_message, relocation.places, FIELD_STRV, 0),
    FIELD(offer_message, relocation.home, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(offer_message, relocation.sites, FIELD_STRV, 0),
    FIELD(offer_message, relocation.needs_converters, FIELD_BOOL, 0),
    FIELD(offer_message, relocation.libraries, FIELD_STRV, 0),
    FIELD(offer_message, relocation.fallbacks, FIELD_STRV, 0),
    FIELD(offer_message, relocation.versions, FIELD_STRV, 0),
    FIELD(offer_message, relocation.links, FIELD_STRV, 0),
    FIELD(offer_message, relocation.alters_programs, FIELD_BOOL, 0),
    {0},
};

static const struct field directory_fields[] = {
    FIELD(directory_message, tree, FIELD_INT, 0),
    FIELD(directory_message, is_withdrawn, FIELD_BOOL, 0),
    FIELD(directory_message, may_defer, FIELD_BOOL, 0),
    FIELD(directory_message, is_resumed, FIELD_BOOL, 0),
    FIELD(directory_message, sum, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(directory_message, path, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(directory_message, spelled, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(directory_message, proof, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(directory_message, rules, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(directory_message, key, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(directory_message, run_dir, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(directory_message, cache, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(directory_message, limit_mib, FIELD_INT, 0),
    FIELD(directory_message, renamed, FIELD_STRV, 0),
    FIELD(directory_message, is_head, FIELD_BOOL, 0),
    FIELD(directory_message, is_partial, FIELD_BOOL, 0),
    FIELD(directory_message, is_too_large, FIELD_BOOL, 0),
    FIELD(directory_message, is_outdated, FIELD_BOOL, 0),
    FIELD(directory_message, has_old_programs, FIELD_BOOL, 0),
    FIELD(directory_message, generations, FIELD_INT, FIELD_SIGNED),
    {0},
};

static const struct field prepared_fields[] = {
    FIELD(prepared_reply, is_in_place, FIELD_BOOL, 0),
    FIELD(prepared_reply, is_too_large, FIELD_BOOL, 0),
    {0},
};

static const struct field check_fields[] = {
    NAMED_LIST("apps", check_message, programs, program_count, job_program, 0),
    {0},
};

static const struct field checked_file_fields[] = {
    FIELD(checked_file, program, FIELD_TEXT, 0),
    FIELD(checked_file, is_mpi_library, FIELD_BOOL, 0),
    FIELD(checked_file, path, FIELD_TEXT, 0),
    FIELD(checked_file, digest, FIELD_TEXT, 0),
    {0},
};

static const struct field checked_fields[] = {
    LIST(check_reply, files, file_count, checked_file, 0),
    FIELD(check_reply, lacks_directory, FIELD_BOOL, 0),
    FIELD(check_reply, lacks_program, FIELD_BOOL, 0),
    FIELD(check_reply, lacks_library, FIELD_BOOL, 0),
    FIELD(check_reply, fallback, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(check_reply, problems, FIELD_STRV, 0),
    {0},
};

static const struct field purge_fields[] = {
    FIELD(purge_message, folders, FIELD_STRV, 0),
    FIELD(purge_message, daemon_path, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field spared_path_fields[] = {
    FIELD(spared_path, path, FIELD_TEXT, 0),
    BELOW(spared_path, reason, SPARED_COUNT),
    {0},
};

static const struct field purged_fields[] = {
    FIELD(purge_reply, freed_kib, FIELD_INT, 0),
    LIST(purge_reply, spared, spared_count, spared_path, 0),
    {0},
};

static const struct field ports_fields[] = {
    BELOW(ports_reply, torch, 1 << 16),
    BELOW(ports_reply, jax, 1 << 16),
    {0},
};

static const struct field listen_fields[] = {
    FIELD(listen_message, token, FIELD_INT, 0),
    BELOW(listen_message, ports.first, 1 << 16),
    BELOW(listen_message, ports.last, 1 << 16),
    {0},
};

static const struct field listening_fields[] = {
    BELOW(listen_reply, port, 1 << 16),
    FIELD(listen_reply, secret, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field dial_outcome_fields[] = {
    BELOW(dial_outcome, result, DIAL_RESULT_COUNT),
    FIELD(dial_outcome, source, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(dial_outcome, microseconds, FIELD_INT, 0),
    {0},
};

static const struct field dialled_fields[] = {
    LIST(dial_reply, outcomes, outcome_count, dial_outcome, 0),
    {0},
};

static const struct field dial_target_fields[] = {
    FIELD(dial_target, address, FIELD_TEXT, 0),
    FIELD(dial_target, merit, FIELD_INT, 0),
    {0},
};

static const struct field dial_fields[] = {
    LIST(dial_message, targets, target_count, dial_target, 0),
    BELOW(dial_message, listener.port, 1 << 16),
    FIELD(dial_message, listener.secret, FIELD_TEXT, 0),
    FIELD(dial_message, is_hasty, FIELD_BOOL, 0),
    FIELD(dial_message, wait_ms, FIELD_INT, 0),
    {0},
};

static const struct field started_fields[] = {
    FIELD(started_reply, pids, FIELD_INTS, 0),
    FIELD(started_reply, notes, FIELD_STRV, 0),
    FIELD(started_reply, unbound, FIELD_BOOL, 0),
    FIELD(started_reply, work, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(started_reply, spool, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(started_reply, failed_index, FIELD_INT, 0),
    BELOW(started_reply, exit_status, 256),
    {0},
};

static const struct field rank_fields[] = {
    BELOW(rank_message, state, RANK_STATE_COUNT),
    BELOW(rank_message, code, 256),
    BELOW(rank_message, signal, NSIG),
    FIELD(rank_message, killed, FIELD_BOOL, 0),
    FIELD(rank_message, core, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(rank_message, memory_kill, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(rank_message, usage.centiseconds, FIELD_INT, 0),
    FIELD(rank_message, usage.cpu_percent, FIELD_INT, 0),
    FIELD(rank_message, usage.peak_kib, FIELD_INT, 0),
    FIELD(rank_message, usage.busy_threads, FIELD_INT, 0),
    FIELD(rank_message, usage.busy_cpus, FIELD_INT, 0),
    FIELD(rank_message, lacks_parent, FIELD_BOOL, 0),
    FIELD(rank_message, unserved, FIELD_TEXT, FIELD_OPTIONAL),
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
    FIELD(barrier_message, ranks, FIELD_INTS, 0),
    FIELD(barrier_message, partial, FIELD_BOOL, 0),
    {0},
};

static const struct field death_fields[] = {
    FIELD(death_message, job, FIELD_TEXT, 0),
    FIELD(death_message, ranks, FIELD_INTS, 0),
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
    FIELD(spawn_message, takes_any_network, FIELD_BOOL, 0),
    {0},
};

static const struct field publish_fields[] = {
    LIST(publish_message, entries, entry_count, entry, 0),
    FIELD(publish_message, once, FIELD_BOOL, 0),
    {0},
};

static const struct field drained_fields[] = {
    FIELD(drained_message, plans, FIELD_INT, 0),
    FIELD(drained_message, has_leftovers, FIELD_BOOL, 0),
    FIELD(drained_message, is_clean, FIELD_BOOL, 0),
    FIELD(drained_message, messages, FIELD_INT, 0),
    {0},
};

static const struct field device_fields[] = {
    FIELD(device, bus, FIELD_TEXT, 0),         FIELD(device, name, FIELD_TEXT, 0),
    FIELD(device, cpus, FIELD_TEXT, 0),        FIELD(device, number, FIELD_INT, FIELD_SIGNED),
    FIELD(device, is_withheld, FIELD_BOOL, 0), {0},
};

static const struct field libdw_fields[] = {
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

static const struct field stacks_fields[] = {
    LIST(stacks, processes, process_count, stack_process, 0),
    LIST(stacks, frames, frame_count, stack_frame, 0),
    FIELD(stacks, note, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field rank_usage_fields[] = {
    FIELD(rank_usage, who.job, FIELD_INT, 0),
    FIELD(rank_usage, who.rank, FIELD_INT, 0),
    FIELD(rank_usage, pid, FIELD_INT, 0),
    FIELD(rank_usage, cpu_percent, FIELD_INT, 0),
    FIELD(rank_usage, memory_kib, FIELD_INT, 0),
    FIELD(rank_usage, threads, FIELD_INT, 0),
    FIELD(rank_usage, busy_threads, FIELD_INT, 0),
    FIELD(rank_usage, busy_cpus, FIELD_INT, 0),
    FIELD(rank_usage, cpus, FIELD_TEXT, 0),
    FIELD(rank_usage, is_stopped, FIELD_BOOL, 0),
    {0},
};

static const struct field usage_fields[] = {
    LIST(usage_reply, ranks, rank_count, rank_usage, 0),
    {0},
};

static const struct field devices_fields[] = {
    BELOW(devices, vendor, VENDOR_COUNT),        LIST(devices, gpus, gpu_count, device, 0),
    LIST(devices, cards, card_count, device, 0), BELOW(devices, integrated, LIMIT_GPUS),
    FIELD(devices, is_narrowed, FIELD_BOOL, 0),  {0},
};

static const struct field found_fields[] = {
    LIST(found_reply, entries, entry_count, entry, 0),
    {0},
};

static const struct field joined_fields[] = {
    FIELD(joined_reply, context_id, FIELD_INT, 0),
    {0},
};

static const struct field spawned_fields[] = {
    FIELD(spawned_reply, job, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(spawned_reply, sizes, FIELD_INTS, 0),
    {0},
};

static const struct field runs_fields[] = {
    FIELD(runs_reply, ids, FIELD_STRV, 0),
    {0},
};

static const struct field optional_text[] = {
    FIELD(text_message, text, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field submit_fields[] = {
    FIELD(submit_message, build, FIELD_TEXT, 0),
    FIELD(submit_message, argv, FIELD_STRV, 0),
    FIELD(submit_message, env, FIELD_STRV, 0),
    FIELD(submit_message, cwd, FIELD_TEXT, 0),
    FIELD(submit_message, files, FIELD_STRV, 0),
    FIELD(submit_message, limits, FIELD_STRV, 0),
    FIELD(submit_message, rows, FIELD_INT, 0),
    FIELD(submit_message, columns, FIELD_INT, 0),
    FIELD(submit_message, can_ask, FIELD_BOOL, 0),
    BELOW(submit_message, query.kind, QUERY_KIND_COUNT),
    FIELD(submit_message, query.run, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(submit_message, query.json, FIELD_BOOL, 0),
    FIELD(submit_message, query.verbose, FIELD_BOOL, 0),
    FIELD(submit_message, query.hosts, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(submit_message, query.skips_unreachable, FIELD_BOOL, 0),
    {0},
};

static const struct field query_fields[] = {
    BELOW(query, kind, QUERY_KIND_COUNT),
    FIELD(query, json, FIELD_BOOL, 0),
    FIELD(query, hosts, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field host_remains_fields[] = {
    FIELD(host_remains, name, FIELD_TEXT, 0),
    FIELD(host_remains, user, FIELD_TEXT, FIELD_OPTIONAL),
    BELOW(host_remains, port, 1 << 16),
    FIELD(host_remains, work, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(host_remains, spool, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(host_remains, may_run, FIELD_BOOL, 0),
    FIELD(host_remains, link_socket, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field recover_fields[] = {
    BELOW(recover_message, kind, RECOVERY_KIND_COUNT),
    FIELD(recover_message, host.name, FIELD_TEXT, 0),
    FIELD(recover_message, host.work, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(recover_message, host.spool, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(recover_message, host.link_socket, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(recover_message, path, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(recover_message, rules, FIELD_TEXT, FIELD_OPTIONAL),
    {0},
};

static const struct field recovered_fields[] = {
    FIELD(recovered_reply, is_running, FIELD_BOOL, 0),
    FIELD(recovered_reply, is_incomplete, FIELD_BOOL, 0),
    FIELD(recovered_reply, has_work, FIELD_BOOL, 0),
    BELOW(recovered_reply, status, 256),
    {0},
};

static const struct field remains_fields[] = {
    FIELD(remains_message, version, FIELD_INT, FIELD_ALWAYS),
    NAMED("run", remains_message, id, FIELD_TEXT, 0),
    FIELD(remains_message, name, FIELD_TEXT, 0),
    FIELD(remains_message, cwd, FIELD_TEXT, 0),
    BELOW(remains_message, status, 256),
    LIST(remains_message, hosts, host_count, host_remains, 0),
    FIELD(remains_message, launcher, FIELD_INT, 0),
    FIELD(remains_message, agent, FIELD_STRV, 0),
    FIELD(remains_message, agent_args, FIELD_STRV, 0),
    FIELD(remains_message, daemon_path, FIELD_TEXT, FIELD_OPTIONAL),
    BELOW(remains_message, results, RESULTS_KIND_COUNT),
    FIELD(remains_message, collect, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(remains_message, directory, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(remains_message, rules, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(remains_message, host_rules, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(remains_message, began_at, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(remains_message, is_partial, FIELD_BOOL, 0),
    FIELD(remains_message, tag_pattern, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(remains_message, stdout_pattern, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(remains_message, stderr_pattern, FIELD_TEXT, FIELD_OPTIONAL),
    FIELD(remains_message, copy, FIELD_BOOL, 0),
    FIELD(remains_message, merge_stderr, FIELD_BOOL, 0),
    {0},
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
    const struct field *reply; /* NULL unless it is a request */
    enum message_origin origin;
    bool in_order; /* it must not pass the output that was sent before it */
} types[MSG_TYPE_COUNT] = {
    [MSG_HELLO] = {"hello", .fields = hello_fields},
    [MSG_CONFIGURE] = {"configure", .fields = configure_fields, .reply = no_fields},
    [MSG_HEARTBEAT] = {"heartbeat", .fields = heartbeat_fields},
    [MSG_TOPOLOGY] = {"topology", .fields = no_fields, .reply = optional_text},
    [MSG_DEVICES] = {"devices", .fields = no_fields, .reply = devices_fields},
    [MSG_LISTEN] = {"listen", .fields = listen_fields, .reply = listening_fields},
    [MSG_DIAL] = {"dial", .fields = dial_fields, .reply = dialled_fields},
    [MSG_RUN] = {"run", .fields = run_fields},
    [MSG_JOB] = {"job", .fields = job_fields},
    [MSG_PLAN] = {"plan", .fields = plan_fields, .reply = started_fields},
    [MSG_FORGET] = {"forget", .fields = text_fields},
    [MSG_DEATH] = {"death", .fields = death_fields},
    [MSG_KILL] = {"kill", .fields = kill_fields},
    [MSG_OFFER] = {"offer", .fields = offer_fields, .reply = no_fields},
    [MSG_DIRECTORY] = {"directory", .fields = directory_fields, .reply = prepared_fields},
    [MSG_FLUSH] = {"flush", .fields = no_fields, .reply = no_fields},
    [MSG_CHECK] = {"check", .fields = check_fields, .reply = checked_fields},
    [MSG_PURGE] = {"purge", .fields = purge_fields, .reply = purged_fields},
    [MSG_PORTS] = {"ports", .fields = no_fields, .reply = ports_fields},
    [MSG_STACKS] = {"stacks", .fields = libdw_fields, .reply = stacks_fields},
    [MSG_USAGE] = {"usage", .fields = no_fields, .reply = usage_fields},
    [MSG_RECOVER] = {"recover", .fields = recover_fields, .reply = recovered_fields},
    [MSG_END] = {"end", .fields = no_fields},
    [MSG_RANK] = {"rank", .fields = rank_fields, .origin = FROM_RANK},
    [MSG_ABORT] = {"abort", .fields = abort_fields, .origin = FROM_RANK},
    [MSG_LOG] = {"log", .fields = log_fields, .origin = FROM_RANK},
    [MSG_NOTE] = {"note", .fields = text_fields},
    [MSG_GET] = {"get", .fields = keys_fields, .reply = found_fields, .origin = FROM_RANK},
    [MSG_COLLECTIVE] = {"collective", .fields = collective_fields, .reply = joined_fields},
    [MSG_SPAWN] = {"spawn", .fields = spawn_fields, .reply = spawned_fields, .origin = FROM_RANK},
    [MSG_PUBLISH] = {"publish", .fields = publish_fields, .reply = no_fields, .origin = FROM_RANK},
    [MSG_LOOKUP] = {"lookup", .fields = keys_fields, .reply = found_fields, .origin = FROM_RANK},
    [MSG_UNPUBLISH] = {"unpublish", .fields = keys_fields, .reply = no_fields, .origin = FROM_RANK},
    [MSG_LIST_JOBS] = {"list_jobs", .fields = no_fields, .reply = optional_text},
    [MSG_COMMAND] = {"command", .fields = query_fields, .reply = exit_fields},
    [MSG_DRAINED] = {"drained", .fields = drained_fields, .in_order = true},
    [MSG_HOME] = {"home", .fields = drained_fields},
    [MSG_DONE] = {"done", .fields = optional_text, .in_order = true},
    [MSG_BARRIER] = {"barrier", .fields = barrier_fields, .origin = FROM_JOB},
    [MSG_FETCH] = {"fetch", .fields = member_fields, .reply = no_fields},
    [MSG_SUBMIT] = {"submit", .fields = submit_fields, .reply = runs_fields},
    [MSG_SIGNAL] = {"signal", .fields = signal_fields},
    [MSG_SAVE] = {"save", .fields = text_fields, .in_order = true},
    [MSG_PROGRESS] = {"progress", .fields = text_fields, .in_order = true},
    [MSG_DETACH] = {"detach", .fields = text_fields},
    [MSG_REMAINS] = {"remains", .fields = remains_fields},
    [MSG_NO_REWIND] = {"no_rewind", .fields = no_fields},
    [MSG_ASK] = {"ask", .fields = ask_fields, .reply = optional_text},
    [MSG_EXIT] = {"exit", .fields = exit_fields, .in_order = true},
};

int sender_compare(const void *one, const void *other)
{
    const struct sender *a = one, *b = other;

    return a->job != b->job ? a->job - b->job : a->rank - b->rank;
}

const char *message_name(enum message_type type)
{
    return types[type].name;
}

enum message_origin message_origin(enum message_type type)
{
    return types[type].origin;
}

struct message message_reply(enum message_type type, int id)
{
    struct message reply;

    memset(&reply, 0, sizeof reply); /* an initializer need zero only the union's first member */
    reply.type = type;
    reply.id = id;
    reply.is_reply = true;
    return reply;
}

/* The fields between the envelope and the body. */
static const struct field *heading_fields(const struct message *message)
{
    if (message->is_reply)
        return outcome_fields;
    return types[message->type].origin == FROM_NO_JOB ? no_fields : sender_fields;
}

static const struct field *body_fields(const struct message *message)
{
    return message->is_reply ? types[message->type].reply : types[message->type].fields;
}

char *message_to_frame(const struct message *message, int run, struct frame *frame)
{
    json_t *object = must_have(json_pack("{ss}", "type", types[message->type].name));

    codec_encode(envelope_fields, message, object);
    codec_encode(heading_fields(message), message, object);
    /* All members of the union start where its first does. */
    codec_encode(body_fields(message), &message->hello, object);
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

/* This comes before the decoding, since any other field may differ between releases. */
static int check_release(const json_t *hello, struct error *err)
{
    const char *release = json_string_value(json_object_get(hello, "release"));

    if (release && strcmp(release, muster_release) == 0)
        return 0;
    return fail(err,
                "it is muster %.60s, but this is muster %s; drop --daemon-path or install this "
                "version there",
                release ? release : "of an earlier release", muster_release);
}

static int decode(const json_t *object, struct message *message, struct error *err)
{
    const char *name = json_string_value(json_object_get(object, "type"));
    int type = 0;

    while (name && type < MSG_TYPE_COUNT && strcmp(types[type].name, name) != 0)
        type++;
    message->is_reply = json_object_get(object, "reply") != NULL;
    if (name == NULL || type == MSG_TYPE_COUNT || (message->is_reply && !types[type].reply))
        return fail(err, "it sent a message of no known type");
    if (type == MSG_HELLO && check_release(object, err) < 0)
        return -1;
    message->type = type;
    if (codec_decode(envelope_fields, object, message, &message->memory, err) < 0 ||
        codec_decode(heading_fields(message), object, message, &message->memory, err) < 0 ||
        codec_decode(body_fields(message), object, &message->hello, &message->memory, err) < 0)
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
    codec_own(heading_fields(message), copy, &copy->memory);
    codec_own(body_fields(message), &copy->hello, &copy->memory);
}

void message_release(struct message *message)
{
    arena_free(message->memory);
    message->memory = NULL;
}
