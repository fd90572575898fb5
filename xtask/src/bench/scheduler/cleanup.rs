//! Removes what one run made, so that the next starts from the same cluster.

use anyhow::ensure;
use lodesman_testkit::{Request, cluster::Api};

/// A page at a time, as the API server gives up on a request after a minute.
pub async fn delete_all(api: &Api, collection: &str, count: u32) -> anyhow::Result<()> {
    const PAGE: u32 = 500;
    for _ in 0..count.div_ceil(PAGE) {
        let target = format!("{collection}?gracePeriodSeconds=0&limit={PAGE}");
        let reply = api.send(Request::new("DELETE", &target)).await?;
        ensure!(reply.status == 200, "cannot delete {collection}: {}", reply.text());
    }
    ensure!(
        api.list(&format!("{collection}?limit=1")).await.is_empty(),
        "{collection} is not empty"
    );
    Ok(())
}
