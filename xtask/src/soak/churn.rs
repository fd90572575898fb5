//! The changes. Names, ports and keys are new each time, so whatever is kept by them piles up.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Context;
use lodesman_testkit::{
    Backend, Certificate, Client, HOST, Ingress, Lodesman, LodesmanBuilder, Manifest, Protocol,
    Request, Secret, Service, WebSocket, eventually, presented,
};
use serde_json::Value;
use tokio::time::{Instant, interval};

const ROUND: Duration = Duration::from_secs(2);
/// For how many rounds a tenant stays, and a replaced pod finishes its requests.
const LIFETIME: usize = 10;
/// The busy route's Services.
const VERSIONS: [&str; 2] = ["blue", "green"];

pub struct Estate {
    pods: VecDeque<Backend>,
    tenants: VecDeque<Tenant>,
    _chat: Backend,
}

/// A host with its own Ingress, Service, pod and certificate.
struct Tenant {
    host: String,
    pod: Backend,
    certificate: Certificate,
}

impl Estate {
    pub fn new(builder: LodesmanBuilder) -> (Self, LodesmanBuilder) {
        let (pods, chat) = (VERSIONS.map(Backend::echo), Backend::named("chat").websocket());
        let builder = pods.iter().fold(builder, LodesmanBuilder::with).with(&chat);
        let secret = Secret::tls("app", &Certificate::covering(&[HOST]));
        let builder = builder.with(&secret).with(&release(50));
        (Self { pods: pods.into(), tenants: VecDeque::new(), _chat: chat }, builder)
    }

    /// Returns the number of rounds. Each waits until its changes have acted.
    pub async fn churn(mut self, proxy: &Lodesman, end: Instant) -> anyhow::Result<usize> {
        let mut socket = WebSocket::tls(proxy.https_address(), "/chat").await;
        let (mut ticks, mut round) = (interval(ROUND), 0);
        // The pods must outlast the traffic's last request.
        while ticks.tick().await < end + ROUND {
            proxy.apply(&release(rand::random_range(20..=80)));
            self.replace_pod(proxy, round, end).await;
            renew_certificate(proxy).await;
            self.replace_tenant(proxy, round).await.with_context(|| format!("tenant {round}"))?;
            socket.assert_echoes(round.to_string()).await;
            round += 1;
        }
        Ok(round)
    }

    async fn replace_pod(&mut self, proxy: &Lodesman, round: usize, end: Instant) {
        let pod = Backend::echo(VERSIONS[round % VERSIONS.len()]);
        proxy.apply(&pod);
        eventually("a new pod has traffic", async || pod.requests() > 0 || Instant::now() > end)
            .await;
        self.pods.push_back(pod);
        if self.pods.len() > LIFETIME {
            self.pods.pop_front();
        }
    }

    async fn replace_tenant(&mut self, proxy: &Lodesman, round: usize) -> anyhow::Result<()> {
        let (name, address) = (format!("tenant-{round}"), proxy.https_address());
        let host = format!("{name}.example.com");
        let certificate = Certificate::covering(&[&host]);
        let new = Tenant { host, pod: Backend::echo(&name), certificate };
        proxy.apply(&new);
        let is_served = async || presented(address, &new.host).await == new.certificate.der();
        eventually("a new host is served", is_served).await;
        let mut client = Client::tls(address, &new.host, Protocol::Http1).await?;
        let outcome = client.try_send(&Request::get("/").host(&new.host)).await?.outcome();
        anyhow::ensure!(outcome == name, "the answer was {outcome}");
        self.tenants.push_back(new);
        if self.tenants.len() > LIFETIME
            && let Some(old) = self.tenants.pop_front()
        {
            proxy.delete(&old);
        }
        Ok(())
    }
}

impl Manifest for Tenant {
    fn objects(&self) -> Vec<Value> {
        let name = self.pod.name();
        let ingress = Ingress::to(name).host(&self.host).tls(name).annotation("limit-rps", "100");
        let service = Service::new(name).endpoint(self.pod.address());
        [ingress.objects(), service.objects(), Secret::tls(name, &self.certificate).objects()]
            .concat()
    }
}

fn release(blue: u32) -> Ingress {
    let ingress = Ingress::new("app").prefix("/", "blue").prefix("/", "green");
    (ingress.prefix("/chat", "chat").tls("app").annotation("ssl-redirect", "false"))
        .annotation("service-weight", &format!("blue: {blue}, green: {}", 100 - blue))
}

async fn renew_certificate(proxy: &Lodesman) {
    let certificate = Certificate::covering(&[HOST]);
    proxy.apply(&Secret::tls("app", &certificate));
    let is_served = async || presented(proxy.https_address(), HOST).await == certificate.der();
    eventually("a renewed certificate is served", is_served).await;
}
