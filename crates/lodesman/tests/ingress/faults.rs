//! Tests faults under load. Each test counts the requests that were lost, and whose they were.

mod backends;
mod budgets;
mod clients;
mod crowd;
mod pod;
mod resources;
mod steps;
mod transfer;

use lodesman_testkit::{Ingress, LodesmanBuilder, Process, eventually};

/// Sends all of the usual host to `app`, with nothing in the way of long connections and bodies.
fn serving_app(builder: LodesmanBuilder) -> LodesmanBuilder {
    (builder.with(&Ingress::to("app")).setting("keep-alive-requests", "100000000"))
        .setting("proxy-body-size", "0")
}

/// Waits until the proxy has let go of what the faults tied up. Its pool may stay filled.
async fn assert_descriptors_return(proxy: &Process, before: usize) {
    let allowed = before + 2 * crowd::CLIENTS;
    eventually("the descriptors are closed", async || proxy.descriptors() <= allowed).await;
}
