//! The page over time: hangs, reloads and refreshes.

use lodesman_testkit::{Browser, Process, cluster, eventually, eventually_equals};
use serde_json::json;

use super::{super::Stage, open, shows};

#[test]
fn the_page_admits_a_hang_and_keeps_what_its_reader_chose() {
    super::test(async |cluster| {
        let (stage, new) = (Stage::start(cluster).await, cluster::echo("new"));
        stage.offer(&new, &[("service-weight", "new: 0, old: 100")]).await;
        let (ui, _port, browser) = open(&stage).await;
        theme_and_range_survive_a_reload(&browser).await;
        selected_text_survives_a_refresh(&stage, &browser).await;
        a_hang_is_shown(&ui, "lodesman does not answer", &browser).await;
        a_hang_is_shown(cluster.api_server(), "the cluster does not answer", &browser).await;
    });
}

async fn theme_and_range_survive_a_reload(browser: &Browser) {
    browser.prefer("light").await;
    browser.click("#theme [value=dark]").await;
    browser.click("#range [value='30']").await;
    browser.reload().await;
    let chosen = "[...document.querySelectorAll('select')].map((menu) => menu.value)";
    assert_eq!(browser.evaluate(chosen).await, json!(["30", "dark"]));
    let ground = browser.evaluate("getComputedStyle(document.body).backgroundColor").await;
    assert_eq!(ground, "rgb(14, 19, 26)");
}

async fn selected_text_survives_a_refresh(stage: &Stage<'_>, browser: &Browser) {
    stage.release("rollback app").await.success();
    shows(browser, ".setback", "Rolled back").await;
    let selected = async || browser.evaluate("getSelection().toString()").await;
    let select = async |selector: &str| {
        let target = format!("document.querySelector({})", json!(selector));
        browser.evaluate(&format!("getSelection().selectAllChildren({target})")).await;
        let text = selected().await;
        assert_ne!(text, "", "{selector}");
        text
    };
    for (selector, share) in [("#place", 1), (".routes", 2), (".setback p", 3), ("tbody th", 4)] {
        let text = select(selector).await;
        stage.release(&format!("shift app new={share}")).await.success();
        shows(browser, ".latest", &format!("new {share}%")).await;
        assert_eq!(selected().await, text, "{selector}");
    }
    // The figures beside a selected name go on changing.
    shows(browser, "tbody", "96%").await;

    // A selected figure that changes is held, and the page says so.
    let text = select("tbody td").await;
    stage.release("shift app new=30").await.success();
    shows(browser, ".latest", "new 30%").await;
    assert_eq!(selected().await, text);
    let is_told =
        async || browser.evaluate("document.querySelector('#holding').checkVisibility()").await;
    assert_eq!(is_told().await, true);
    browser.evaluate("getSelection().removeAllRanges()").await;
    shows(browser, "tbody", "70%").await;
    eventually_equals("the notice", false, is_told).await;
}

async fn a_hang_is_shown(process: &Process, cause: &str, browser: &Browser) {
    let frozen = process.freeze();
    eventually("the page says that it is stale", async || {
        let health = browser.text("#health").await;
        health.starts_with("Out of date since ") && health.ends_with(cause)
    })
    .await;
    drop(frozen);
    shows(browser, "#health", "Live, from 2 replicas").await;
}
