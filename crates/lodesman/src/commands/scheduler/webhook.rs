//! The flags of the webhook that gives pods our scheduler name, and its thread.

use std::{path::PathBuf, thread};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use lodesman_cluster::scheduler::{Setup, Webhook};
use tokio::sync::{oneshot, watch};

use crate::{flags::ListenAddress, runtime};

#[derive(Args)]
#[command(next_help_heading = "The webhook that gives new pods our scheduler name")]
pub struct WebhookFlags {
    /// Where the webhook listens [default: nowhere]
    #[arg(long, value_name = "[IP]:PORT")]
    #[arg(requires_all = ["webhook_certificate", "webhook_key", "webhook_scheduler_name"])]
    webhook: Option<ListenAddress>,

    /// The webhook's certificate, which is read again when it changes
    #[arg(long, value_name = "PATH", requires = "webhook")]
    webhook_certificate: Option<PathBuf>,

    /// The webhook's private key
    #[arg(long, value_name = "PATH", requires = "webhook")]
    webhook_key: Option<PathBuf>,

    /// The profile that the pods are given to
    #[arg(long, value_name = "NAME", requires = "webhook")]
    webhook_scheduler_name: Option<String>,
}

impl WebhookFlags {
    /// Returns whether there is a webhook. It has its own thread, so that no pod's creation waits for
    /// a scheduling cycle.
    pub async fn start(&self, setups: watch::Receiver<Setup>) -> anyhow::Result<bool> {
        let (Some(ListenAddress(address, port)), Some(chain), Some(key), Some(name)) = (
            self.webhook.clone(),
            self.webhook_certificate.clone(),
            self.webhook_key.clone(),
            self.webhook_scheduler_name.clone(),
        ) else {
            return Ok(false);
        };
        let has_profile = move |name: &str| setups.borrow().has_profile(name);
        ensure!(has_profile(&name), "--webhook-scheduler-name: there is no profile {name:?}");
        let (listener, _) = lodesman_proxy::bind(address, port)
            .with_context(|| format!("cannot listen on port {port} (--webhook)"))?;
        let (report, started) = oneshot::channel();
        let serve = async move {
            let webhook = Webhook::new(name, has_profile, listener, [chain, key])?;
            _ = report.send(());
            webhook.serve().await;
            Ok(())
        };
        let thread = thread::Builder::new().name("webhook".into());
        let thread = thread.spawn(|| runtime::block_on(serve)).context("cannot start a thread")?;
        if started.await.is_err() {
            thread.join().map_err(|_| anyhow!("the webhook could not start"))??;
        }
        Ok(true)
    }
}
