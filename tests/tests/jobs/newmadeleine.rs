//! Every variable and flag of NewMadeleine's README, each with the test that shows it at work, or its message.

use std::fs;

use canele_base::Settings;
use canele_tests::{Job, repository, scratch};

/// A file of job tests by its name, or any other by its path; and a test in it.
type Proof = (&'static str, &'static str);

const VERBS: &str = "transports/src/verbs/tests.rs";
const PAIRS: Proof = (
    "transports/src/verbs/pair.rs",
    "the_pair_follows_the_name_then_the_variables_then_the_list_then_the_job",
);
const SELECTOR: Proof =
    ("transports/src/selector.rs", "the_settings_select_a_driver_for_this_machine_and_one_for_the_others");
const SOFT_ROCE: Proof = ("verbs", "checksums_padding_sleep_and_early_connections_change_no_byte");
const PLACEMENT: Proof = ("progress", "a_dedicated_thread_is_placed_with_or_without_hwloc");
const MEMORY: Proof = ("debugging", "the_memory_monitor_prints_series_that_can_be_extracted");
const PROFILE: Proof = ("debugging", "the_profile_monitor_prints_counters_while_the_job_runs");
const CONSOLES: Proof = ("debugging", "each_rank_has_a_console_with_its_keys_which_may_outlast_a_failed_job");
const VERBOSITY: Proof = ("debugging", "the_last_of_verbose_and_quiet_holds");
const PSM2_DIRECT: Proof = ("psm", "device_memory_is_staged_without_either_variable_or_a_cuda_build");

const MAIL: &str = "core/tests/engine/mail.rs";
const SHAPES: Proof = (MAIL, "the_settings_shape_a_tree");
const TREES: &str = "binary 3ary 4ary 8ary binomial 3nomial 4nomial 8nomial flat chain ladder default";

const SWITCH: &str = "0 1 y n yes no true false on off enabled disabled";

/// Each with the values that the README gives it.
#[rustfmt::skip]
const VARIABLES: &[(&str, &str, Proof)] = &[
    ("NMAD_AUTO_FLUSH", SWITCH, ("transports/src/socket/tests.rs", "a_burst_waits_for_a_flush_unless_each_send_is_to_flush")),
    ("NMAD_DATA_COPY_BLOCKSIZE", "4194304 0", ("routes", "the_copy_block_size_caps_the_blocks_of_a_copy")),
    ("NMAD_DATA_IOV_THRESHOLD", "512", ("routes", "the_iov_threshold_is_the_least_block_that_goes_by_iovec")),
    ("NMAD_DATA_LARGE_THRESHOLD", "4096", ("routes", "the_large_threshold_is_the_least_message_that_goes_by_iovec")),
    ("NMAD_DISPLAY_DRIVERS", SWITCH, ("routes", "nmad_display_drivers_names_each_ranks_strategy_and_drivers")),
    ("NMAD_DRIVER", "self shm cma local tcp tcp_epoll tcp_posix tcp+local", SELECTOR),
    ("NMAD_DRIVER", "ib ibverbs ibrcache iblr2 ibsrq ibbuf ibsrqrcache ibcopy ibcopyrcache ibsendrecv", PAIRS),
    ("NMAD_DRIVER", "ibverbs:ibv_device=mlx5_0:ibv_port=1", ("verbs", "a_wrong_device_port_or_gid_is_named_with_its_cure")),
    ("NMAD_DRIVER", "ofi ofi_rdm", ("ofi", "rdm_conforms")),
    ("NMAD_DRIVER", "ofi_msg", ("ofi", "msg_conforms")),
    ("NMAD_DRIVER", "portals4 bxi", ("portals", "portals4_conforms")),
    ("NMAD_DRIVER", "psm", ("psm", "real_psm_conforms")),
    ("NMAD_DRIVER", "psm2 psm2:port=2", ("psm", "the_port_reaches_the_library")),
    ("NMAD_DRIVER", "ucx", ("ucx", "ucx_conforms_over_tcp")),
    ("NMAD_GPU_SUPPORT", SWITCH, ("gpu", "off_it_does_not_even_load_the_driver")),
    ("NMAD_IBVERBS_ALIGN", "64", (VERBS, "packets_arrive_whole_however_writes_land_and_flags_are_polled_only_where_that_is_in_order")),
    ("NMAD_IBVERBS_CHECKSUM", SWITCH, (VERBS, "a_flipped_bit_in_a_packet_is_an_error_and_never_data")),
    ("NMAD_IBVERBS_COMP_CHANNEL", SWITCH, SOFT_ROCE),
    ("NMAD_IBVERBS_LAZY_CONNECT", SWITCH, (VERBS, "connections_wait_for_traffic_unless_they_are_not_to_be_lazy")),
    ("NMAD_IBVERBS_MEMALIGN", "4096", SOFT_ROCE),
    ("NMAD_IBVERBS_RCACHE", SWITCH, PAIRS),
    ("NMAD_IBVERBS_SRQ", SWITCH, PAIRS),
    ("NMAD_ISEND_CHECK", SWITCH, ("gpu_programs", "a_change_ends_the_job_with_its_rank_peer_and_tag")),
    ("NMAD_LAUNCHER", "madico pmi2 single", ("joining", "our_launcher_serves_madico_and_pmi2_and_single_ignores_it")),
    ("NMAD_LAUNCHER", "pmix", ("joining", "a_missing_pmix_is_passed_over_only_where_no_rank_is_lost")),
    ("NMAD_LAUNCHER", "cmdline", ("joining", "cmdline_prints_the_command_that_joins_it_and_admits_nobody_else")),
    ("NMAD_MCAST_BITREE_FIRST", TREES, SHAPES),
    ("NMAD_MCAST_BITREE_SECOND", TREES, SHAPES),
    ("NMAD_MCAST_BITREE_THRESOLD", "4", SHAPES),
    ("NMAD_MCAST_DELEGATE", SWITCH, SHAPES),
    ("NMAD_MCAST_REORDER_TREE", "default reverse random none", SHAPES),
    ("NMAD_MCAST_TREE", TREES, (MAIL, "each_tree_delivers_to_1_to_64_recipients_at_its_depths")),
    ("NMAD_MCAST_TREE", "bitree", SHAPES),
    ("NMAD_NUIOA_ENABLE", SWITCH, ("progress", "nuioa_says_that_loopback_has_no_card")),
    ("NMAD_PRIO_MAX_PW", "-1 4", (MAIL, "only_so_many_long_letters_move_at_once_and_unwanted_ones_take_no_place")),
    ("NMAD_PWSEND_TIMEOUT", SWITCH, ("debugging", "the_watchdog_says_who_waits_for_whom")),
    ("NMAD_RCACHE_CHECKSUM", SWITCH, (VERBS, "a_flipped_bit_in_a_transfer_is_an_error_and_never_data")),
    ("NMAD_RCACHE_POLICY", "pukabi,iodp,nocache odp mallopt hooks userfaultfd", ("rcache", "ofi_registers_by_each_policy")),
    ("NMAD_SHM_CMA", SWITCH, ("routes", "nmad_shm_cma_chooses_between_iovec_and_copy")),
    ("NMAD_STRATEGY", "default aggreg", ("routes", "nmad_display_drivers_names_each_ranks_strategy_and_drivers")),
    ("NMAD_STRATEGY", "split_balance", ("core/tests/engine/rails.rs", "unequal_rails_reach_nine_tenths_of_their_sum")),
    ("NMAD_STRATEGY", "prio", ("native", "an_urgent_message_overtakes_a_backlog_only_under_prio")),
    ("NMAD_TRACE", "core driver pack link all none all,^core all,^driver,^pack,^link", ("traces", "each_filter_brings_its_own_rows")),
    ("PADICO_MEM_MONITOR_PERIOD", "3 5", MEMORY),
    ("PADICO_MEM_MONITOR_RUSAGE", SWITCH, MEMORY),
    ("PADICO_MULTINIC_POLICY", "auto first last roundrobin", ("rails", "ranks_take_verbs_devices_in_turn_unless_the_policy_names_one")),
    ("PADICO_NETSELECTOR_LIST", "cma,defaults ^psm2,defaults ibsrq,ibrcache,defaults multirail,defaults local,ibbuf,iblr2,ibsendrecv \
        self,shm,psm2,psm,ibverbs,portals4,cxi,tcp_epoll,tcp,control", SELECTOR),
    ("PADICO_NETSELECTOR_MULTIRAIL_NETWORKS", "Infiniband-*,PSM2-*,BXI,CXI-*", ("rails", "the_selector_joins_the_networks_that_match")),
    ("PADICO_PROF_MONITOR_PERIOD", "10", PROFILE),
    ("PIOM_DEDICATED", SWITCH, ("progress", "messages_collectives_and_windows_advance_under_either_policy")),
    ("PIOM_DEDICATED_DISTRIB", "1", PLACEMENT),
    ("PIOM_DEDICATED_LEVEL", "core", PLACEMENT),
    ("PIOM_DEDICATED_WAIT", SWITCH, PLACEMENT),
    ("PIOM_ENABLE_PROGRESSION", SWITCH, ("progress", "a_transfer_of_64_mib_by_tcp_ends_while_its_receiver_makes_no_call")),
    ("PIOM_VERBOSE", SWITCH, PLACEMENT),
    ("PORTALS4_DIR", "/opt/portals", ("portals", "it_is_tried_only_where_there_is_a_card_or_on_request")),
    ("PUK_DISPLAY_ENV", SWITCH, ("routes", "puk_display_env_gives_every_setting_once")),
    ("PUK_DISPLAY_PROFILE", SWITCH, ("routes", "puk_profile_prints_the_counters_that_match_and_puk_display_profile_lists_them")),
    ("PUK_PROFILE", "* nm_drv.* nm_drv.*;*.max_mem", ("debugging", "newmadeleines_own_patterns_select_counters")),
];

/// Flags, commands, and the variables of other libraries.
#[rustfmt::skip]
const OTHERS: &[(&str, Proof)] = &[
    ("-n", ("tools/src/mpiexec/options.rs", "every_way_to_give_a_count_is_understood")),
    ("-nodelist", ("tools/src/mpiexec/options.rs", "every_way_to_give_a_count_is_understood")),
    ("-D", ("routes", "puk_display_env_gives_every_setting_once")),
    ("-c", CONSOLES),
    ("-p", CONSOLES),
    ("-d", ("debugging", "gdb_shows_where_a_rank_has_crashed_or_takes_commands_in_its_console")),
    ("--padico-valgrind", ("debugging", "valgrind_finds_an_overrun_and_nothing_in_a_sound_job")),
    ("-v", VERBOSITY),
    ("-q", VERBOSITY),
    ("-mpi", VERBOSITY),
    ("--log=", ("launcher", "logs_take_each_ranks_output")),
    ("-iload-MemMonitor", MEMORY),
    ("-iload-ProfMonitor", PROFILE),
    ("-R", ("joining", "cmdline_takes_its_driver_from_the_command_line")),
    ("mpirun.madmpi", ("nodes", "each_rank_is_told_its_place_under_every_name_of_the_command")),
    ("padico-launch", ("nodes", "each_rank_is_told_its_place_under_every_name_of_the_command")),
    ("padico-mem-monitor-extract", MEMORY),
    ("padico-topo-print", ("rails", "padico_topo_print_gives_the_names_that_the_patterns_match")),
    ("nmad", ("native", "the_examples_build_by_pkg_config_and_run")),
    ("nm_simgrid_run", ("simulation", "a_ping_pong_follows_the_latency_and_the_bandwidth")),
    ("-lib", ("simulation", "the_clocks_and_sleeps_of_the_program_and_its_libraries_are_simulated")),
    ("HFI_NO_CPUAFFINITY", ("psm", "psm2_may_bind_a_rank_if_the_user_says_so")),
    ("PSM2_CUDA", PSM2_DIRECT),
    ("PSM2_GPUDIRECT", PSM2_DIRECT),
];

/// Each with a part of what `configure` says to do instead.
const BUILD_OPTIONS: &[(&str, &str)] = &[
    ("--enable-asan", "make asan"),
    ("--enable-mpi", "always built"),
    ("--enable-profile", "PUK_PROFILE"),
    ("--enable-sampling", "canele tune"),
    ("--enable-trace", "NMAD_TRACE"),
    ("--with-cuda", "CANELE_CUDA_LIBRARY"),
    ("--with-hip", "CANELE_HIP_LIBRARY"),
    ("--with-ibverbs", "CANELE_VERBS_LIBRARY"),
    ("--with-pioman", "PIOM_ENABLE_PROGRESSION"),
    ("--with-pmix=/full/path", "CANELE_PMIX_LIBRARY"),
    ("--with-psm", "CANELE_PSM_LIBRARY"),
    ("--with-psm2", "CANELE_PSM2_LIBRARY"),
    ("--with-simgrid", "nm_simgrid_run"),
    ("EXPAT_ROOT", "not used"),
    ("IBHOME", "CANELE_VERBS_LIBRARY"),
    ("PMIX_ROOT", "CANELE_PMIX_LIBRARY"),
    ("PSM2_DIR", "CANELE_PSM2_LIBRARY"),
];

#[track_caller]
fn assert_proves((file, test): Proof, name: &str) {
    let path = if file.contains('/') { file.into() } else { format!("tests/tests/jobs/{file}.rs") };
    let source = fs::read_to_string(repository().join(&path)).unwrap();
    assert!(source.contains(&format!("fn {test}()")), "{path} has no test {test}");
    let is_inside = |letter: char| letter.is_alphanumeric() || "-_".contains(letter);
    // `-D` and `--log=` are joined to their values, and a variable may be joined to `-D`.
    let is_word = |(at, _)| {
        let (before, after) = (source[..at].trim_end_matches("-D"), &source[at + name.len()..]);
        !before.ends_with(is_inside) && (!after.starts_with(is_inside) || name == "-D" || name.ends_with('='))
    };
    assert!(source.match_indices(name).any(is_word), "{path} does not use {name}");
}

#[test]
fn every_variable_takes_its_values_and_has_a_test() {
    for &(name, values, proof) in VARIABLES {
        values.split_whitespace().for_each(|value| assert_eq!(Settings::check(name, value), Ok(name)));
        assert_proves(proof, name);
    }
}

#[test]
fn every_flag_and_command_has_a_test() {
    OTHERS.iter().for_each(|&(name, proof)| assert_proves(proof, name));
}

#[test]
fn a_deprecated_driver_or_strategy_is_refused_with_what_to_use() {
    let drivers = ["mx+ibverbs", "sisci", "cci", "dcfa", "qsnet"].map(|it| ("NMAD_DRIVER", it, "ibverbs"));
    let strategies = ["split_all", "qos"].map(|it| ("NMAD_STRATEGY", it, "aggreg"));
    for (name, value, successor) in drivers.into_iter().chain(strategies) {
        let outcome = Job::new("true").options([format!("-D{name}={value}")]).run();
        let word = value.trim_end_matches("+ibverbs");
        outcome.exited(2).reported(&format!("NewMadeleine has deprecated {word} ")).reported(successor);
    }
}

#[test]
fn a_build_option_is_answered_with_what_stands_for_it_and_make_gets_the_prefix() {
    let copy = scratch();
    for file in ["Cargo.toml", "Makefile", "configure"] {
        fs::copy(repository().join(file), copy.path().join(file)).unwrap();
    }
    let script = r#"cd "$0" && sh configure --prefix=/opt/x "$@" && make -n asan V=1 && make help"#;
    let job = BUILD_OPTIONS.iter().fold(Job::shell(script).arg(copy.path()), |job, &(option, _)| {
        if option.starts_with('-') { job.arg(option) } else { job.env(option, "/opt") }
    });
    let outcome = job.without_launcher().env("MAKEFLAGS", "").run();
    outcome.succeeded().printed("tools/install-asan").printed("\"/opt/x\"");
    for (option, cure) in BUILD_OPTIONS {
        let is_its =
            |line: &str| line.starts_with(&format!("{option} has no effect: ")) && line.contains(cure);
        assert!(outcome.stdout.lines().any(is_its), "{option}: {outcome}");
    }
}
