//! Tests the keys that quieten the logs.

use lodesman_testkit::{Backend, ConfigMap, Request, eventually};

use crate::in_front_of;

#[tokio::test]
async fn the_level_changes_at_once_and_never_hides_a_report_on_a_manifest() {
    let app = Backend::echo("app");
    let builder = in_front_of(&app).setting("error-log-level", "crit");
    let mut proxy = builder.setting("disable-http-access-log", "true").start().await;
    let malformed = Request::get("/").header("no name", "1");
    assert_eq!(proxy.send(&malformed).await.status, 400);

    // Lines reach stderr in order, so one about that request would come before this report.
    let settings = ConfigMap::default().set("disable-http-access-log", "true");
    proxy.apply(&settings.clone().set("error-log-level", "crit").set("unheard-of", "1"));
    proxy.eventually_reports("unheard-of").await;
    assert!(!proxy.process.stderr().contains("is malformed"));

    proxy.apply(&settings.set("error-log-level", "info"));
    eventually("the refusal is logged", async || {
        proxy.send(&malformed).await.status == 400
            && proxy.process.stderr().contains("is malformed")
    })
    .await;
    assert_eq!(proxy.get("/").await.outcome(), "app");
    proxy.stop().await;
    assert_eq!(proxy.process.stdout(), "");
}
