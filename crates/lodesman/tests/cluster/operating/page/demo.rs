//! The page that `lodesman demo` leaves running on a terminal.

use std::fs;

use lodesman_testkit::{Browser, Process, eventually, tools};
use regex::Regex;

use super::{explain, fits_a_phone, shows};
use crate::support::{BINARY, assert_mentions};

/// The demo needs no cluster, but the browser needs the sandbox that comes with one.
#[test]
fn the_demo_leaves_its_rollback_on_the_page() {
    tools::SCRIPT.path().unwrap();
    super::test(async |_| {
        let mut terminal = tools::SCRIPT.command().unwrap();
        terminal.args(["--quiet", "--flush", "--command", "\"$LODESMAN\" demo", "/dev/null"]);
        let demo = Process::spawn(terminal.env("LODESMAN", BINARY).env("NO_COLOR", "1"));
        for act in ["Rollback", "A faulty version", "Ctrl-C stops the demo"] {
            eventually(act, async || demo.stdout().contains(act)).await;
        }
        let printed =
            |pattern| Regex::new(pattern).unwrap().captures(&demo.stdout()).unwrap()[1].to_owned();
        let browser = Browser::open(&printed("The page is at (http://[0-9.:]+/)")).await;
        shows(&browser, ".setback", "Rolled back to v1 at ").await;
        shows(&browser, ".setback", "(0%) on v1").await;
        shows(&browser, ".charts", "back to v1").await;
        shows(&browser, ".latest", "by hand: v2 20%").await;
        assert_mentions(&browser.text("tbody th:has(.tag)").await, "v1");
        assert_mentions(&browser.text("tbody th").await, "stable");
        fits_a_phone(&browser, "demo").await;

        // The proxy keeps the last good content of a file that breaks, and so does the page.
        fs::write(printed("Change the weights in (.+?ingress.yaml)"), "kind: [").unwrap();
        shows(&browser, "#others .error", "ingress.yaml").await;
        assert_mentions(&browser.text("tbody").await, "20%");
        let answer = explain(&browser, "localhost").await;
        assert_mentions(&answer, "20%  default/v2");
        assert_mentions(&answer, "serves the last good rules");
    });
}
