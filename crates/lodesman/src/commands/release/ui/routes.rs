//! Keeps the compiled routes that the release page uses for its diagnostics and its Explain box.
//!
//! They follow the cluster's changes as a proxy's routes do, and are not compiled afresh for each
//! question. So after a broken edit the page, like the proxy, keeps the last good rules.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::anyhow;
use lodesman_compile::Router;
use lodesman_inspect::{SampleRequest, last_good_notice};
use lodesman_objects::Report;
use lodesman_release::Inspector;
use lodesman_route::RouteTable;
use tokio::{sync::watch, time::sleep};

use crate::{commands::explain::request_text, flags::RoutingFlags};

/// Changes that come within this time are compiled together.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_secs(15);

pub struct Compiled {
    pub table: Arc<RouteTable>,
    /// All current problems, not only the new ones.
    pub reports: Vec<Report>,
}

/// The latest routes, or why there are none.
#[derive(Clone)]
pub struct Routes(watch::Sender<Result<Arc<Compiled>, String>>);

impl Routes {
    pub fn new() -> Self {
        Self(watch::Sender::new(Err("the cluster has not been read yet".into())))
    }

    pub fn publish(&self, compiled: Compiled) {
        self.0.send_replace(Ok(Arc::new(compiled))).ok();
    }

    /// Waits for the first routes, or for the reason why there are none.
    pub fn first_result(&self) -> impl Future<Output = ()> + use<> {
        let mut updates = self.0.subscribe();
        async move { drop(updates.changed().await) }
    }

    pub async fn follow_cluster(&self, flags: &RoutingFlags) -> Infallible {
        loop {
            let Err(cause) = self.watch(flags).await;
            self.0.send_replace(Err(format!("{cause:#}"))).ok();
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn watch(&self, flags: &RoutingFlags) -> anyhow::Result<Infallible> {
        let (cluster, mut controller) = flags.cluster_to_inspect().await?;
        controller.sync(false).await.map_err(|cause| anyhow!("{}: {cause}", cluster.server))?;
        loop {
            self.publish(Compiled::of(controller.router()));
            sleep(PAUSE).await;
            controller.next().await;
        }
    }

    fn latest(&self) -> Result<Arc<Compiled>, String> {
        self.0.borrow().clone()
    }
}

impl Inspector for Routes {
    fn explain(&self, question: &str) -> Result<String, String> {
        let describe = |error: anyhow::Error| format!("{error:#}");
        let request: SampleRequest = question.parse().map_err(describe)?;
        let compiled = self.latest()?;
        let (explanation, answer) = request.explain(&compiled.table, request_text::render)?;
        let answer = anstream::adapter::strip_str(&answer);
        Ok(match last_good_notice(&explanation, &compiled.reports) {
            Some(notice) => format!("Warning: {notice}.\n\n{answer}"),
            None => answer.to_string(),
        })
    }

    fn diagnostics(&self) -> Result<Vec<Report>, String> {
        Ok(self.latest()?.reports.clone())
    }
}

impl Compiled {
    fn of(router: &Router) -> Self {
        let reports = router.diagnostics().into_iter().map(Report::from).collect();
        Self { table: router.table(), reports }
    }
}
