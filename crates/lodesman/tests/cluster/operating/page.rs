//! `release ui`, in a real browser. With `SCREENSHOTS=FOLDER` the tests leave pictures there.

mod changes;
mod demo;
mod deployments;
mod viewing;

use std::{env, fs, path::Path};

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{
    Browser, Client, Port, Process, Protocol, Request, eventually, eventually_equals, tools,
};
use serde_json::json;

use super::{Stage, finish, orders::place, version};
use crate::support::{INGRESSES, assert_mentions};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn the_page_shows_a_release_and_explains_a_request() {
    test(async |cluster| {
        let (stage, port) = (Stage::start(cluster).await, Port::reserve());
        let new = version("new", |count| (200, 2 + count % 3));
        stage
            .offer(&new, &[("service-match", &format!("new: cookie(\"ring\", \"{MARKUP}\")"))])
            .await;
        place(&stage, MARKUP).await;
        let mut ui = stage.spawn(&format!("ui --port {}", port.number()));
        ui.listening_on(port.address()).await;
        only_this_machine_may_read_it(&port).await;

        let browser = Browser::open(&format!("http://{}/", port.address())).await;
        eventually("the release is shown", async || browser.text("tbody").await.contains("100%"))
            .await;
        let loads = stage.load().await;
        stage.release("shift app new=25").await.success();
        eventually("the step is marked", async || {
            browser.text(".charts").await.contains("new 25%")
        })
        .await;
        let lines = "[...document.querySelectorAll('path')].filter((path) => path.getAttribute('d').includes('L')).length";
        eventually("both versions have a line in each chart", async || {
            browser.evaluate(lines).await == 6
        })
        .await;
        finish(loads).await;
        let health = async || browser.text("#health").await;
        eventually_equals("the page's health", "Live, from 2 replicas", health).await;
        assert_mentions(&browser.text(".release .warnings").await, MARKUP);

        the_keyboard_is_enough(&browser).await;
        assert_eq!(browser.evaluate("document.images.length").await, 0, "text became markup");
        both_themes_follow_the_system(&browser).await;
        fits_a_phone(&browser, "release").await;
        assert_eq!(browser.complaints().await, json!([]));
        drop(ui);
        eventually("the page says that it is stale", async || {
            browser.text("#health").await.contains("Out of date")
        })
        .await;
    });
}

async fn only_this_machine_may_read_it(port: &Port) {
    let own = format!("localhost:{}", port.number());
    for (request, status) in [
        (Request::get("/api/status").host(&own), 200),
        (Request::get("/api/status").host("example.com"), 403),
        (Request::get("/").host("localhost.example.com"), 403),
        (Request::post("/api/explain").host(&own).header("origin", "http://example.com"), 403),
        (Request::post("/api/explain").host(&own).body("ftp://app.example.com/"), 422),
        (Request::new("DELETE", "/api/status").host(&own), 405),
    ] {
        let mut client = Client::plain(port.address(), Protocol::Http1).await.unwrap();
        assert_eq!(client.send(&request).await.status, status);
    }
}

async fn the_keyboard_is_enough(browser: &Browser) {
    // Past the skip link and the two menus.
    browser.press(&(Browser::TAB.repeat(4) + Browser::LEFT)).await;
    assert_mentions(&browser.text("figure:focus .readout").await, "at ");
    let (tab, enter) = (Browser::TAB, Browser::ENTER);
    // Past the other two charts and the history.
    browser
        .press(&format!(
            "{tab}{tab}{tab}{tab}app.example.com/{tab}Cookie: ring={MARKUP}{tab}{enter}"
        ))
        .await;
    eventually("the answer", async || !browser.text("#answer").await.is_empty()).await;
    assert_mentions(
        &browser.text("#answer").await,
        &format!("new: cookie(\"ring\", \"{MARKUP}\")"),
    );
}

async fn both_themes_follow_the_system(browser: &Browser) {
    for (scheme, ground) in [("light", "rgb(244, 246, 249)"), ("dark", "rgb(14, 19, 26)")] {
        browser.prefer(scheme).await;
        assert_eq!(
            browser.evaluate("getComputedStyle(document.body).backgroundColor").await,
            ground
        );
    }
}

/// Nothing on the page scrolls sideways or sticks out, on a phone, a tablet or a desktop.
async fn fits_a_phone(browser: &Browser, picture: &str) {
    let too_wide =
        "[...document.querySelectorAll('html, body *:not(svg *, .bar *, input, textarea)')]
        .filter((it) => it.scrollWidth > it.clientWidth + 1 && it.clientWidth > 0
            || it.getBoundingClientRect().right > innerWidth)
        .map((it) => it.cloneNode().outerHTML)";
    for (width, height) in [(390, 2400), (860, 1400), (1280, 1100)] {
        browser.resize(width, height).await;
        assert_eq!(browser.evaluate("innerWidth").await, width);
        assert_eq!(browser.evaluate(too_wide).await, json!([]), "at {width} px");
        let Some(folder) = env::var_os("SCREENSHOTS") else { continue };
        for scheme in ["light", "dark"] {
            browser.prefer(scheme).await;
            let path = Path::new(&folder).join(format!("{picture}-{width}-{scheme}.png"));
            fs::write(path, browser.screenshot().await).unwrap();
        }
    }
}

fn test(body: impl AsyncFnOnce(&Cluster)) {
    // The sandbox has no network, so nothing can be installed there.
    tools::CHROMIUM.path().and(tools::CHROMEDRIVER.path()).unwrap();
    cluster::test(async |cluster| body(cluster).await);
}

/// Starts `release ui`, and returns once a browser shows its release.
async fn open(stage: &Stage<'_>) -> (Process, Port, Browser) {
    let port = Port::reserve();
    let mut ui = stage.spawn(&format!("ui --port {}", port.number()));
    ui.listening_on(port.address()).await;
    let browser = Browser::open(&format!("http://{}/", port.address())).await;
    shows(&browser, "tbody", "100%").await;
    (ui, port, browser)
}

async fn shows(browser: &Browser, selector: &str, expected: &str) {
    eventually_equals(&format!("the text of {selector}"), expected, async || {
        let text = browser.text(selector).await;
        if text.contains(expected) { expected.to_owned() } else { text }
    })
    .await;
}

async fn explain(browser: &Browser, url: &str) -> String {
    browser.evaluate("document.querySelector('#answer').replaceChildren()").await;
    browser.fill("#url", &format!("{url}{}", Browser::ENTER)).await;
    eventually("the answer", async || !browser.text("#answer").await.is_empty()).await;
    browser.text("#answer").await
}

/// An edit by hand of the Ingress `app`.
async fn annotate(stage: &Stage<'_>, name: &str, value: &str) {
    let patch = json!({"metadata": {"annotations": {name: value}}});
    stage.cluster.api.patch(&format!("{INGRESSES}/app"), &patch).await;
}
