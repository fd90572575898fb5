//! Canaries of a Deployment: what a share does to requests, and how the annotations are read.

use std::{net::IpAddr, sync::Arc, time::Duration};

use jiff::Timestamp;
use lodesman_compile::{CanarySettings, Share, read_canary};
use lodesman_objects::{
    Change, Deployment, EndpointPod, EndpointPort, EndpointSet, Key, Object, Percent, Protocol,
};

use crate::world::{World, ingress};

const TESTER: &[(&str, &str)] = &[("x-ring", "staff")];

/// The pods of the Service `old`, one letter each: `r` is ready, `t` is terminating, `h` is new and
/// held, and `o` is new with its gate open.
fn set_pods(world: &mut World, pods: &str) {
    let address = |index: usize| IpAddr::from([192, 0, 2, index as u8 + 1]);
    let of = |kinds: &str| {
        pods.char_indices()
            .filter(|(_, kind)| kinds.contains(*kind))
            .map(|(at, _)| address(at))
            .collect()
    };
    let port = EndpointPort {
        name: "".into(),
        port: Some(80),
        protocol: Protocol::Tcp,
        ready: of("ro"),
        terminating: of("t"),
    };
    let pods = pods.char_indices().filter(|(_, kind)| *kind != 't').map(|(at, kind)| EndpointPod {
        name: format!("{}-{at}", if kind == 'r' { "a" } else { "b" }).into(),
        address: address(at),
        is_serving: kind != 'h',
    });
    let set = EndpointSet {
        key: Key::new("default", "old"),
        service: "old".into(),
        ports: [port].into(),
        pods: pods.collect(),
        zone_hints: [].into(),
    };
    world.apply(Change::Put(Object::EndpointSlice(Arc::new(set))));
}

fn share(percent: u8) -> Share {
    Share {
        version: Share::VERSION,
        namespace: "default".into(),
        deployment: "shop".into(),
        revision: "b".into(),
        stable: "a".into(),
        pods: (0..10).map(|at| format!("b-{at}").into()).collect(),
        percent: Percent::whole(percent),
        testers: r#"header("x-ring", "staff")"#.into(),
        is_promoted: false,
        stamp: Some("step".into()),
        until: None,
    }
}

fn give(world: &mut World, share: Share) {
    world.router.set_share(&share.deployment_key(), Some(share));
}

fn releasing(pods: &str, percent: u8, annotations: &[(&str, &str)]) -> World {
    let mut world = World::new([ingress("app", &["/ old"], annotations)]);
    set_pods(&mut world, pods);
    give(&mut world, share(percent));
    world
}

#[test]
fn held_pods_get_exactly_their_share_on_every_route_until_it_lapses() {
    let mut world = releasing("rrrh", 5, &[]);
    let weights = [("service-weight", "old: 50, new: 50")];
    world.apply(crate::world::put(ingress("other", &["/two old", "/two new"], &weights)));
    let table = world.router.table();
    assert_eq!(world.split("/", &[]), "old:95 shop-b:5");
    assert_eq!(world.split("/two", &[]), "new:50 old:47.5 shop-b:2.5");
    assert_eq!(world.split("/", TESTER), "shop-b:100");
    give(&mut world, share(0));
    assert_eq!([world.split("/", &[]), world.split("/", TESTER)], ["old:100", "shop-b:100"]);
    give(&mut world, Share { stamp: None, ..share(25) });
    assert_eq!([world.split("/", &[]), world.split("/", TESTER)], ["old:100", "old:100"]);
    give(&mut world, Share { namespace: "other".into(), ..share(25) });
    assert_eq!(world.split("/", &[]), "old:100");
    assert!(Arc::ptr_eq(&table, &world.router.table()));
}

#[test]
fn a_share_is_capped_at_twice_the_held_pods_part() {
    assert_eq!(releasing("rrrrrrrrrh", 50, &[]).split("/", &[]), "old:80 shop-b:20");
    let caps = [(0, 0), (0, 3), (1, 2), (1, 1), (3, 0), (1, 299)];
    let caps = caps.map(|(held, others)| Share::cap(held, others).to_string());
    assert_eq!(caps, ["0%", "0%", "66%", "100%", "100%", "0.66%"]);
}

#[test]
fn a_share_lasts_until_its_time_but_never_longer_than_its_lifetime() {
    let at = |seconds| Timestamp::from_second(seconds).unwrap();
    let left = |until: Option<i64>| Share { until: until.map(at), ..share(5) }.time_left(at(100));
    assert_eq!([None, Some(99), Some(103), Some(999)].map(|it| left(it).as_secs()), [0, 0, 3, 10]);
    let read = |share: Share| Share::parse(&serde_json::to_string(&share).unwrap());
    assert_eq!(read(share(5)), Some(share(5)));
    assert_eq!(read(Share { version: 2, ..share(5) }), None);
}

#[test]
fn held_pods_are_the_last_resort() {
    for (pods, percent, expected) in
        [("h", 0, "shop-b:100"), ("th", 0, "old:100"), ("th", 5, "shop-b:100")]
    {
        assert_eq!(releasing(pods, percent, &[]).split("/", &[]), expected, "{pods} at {percent}");
    }
    let mut world = releasing("hh", 5, &[]);
    give(&mut world, share(5).lapsed());
    assert_eq!(world.split("/", &[]), "shop-b:100");
    world.router.set_share(&Key::new("default", "shop"), None);
    assert_eq!(world.split("/", &[]), "503:100");
}

#[test]
fn an_open_gate_makes_a_pod_ordinary_unless_it_is_promoted_beside_old_ones() {
    let mut world = releasing("rroo", 50, &[]);
    assert_eq!(world.split("/", &[]), "old:100");
    give(&mut world, Share { is_promoted: true, ..share(100) });
    assert_eq!(world.split("/", &[]), "shop-b:100");
    set_pods(&mut world, "ttoo");
    assert_eq!(world.split("/", &[]), "old:100");
}

#[test]
fn sticky_by_keeps_a_user_on_the_new_revision_as_its_share_rises() {
    let mut world = releasing("rh", 10, &[("lodesman/sticky-by", r#"header("user")"#)]);
    let on_canary = |world: &mut World| -> Vec<u32> {
        (0..1000)
            .filter(|user| world.get("/", &[("user", &user.to_string())]) == "shop-b")
            .collect()
    };
    let first = on_canary(&mut world);
    assert_eq!(first, on_canary(&mut world));
    give(&mut world, share(50));
    let second = on_canary(&mut world);
    assert!(first.iter().all(|user| second.contains(user)));
    assert!((70..130).contains(&first.len()) && (450..550).contains(&second.len()));
}

#[test]
fn an_affinity_cookie_keeps_a_client_on_its_side_while_that_has_a_share() {
    let mut world = releasing("rrhh", 50, &[("affinity", "cookie")]);
    let mut clients = [(); 2].map(|()| (world.get("/", &[]), world.cookie.take().unwrap()));
    clients.sort();
    let splits =
        |world: &mut World| clients.each_ref().map(|(_, it)| world.split("/", &[("cookie", it)]));
    assert_eq!(splits(&mut world), ["old:100", "shop-b:100"]);
    give(&mut world, share(100));
    assert_eq!(splits(&mut world), ["shop-b:100", "shop-b:100"]);
    give(&mut world, share(50).lapsed());
    assert_eq!(splits(&mut world), ["old:100", "old:100"]);
}

/// Each annotation is written as its name's end after `lodesman/canary`, then `=` and its value.
fn read(annotations: &[&str]) -> (Option<CanarySettings>, String) {
    let pairs = annotations.iter().map(|it| it.split_once('=').unwrap());
    let deployment = Deployment {
        key: Key::new("default", "shop"),
        uid: "".into(),
        annotations: pairs
            .map(|(end, value)| (format!("lodesman/canary{end}").into(), value.into()))
            .collect(),
        misplaced: Vec::new(),
        pod_labels: Default::default(),
        selector: Default::default(),
        replicas: 4,
        is_recreate: false,
        keeps_capacity: true,
        progress_deadline: Duration::from_secs(600),
        revision: 1,
        is_observed: true,
        is_rolling: false,
        has_ready_pods: true,
    };
    let (settings, diagnostics) = read_canary(&deployment, &[]);
    (settings, diagnostics.iter().map(ToString::to_string).collect())
}

#[test]
fn settings_are_read_and_a_long_plan_gets_advice() {
    assert_eq!(read(&["=true"]), read(&["=5, 25%,50", "-interval=1m", "-promote=auto"]));
    assert_eq!(read(&["=false"]), (None, String::new()));
    let rules = "-match=header(\"a\", \"b\"), query(\"c\", /d/)\n# staff\ncookie(\"e\", \"f\")";
    let settings = read(&["=0", rules, "-max-error-rate=1%", "-when-idle=promote"]).0.unwrap();
    assert_eq!(
        (settings.rules, settings.max_error_rate, settings.promotes_when_idle),
        (3, Some(0.01), true)
    );
    let (settings, advice) = read(&["=true", "-interval=5m"]);
    assert!(settings.is_some() && advice.contains("at least 15m"), "{advice}");
}

#[test]
fn a_bad_annotation_gives_no_settings_and_names_the_cause() {
    for (annotations, cause) in [
        (&["=5,x"][..], "found \"x\""),
        (&["="], "expected a percentage"),
        (&["=25,5"], "above the one before"),
        (&["=1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21"], "more than 20"),
        (&["=0"], "no testers"),
        (&["=5", "-intervall=1m"], "did you mean `lodesman/canary-interval`?"),
        (&["=5", "-interval=soon"], "expected a time"),
        (&["=5", "-deadline=5s"], "shorter than the interval"),
        (&["=5", "-min-requests=0"], "above 0"),
        (&["=5", "-promote=yes"], "`auto` or `manual`"),
        (&["=5", "-match=header(\"a\" \"b\")"], "line 1, column 12: expected `,`"),
        (&["-interval=1m"], "no effect without lodesman/canary"),
    ] {
        let (settings, found) = read(annotations);
        assert!(settings.is_none() && found.contains(cause), "{annotations:?}: {found}");
    }
}
