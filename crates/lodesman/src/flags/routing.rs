//! The flags that say which objects to read and how to compile them. `ingress`, `check`, `explain
//! request` and `release ui` share them, so that they all see the same routes.

use anyhow::{anyhow, bail, ensure};
use clap::{Args, builder::NonEmptyStringValueParser};
use lodesman_cluster::{
    Cluster,
    ingress::{Controller, Scope},
};
use lodesman_compile::{Options, Router};
use lodesman_ingress::{FileRoutes, Refresh};
use lodesman_objects::{Diagnostic, Key, Kind, Report, parse_namespace};

use super::{
    compat::{CompatArg, Optional},
    pod::variable,
    source::SourceFlags,
};
use crate::runtime;

#[derive(Args)]
#[command(next_help_heading = "Routing")]
pub struct RoutingFlags {
    /// Only `ingress` has flags for these two ports.
    #[arg(skip = 80_u16)]
    pub http_port: u16,
    #[arg(skip = 443_u16)]
    pub https_port: u16,
    /// Only `check` reads Deployments, for their canaries' annotations.
    #[arg(skip)]
    pub reads_deployments: bool,
    /// The ConfigMap that holds the controller's settings
    #[arg(long, optional = "NAMESPACE/NAME")]
    configmap: Optional<Key>,

    /// The class of the Ingresses to serve
    #[arg(long, value_name = "NAME", default_value_t = Options::default().ingress_class)]
    ingress_class: String,

    /// The spec.controller of the IngressClasses to serve
    #[arg(long, value_name = "NAME", default_value_t = Options::default().controller_class)]
    pub controller_class: String,

    /// Also serve the IngressClass that --ingress-class names, whatever its controller
    #[arg(long, switch = false)]
    ingress_class_by_name: bool,

    /// Also serve Ingresses that name no class; with -f, they are always served
    #[arg(long, switch = false)]
    watch_ingress_without_class: bool,

    /// The spec.controllerName of the GatewayClasses to serve
    #[arg(long, value_name = "NAME", default_value_t = Options::default().gateway_controller)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    gateway_controller_name: String,

    /// The only namespace of the cluster to serve [default: all]
    #[arg(long, optional = "NAME")]
    watch_namespace: Optional<String>,

    /// Serve only the cluster's namespaces that have these labels
    #[arg(long, optional = "SELECTOR")]
    watch_namespace_selector: Optional<String>,

    /// The prefix of annotation names: the part before the slash
    #[arg(long, value_name = "PREFIX", default_value_t = Options::default().annotations_prefix)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub annotations_prefix: String,

    /// The cluster's DNS domain; the TLS certificate of an ExternalName in it is not verified
    #[arg(long, value_name = "DOMAIN", default_value_t = Options::default().cluster_domain)]
    cluster_domain: String,

    /// The TLS Secret for hosts that have none [default: a generated certificate]
    #[arg(long, optional = "NAMESPACE/NAME")]
    default_ssl_certificate: Optional<Key>,

    /// The Service for requests that no Ingress takes [default: answer 404]
    #[arg(long, optional = "NAMESPACE/NAME")]
    default_backend_service: Optional<Key>,

    /// The ConfigMap of TCP services: PORT: NAMESPACE/SERVICE:PORT
    #[arg(long, optional = "NAMESPACE/NAME")]
    tcp_services_configmap: Optional<Key>,

    /// The ConfigMap of UDP services, in the same format
    #[arg(long, optional = "NAMESPACE/NAME")]
    udp_services_configmap: Optional<Key>,

    /// Honour the annotation ssl-passthrough
    #[arg(long, switch = false)]
    enable_ssl_passthrough: bool,

    /// Refuse Ingresses that have a spec.defaultBackend
    #[arg(long, switch = false)]
    disable_catch_all: bool,

    /// Send nothing to Services of type ExternalName
    #[arg(long, switch = false)]
    disable_svc_external_name: bool,

    #[command(flatten)]
    pub source: SourceFlags,
}

impl RoutingFlags {
    /// The files that `-f` names, or `None` if the cluster is to be read.
    pub fn files(&self) -> anyhow::Result<Option<FileRoutes>> {
        let mut kinds = Kind::ROUTING.to_vec();
        kinds.extend(self.reads_deployments.then_some(Kind::Deployment));
        let Some(files) = self.source.files(&kinds) else { return Ok(None) };
        ensure!(
            self.watch_namespace.get().or(self.watch_namespace_selector.get()).is_none(),
            "--watch-namespace and --watch-namespace-selector apply to a cluster, not to -f"
        );
        Ok(Some(FileRoutes::new(files, self.options())))
    }

    /// Connects to the cluster, and starts watching the objects that routes are made of. The
    /// shares of canaries count only if they are in this program's own namespace.
    pub async fn cluster(&self) -> anyhow::Result<(Cluster, Controller)> {
        self.connect(|cluster| {
            Some(variable("POD_NAMESPACE").unwrap_or_else(|| cluster.namespace.clone()))
        })
        .await
    }

    /// The same for a command that serves no traffic. It does not know where the proxies run, so it
    /// reads shares in all namespaces.
    pub async fn cluster_to_inspect(&self) -> anyhow::Result<(Cluster, Controller)> {
        self.connect(|_| None).await
    }

    async fn connect(
        &self,
        shares_namespace: fn(&Cluster) -> Option<String>,
    ) -> anyhow::Result<(Cluster, Controller)> {
        let mut scope = Scope {
            shares_namespace: None,
            namespace: self.watch_namespace.get().or_else(|| self.source.namespace.clone()),
            namespace_selector: self.watch_namespace_selector.get(),
        };
        // A list such as `a,b` would be watched as one empty namespace, and nothing served.
        if let Some(Err(help)) = scope.namespace.as_deref().map(parse_namespace) {
            bail!("--watch-namespace takes one namespace's name: {help}");
        }
        ensure!(
            scope.namespace.is_none() || scope.namespace_selector.is_none(),
            "give either one namespace or --watch-namespace-selector, not both"
        );
        let cluster = self.source.cluster.connection().open().await?;
        scope.shares_namespace = shares_namespace(&cluster);
        let controller = Controller::start(&cluster, scope, self.options());
        Ok((cluster, controller))
    }

    /// Reads the files or the cluster once.
    pub fn read(&self) -> anyhow::Result<Refresh> {
        self.inspect(|refresh, _, _| refresh)
    }

    /// Like [`read`](Self::read), but passes the result to `look`, together with the compiler and a
    /// function that adds the file and line to a diagnostic.
    pub fn inspect<T>(
        &self,
        look: impl FnOnce(Refresh, &Router, &dyn Fn(Diagnostic) -> Report) -> T,
    ) -> anyhow::Result<T> {
        match self.files()? {
            Some(mut routes) => {
                Ok(look(routes.refresh(), routes.router(), &|found| routes.locate(found)))
            }
            None => runtime::block_on(async {
                let (cluster, mut controller) = self.cluster_to_inspect().await?;
                let failed = |cause| anyhow!("{}: {cause}", cluster.server);
                let mut applied = controller.sync(false).await.map_err(failed)?;
                if self.reads_deployments {
                    match controller.read_deployments(&cluster).await.map_err(failed)? {
                        Some(count) => applied.changes += count,
                        None => crate::output::warning(
                            "you may not list Deployments, so their canary annotations are not checked",
                        ),
                    }
                }
                Ok(look(
                    Refresh::of_cluster(&controller, applied),
                    controller.router(),
                    &Report::from,
                ))
            }),
        }
    }

    fn options(&self) -> Options {
        Options {
            from_files: false,
            configmap: self.configmap.get(),
            ingress_class: self.ingress_class.clone(),
            controller_class: self.controller_class.clone(),
            ingress_class_by_name: self.ingress_class_by_name,
            watch_ingress_without_class: self.watch_ingress_without_class,
            gateway_controller: self.gateway_controller_name.clone(),
            annotations_prefix: self.annotations_prefix.clone(),
            cluster_domain: self.cluster_domain.clone(),
            default_ssl_certificate: self.default_ssl_certificate.get(),
            default_backend_service: self.default_backend_service.get(),
            tcp_services: self.tcp_services_configmap.get(),
            udp_services: self.udp_services_configmap.get(),
            enable_ssl_passthrough: self.enable_ssl_passthrough,
            disable_catch_all: self.disable_catch_all,
            disable_external_names: self.disable_svc_external_name,
            logs_json: lodesman_logging::is_json(),
            http_port: self.http_port,
            https_port: self.https_port,
            clock: jiff::Timestamp::now,
        }
    }
}
