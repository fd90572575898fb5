//! `release ui`, in a real browser.

use std::{env, fs, path::Path};

use lodesman_testkit::cluster;
use lodesman_testkit::{
    Browser, Client, Port, Protocol, Request, eventually, eventually_equals, tools,
};
use serde_json::json;

use super::{Stage, finish, orders::place, version};
use crate::support::assert_mentions;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// With `SCREENSHOTS=FOLDER` it leaves a picture of each theme there.
#[test]
fn the_page_shows_a_release_and_explains_a_request() {
    tools::CHROMIUM.path().and(tools::CHROMEDRIVER.path()).unwrap();
    cluster::test(async |cluster| {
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
    browser
        .press(&format!("{tab}{tab}{tab}app.example.com/{tab}Cookie: ring={MARKUP}{tab}{enter}"))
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
        if let Some(folder) = env::var_os("SCREENSHOTS") {
            fs::write(Path::new(&folder).join(format!("{scheme}.png")), browser.screenshot().await)
                .unwrap();
        }
    }
}
