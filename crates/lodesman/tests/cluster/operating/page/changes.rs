//! What the page and `release status` say of rollbacks, edits by hand and mistakes.

use lodesman_testkit::{
    Browser, Ingress, Port, Process, Request, cluster, eventually, eventually_equals,
};
use serde_json::{Value, json};

use super::{
    super::{Stage, WEIGHTS},
    MARKUP, annotate, explain, fits_a_phone, open, shows,
};
use crate::support::{BINARY, INGRESSES, answer, assert_mentions};

const RECORD: &str = "lodesman/release";

/// Runs a test with the page open on a release in which `old` has everything.
fn with_page(body: impl AsyncFnOnce(&Stage<'_>, &Browser)) {
    super::test(async |cluster| {
        let (stage, new) = (Stage::start(cluster).await, cluster::echo("new"));
        stage.offer(&new, &[("service-weight", "new: 0, old: 100")]).await;
        let (_ui, _port, browser) = open(&stage).await;
        body(&stage, &browser).await;
    });
}

async fn name_an_absent_secret(stage: &Stage<'_>) {
    let tls = json!({"spec": {"tls": [{"hosts": ["app.example.com"], "secretName": "absent"}]}});
    stage.cluster.api.patch(&format!("{INGRESSES}/app"), &tls).await;
}

#[test]
fn an_edit_by_hand_is_marked_and_stable_stays() {
    with_page(async |stage, browser| {
        let stable_is = async |expected: &str| {
            let name = "document.querySelector('tbody th:has(.tag)')?.firstChild.data";
            eventually_equals("the stable version", expected, async || {
                browser.evaluate(name).await
            })
            .await;
            let status = stage.release("status app --window 1ms").await.success();
            let line = status.lines().find(|line| line.contains(" stable ")).unwrap();
            assert_eq!(line.split_whitespace().next(), Some(expected), "{status}");
        };
        annotate(stage, WEIGHTS, "new: 70, old: 30").await;
        shows(browser, ".charts", "by hand: new 70%").await;
        stable_is("old").await;

        stage.release("promote app new").await.success();
        shows(browser, ".latest", "new promoted").await;
        stable_is("new").await;

        annotate(stage, WEIGHTS, "new: 10, old: 90").await;
        shows(browser, ".latest", "by hand: old 90%").await;
        stable_is("new").await;
        let status = stage.release("status app --window 1ms").await.success();
        assert_mentions(&status, "edited by hand since");
        // A label may find no room, so the cursor names a change too.
        browser.evaluate("document.querySelector('figure').focus()").await;
        eventually("the cursor names the edit", async || {
            browser.press(Browser::LEFT).await;
            browser.text("figure .readout").await.contains("by hand: new 70%")
        })
        .await;
        // The promotion was no edit by hand. Each of the three changes has one line on a chart.
        let lines = "document.querySelector('svg').querySelectorAll('line.mark').length";
        assert_eq!(browser.evaluate(lines).await, 3);
    });
}

#[test]
fn a_rollback_is_shown_with_its_cause() {
    with_page(async |stage, browser| {
        assert_eq!(browser.text(".setbacks").await, "");
        stage.release("rollback app --to old").await.success();
        shows(browser, ".setback", "Rolled back to old at ").await;
        assert_mentions(&browser.text(".setback").await, "by hand");

        // The longest cause, with markup and with a word that no line has room for.
        let cause =
            format!("{:.600}", format!("{MARKUP} /{} {}", "x".repeat(120), "fails. ".repeat(99)));
        let record = stage.annotation(RECORD).await;
        let mut record: Value = serde_json::from_str(record.as_str().unwrap()).unwrap();
        let mark = record["marks"].as_array_mut().unwrap().last_mut().unwrap();
        mark["cause"] = json!(cause);
        let at = mark["at"].to_string();
        annotate(stage, RECORD, &record.to_string()).await;
        shows(browser, ".setback", cause.trim()).await;
        let time = browser
            .evaluate(&format!("new Date({at}).toLocaleTimeString([], {{hour12: false}})"))
            .await;
        assert_mentions(&browser.text(".setback").await, time.as_str().unwrap());

        // A later change does not hide it.
        stage.release("shift app new=20").await.success();
        shows(browser, ".latest", "new 20%").await;
        assert_mentions(&browser.text(".setback").await, cause.trim());
        let status = stage.release("status app --window 1ms").await.success();
        for expected in ["Rolled back to old at ", &cause, "Last change: new 20%"] {
            assert_mentions(&status, expected);
        }
        fits_a_phone(browser, "rollback").await;
    });
}

#[test]
fn every_diagnostic_is_shown() {
    with_page(async |stage, browser| {
        annotate(stage, "nginx.ingress.kubernetes.io/proxy-body-sise", "1m").await;
        annotate(stage, "nginx.ingress.kubernetes.io/ssl-redirect", "false").await;
        name_an_absent_secret(stage).await;
        let lone = Ingress::new("lone").host("lone.example.com").prefix("/", "nowhere");
        stage.cluster.api.apply(&lone).await;

        let checked = answer(stage.cluster, &["check", "-o", "json"]).await;
        let checked: Value = serde_json::from_str(&checked.stdout).unwrap();
        for (ingress, place, least) in [("app", ".release .diagnostics", 2), ("lone", "#others", 1)]
        {
            let all = checked["diagnostics"].as_array().unwrap();
            let own: Vec<_> = all.iter().filter(|each| each["name"] == ingress).collect();
            assert!(own.len() >= least, "{checked}");
            for diagnostic in own {
                shows(browser, place, diagnostic["message"].as_str().unwrap()).await;
            }
        }
        fits_a_phone(browser, "mistakes").await;
    });
}

#[test]
fn explain_answers_as_the_proxy_does() {
    with_page(async |stage, browser| {
        stage.release("shift app new=100").await.success();
        eventually("the page has the good rules", async || {
            explain(browser, "http://app.example.com/").await.contains("100%  default/new")
        })
        .await;
        // Read afresh, this would give everything to `old`.
        annotate(stage, WEIGHTS, "new: 1OO, old: 100").await;
        shows(browser, ".release .error", "1OO").await;
        shows(browser, ".release .warnings", "keep their last good shares").await;
        shows(browser, ".latest", "by hand: a broken entry").await;
        assert_eq!(stage.answering(&Request::get("/")).await, ["new"]);
        let answer = explain(browser, "http://app.example.com/").await;
        assert_mentions(&answer, "100%  default/new");
        assert_mentions(&answer, "serves the last good rules");
        assert_mentions(&stage.release("status app --window 1ms").await.success(), "1OO");

        let unrelated = explain(browser, "http://new.example.com/").await;
        assert!(unrelated.starts_with("Request"), "{unrelated}");
    });
}

#[test]
fn a_mistyped_url_is_an_error() {
    with_page(async |_, browser| {
        for (url, cause) in [
            ("htp://app.example.com/", "the scheme must be http or https"),
            ("http:/app.example.com/", "a scheme is followed by ://"),
            ("http://app example.com/", "no spaces"),
            ("/cart", "needs a host"),
        ] {
            assert_mentions(&explain(browser, url).await, cause);
            assert_mentions(&browser.text("#answer.alarm").await, cause);
        }
    });
}

/// Neither it nor the command has seen the good weights, which the replicas still follow.
#[test]
fn a_later_page_says_what_it_cannot_know() {
    with_page(async |stage, browser| {
        stage.release("rollback app --to old").await.success();
        annotate(stage, WEIGHTS, "new: 1OO, old: 100").await;
        let port = Port::reserve();
        let mut ui = stage.spawn(&format!("ui --port {}", port.number()));
        ui.listening_on(port.address()).await;
        browser.visit(&format!("http://{}/", port.address())).await;
        shows(browser, ".latest", "by hand, after").await;
        shows(browser, ".setback", "Rolled back to old").await;
        eventually("the notice", async || {
            explain(browser, "app.example.com").await.contains("serves the last good rules")
        })
        .await;
        let command = ["explain", "request", "app.example.com"];
        assert_mentions(
            &answer(stage.cluster, &command).await.stderr,
            "serves the last good rules",
        );
    });
}

#[test]
fn the_first_weights_are_marked_too() {
    with_page(async |stage, browser| {
        let shop =
            Ingress::new("shop").host("shop.example.com").prefix("/", "old").prefix("/", "new");
        stage.cluster.api.apply(&shop.annotation("service-weight", "new: 15, old: 85")).await;
        shows(browser, "[aria-label=shop] .charts", "by hand: new 15%").await;

        // This parses, and is broken all the same.
        let shop =
            Ingress::new("shop").host("shop.example.com").prefix("/", "old").prefix("/", "new");
        stage.cluster.api.apply(&shop.annotation("service-weight", "nwe: 0, old: 100")).await;
        shows(browser, "[aria-label=shop] .error", "nwe").await;
        shows(browser, "[aria-label=shop] .warnings", "keep their last good shares").await;
    });
}

#[test]
fn a_canary_brings_its_diagnostics() {
    with_page(async |stage, browser| {
        let [primary, canary] = [("blog", "old"), ("blog-canary", "new")].map(|(name, service)| {
            Ingress::new(name).host("blog.example.com").prefix("/", service)
        });
        stage.cluster.api.apply(&primary).await;
        let canary = canary.annotation("canary", "true").annotation("canary-weight", "3O");
        stage.cluster.api.apply(&canary).await;
        shows(browser, "[aria-label=blog] .diagnostics", "Ingress blog-canary").await;
        assert_mentions(&explain(browser, "blog.example.com").await, "serves the last good rules");
    });
}

#[test]
fn a_page_that_may_not_read_secrets_shows_the_rest() {
    with_page(async |stage, browser| {
        annotate(stage, WEIGHTS, "new: 1OO, old: 100").await;
        name_an_absent_secret(stage).await;
        let (cluster, port) = (stage.cluster, Port::reserve());
        let resources = "--resource=ingresses,services,endpointslices,pods";
        cluster.kubectl(&["create", "clusterrole", "viewer", "--verb=get,list", resources]).await;
        let binding = "create clusterrolebinding viewer --clusterrole=viewer --serviceaccount=default:default";
        cluster.kubectl(&Vec::from_iter(binding.split(' '))).await;
        let kubeconfig = cluster.kubeconfig_of("default", "default").await;
        let as_viewer = |arguments: &[&str]| {
            let mut command = cluster.command(BINARY);
            command.arg("release").args(arguments).arg("--kubeconfig").arg(&kubeconfig);
            command
        };
        eventually("the role is in force", async || {
            cluster::run(&mut as_viewer(&["status"])).await.stdout.contains("default/app")
        })
        .await;
        let port_number = port.number().to_string();
        let mut ui = Process::spawn(&mut as_viewer(&["ui", "--port", &port_number]));
        ui.listening_on(port.address()).await;
        browser.visit(&format!("http://{}/", port.address())).await;
        shows(browser, "#warnings", "only the diagnostics of the release annotations").await;
        shows(browser, "#warnings", "forbidden").await;
        let diagnostics = browser.text(".release .diagnostics").await;
        assert!(diagnostics.contains("1OO") && !diagnostics.contains("absent"), "{diagnostics}");
    });
}
