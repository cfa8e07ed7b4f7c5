//! Which policy is chosen, and those that keep no cache.

use super::card::host;
use super::*;

/// What the choice among `$policies` prints. It is a macro so that [`alone`] sees the test's name.
macro_rules! choice {
    ($policies:expr, $preload:expr) => {
        match alone(&|| (), $policies, $preload, || _ = start(Card::default(), 100)) {
            Some(printed) => printed,
            None => return,
        }
    };
}

fn started(card: Card, policies: &str) -> (Cache, CachePolicy) {
    let mut cache = Cache::new(card, 100);
    let chosen = cache.start_policy(&Settings::parse([(POLICY, policies)]).unwrap().0);
    (cache, chosen)
}

#[test]
fn paging_on_demand_is_used_where_the_network_has_it_and_each_use_is_prefetched() {
    for (has_iodp, has_odp, policy, made, prefetches) in
        [(true, true, Iodp, 0, 2), (false, true, Odp, 1, 2), (false, false, Nocache, 1, 0)]
    {
        let mut card = Card::default();
        (card.has_iodp, card.has_odp) = (has_iodp, has_odp);
        let (mut cache, chosen) = started(card, "hooks,iodp,odp,nocache");
        let block = allocate(LEN);
        assert_eq!((chosen, cache.send(block, LEN), cache.send(block, LEN)), (policy, made, made));
        assert_eq!(cache.registrar.prefetched, vec![host(block, LEN); prefetches]);
        assert_eq!(cache.registrar.live(), usize::from(has_iodp));
    }
}

#[test]
fn the_first_that_works_is_shown_with_why_the_others_do_not() {
    for (policies, preload, shown) in [
        ("", "OURS", "registration policy pukabi\n"),
        (
            "",
            "",
            "policy nocache; not pukabi: libcanele-pukabi.so is not in LD_PRELOAD; not iodp: the network has no",
        ),
        ("hooks,odp", "", "no policy of NMAD_RCACHE_POLICY works here, so nocache is used; not hooks: "),
        ("mallopt", "", "mallopt cannot promise safety under mmap"),
    ] {
        let printed = choice!(policies, preload);
        assert!(printed.contains(shown), "{printed}");
    }
}

#[test]
fn another_allocator_runs_as_before_and_rules_out_the_policies_that_need_glibcs() {
    let has_jemalloc =
        Command::new("true").env("LD_PRELOAD", "libjemalloc.so.2").output().unwrap().stderr.is_empty();
    if !has_jemalloc {
        return skip("libjemalloc2");
    }
    for (preload, why) in [
        ("OURS:libjemalloc.so.2", "the allocator is not glibc's"),
        ("libjemalloc.so.2:OURS", "free does not pass through libcanele-pukabi.so"),
    ] {
        let printed = choice!("pukabi,mallopt,nocache", preload);
        assert!(
            printed.contains(&format!("not pukabi: {why}; not mallopt: the allocator is not glibc's")),
            "{printed}"
        );
    }
}
