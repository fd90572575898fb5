//! Makes the API client. The cluster is found as kubectl finds it: by `--kubeconfig`, `KUBECONFIG`,
//! `~/.kube/config`, or else the pod's ServiceAccount.

pub(crate) mod retry;

use std::{env, error::Error, net::IpAddr, path::PathBuf, time::Duration};

use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Config, Resource,
    config::{KubeConfigOptions, Kubeconfig},
};

/// A watch is renewed this often, which bounds how long a dead connection can go unnoticed.
pub(crate) const WATCH_SECONDS: u32 = 60;
/// A release must not hang on one request while a bad version serves.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The flags that choose a cluster.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// A client of the API server. Clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) client: Client,
    /// The default namespace: the pod's own, or that of the kubeconfig's context.
    pub namespace: String,
    pub server: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    #[error("there is no cluster to use: give --kubeconfig, set KUBECONFIG, or name files with -f")]
    NoCluster,
}

impl Connection {
    /// Reads the configuration; nothing is sent yet.
    pub async fn open(&self) -> Result<Cluster, ConnectError> {
        self.open_at(None).await
    }

    /// Like [`open`](Self::open), but `server` replaces the kubeconfig's address. With a `server`,
    /// no kubeconfig is needed.
    pub async fn open_at(&self, server: Option<http::Uri>) -> Result<Cluster, ConnectError> {
        // Fails only if a provider is installed already.
        drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
        let mut config = match (self.config().await, server) {
            (Err(ConnectError::NoCluster), Some(server)) => Config::new(server),
            (config, Some(cluster_url)) => {
                let mut config = config?;
                config.cluster_url = cluster_url;
                config
            }
            (config, None) => config?,
        };
        // kube would repeat a write after a 5xx too, and a second bind or Lease write is not harmless.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(Duration::from_secs(u64::from(WATCH_SECONDS) + 15));
        let (namespace, server) =
            (config.default_namespace.clone(), config.cluster_url.to_string());
        let client =
            Client::try_from(config).map_err(|error| ConnectError::Kubeconfig(describe(&error)))?;
        Ok(Cluster { client: retry::patient(client), namespace, server })
    }

    async fn config(&self) -> Result<Config, ConnectError> {
        let unusable = |error| ConnectError::Kubeconfig(chain(&error));
        let listed = env::var_os("KUBECONFIG").unwrap_or_default();
        // A list may name files that do not exist, as long as one does.
        let mut paths: Vec<_> = env::split_paths(&listed).filter(|path| path.exists()).collect();
        let has_default = !listed.is_empty()
            || env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        if let Some(path) = &self.kubeconfig {
            paths = vec![path.clone()];
        }
        let kubeconfig = match paths[..] {
            [] if has_default || self.context.is_some() => Kubeconfig::read(),
            [] => return Config::incluster().map_err(|_| ConnectError::NoCluster),
            _ => paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
                merged.merge(Kubeconfig::read_from(path)?)
            }),
        };
        let kubeconfig = kubeconfig.map_err(unusable)?;
        let names_proxy = names_proxy(&kubeconfig, self.context.as_ref());
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let mut config =
            Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(unusable)?;
        // HTTPS_PROXY does not apply to this machine, where local clusters are.
        config.proxy_url.take_if(|_| !names_proxy && is_loopback(&config.cluster_url));
        Ok(config)
    }
}

fn names_proxy(kubeconfig: &Kubeconfig, context: Option<&String>) -> bool {
    let name = context.or(kubeconfig.current_context.as_ref());
    let context = kubeconfig.contexts.iter().find(|each| Some(&each.name) == name);
    let name = context.and_then(|context| Some(&context.context.as_ref()?.cluster));
    let cluster = kubeconfig.clusters.iter().find(|each| Some(&each.name) == name);
    cluster.and_then(|cluster| cluster.cluster.as_ref()?.proxy_url.as_ref()).is_some()
}

fn is_loopback(server: &http::Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl Cluster {
    /// The API of one kind in one namespace, or with `None` in all namespaces.
    pub(crate) fn api<K>(&self, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        match namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => self.global(),
        }
    }

    pub(crate) fn global<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }
}

/// The error as one line for the user, in the API server's own words if it answered.
pub(crate) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        kube::Error::Service(cause) => {
            format!("the API server cannot be reached: {}", chain(&**cause))
        }
        error => chain(error),
    }
}

pub(crate) fn status_of(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// For a write whose purpose is served if the object no longer exists.
pub(crate) fn unless_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(error) if status_of(&error) != Some(404) => Err(error),
        _ => Ok(()),
    }
}

pub(crate) async fn in_time<T>(request: impl Future<Output = T>) -> Result<T, String> {
    let outcome = tokio::time::timeout(REQUEST_TIMEOUT, request).await;
    outcome.map_err(|_| format!("the API server did not answer within {REQUEST_TIMEOUT:?}"))
}

/// Whether the name can safely be part of a request's URL.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 253
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.'))
}

pub(crate) fn chain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.map(ToString::to_string).fold(error.to_string(), |text, cause| {
        match text.contains(&cause) {
            true => text,
            false => format!("{text}: {cause}"),
        }
    })
}
