use crate::world::{World, ingress};

#[test]
fn a_regex_path_turns_its_neighbours_prefixes_into_expressions() {
    let plain = ingress("plain", &["/foo old", "=/exact new", "/dir/ third"], &[]);
    let mut world =
        World::new([plain, ingress("regex", &["/f[0-9]+ spare"], &[("use-regex", "true")])]);
    for (path, expected) in [
        ("/FOObar", "old"),
        ("/exact", "new"),
        ("/EXACT", "404"),
        ("/dir", "third"),
        ("/dirt", "404"),
        ("/F7x", "spare"),
    ] {
        assert_eq!(world.get(path, &[]), expected, "{path}");
    }
}

#[test]
fn a_guarded_exact_path_on_a_regex_host_covers_what_it_does_in_ingress_nginx() {
    let guarded = ingress(
        "a",
        &["=/panel old"],
        &[("denylist-source-range", "0.0.0.0/0"), ("auth-type", "basic")],
    );
    let mut world = World::new([guarded, ingress("b", &["/ old"], &[("use-regex", "true")])]);
    assert_eq!(world.get("/PANEL/users", &[]), "503");
}

#[test]
fn expressions_of_one_length_go_in_reverse_alphabetical_order() {
    let mut world = World::new([ingress(
        "app",
        &["/a. old", "/.b new", "/... third"],
        &[("use-regex", "true")],
    )]);
    assert_eq!((&*world.get("/ab", &[]), &*world.get("/abc", &[])), ("old", "third"));
}

#[test]
fn a_rewritten_target_is_escaped_again() {
    for (target, request, expected) in [
        ("/$1", "/a/x%0Dy%3F%25?q=%20", "old /x%0Dy%3F%25?q=%20"),
        ("/", "/a/x", "old /"),
        ("$1", "/a/x", "old /x"),
        ("/p?id=$1", "/a/x&y=1?q", "old /p?id=x%26y=1&q"),
        ("/p?", "/a/x?q", "old /p"),
        ("/$service_name/$http_x_name", "/a/", "old /old/a%20b"),
        ("$scheme://$host/new/$1", "/a/x%0Dy?q", "302 http://app.test/new/x%0Dy?q"),
    ] {
        let mut world =
            World::new([ingress("app", &["/a/(.*) old"], &[("rewrite-target", target)])]);
        assert_eq!(world.get(request, &[("x-name", "a b")]), expected, "{target}");
    }
}

#[test]
fn a_paths_named_groups_are_variables() {
    for (annotation, expected) in [
        (("rewrite-target", "/$rest/$team"), "old /x/red"),
        (("permanent-redirect", "HTTPS://$team.test/$2"), "301 HTTPS://red.test/x"),
    ] {
        let paths = ["/(?<Team>[a-z]+)/(?P<rest>.*) old"];
        let mut world = World::new([ingress("app", &paths, &[("use-regex", "true"), annotation])]);
        assert_eq!(world.get("/red/x", &[]), expected);
    }
}

#[test]
fn a_search_that_hits_the_step_limit_is_an_error_and_not_a_miss() {
    let mut world =
        World::new([ingress("app", &[r"/((?=a)a+)+\1b new", "/ old"], &[("use-regex", "true")])]);
    assert_eq!(world.get(&format!("/{}", "a".repeat(64)), &[]), "500");
}

#[test]
fn of_two_ingresses_of_one_age_the_later_name_wins() {
    let mut world = World::new([ingress("a", &["/ old"], &[]), ingress("b", &["/ new"], &[])]);
    assert_eq!(world.get("/", &[]), "new");
    assert!(world.reports("default/b already serves"));
}

#[test]
fn departures_from_ingress_nginx_are_noted_with_a_request_that_shows_them() {
    let plain = ingress("a", &["/dir/ old", "=/file/ old", "/both old", "/both/ old"], &[]);
    let world = World::new([plain]);
    assert!(world.reports("/dir is served; ingress-nginx answers 301"));
    assert!(world.reports("/file does not match; ingress-nginx answers 301"));
    assert_eq!(world.router.diagnostics().len(), 2);
    let world = World::new([
        ingress("a", &["=/a old"], &[]),
        ingress("b", &["/b old"], &[("use-regex", "true")]),
    ]);
    assert!(world.reports("/ax does not match"));
}
