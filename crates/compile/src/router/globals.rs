//! Compiles what applies to all Ingresses: the ConfigMap, and the default backend and certificate.

use std::sync::Arc;

use lodesman_objects::{ConfigMap, FieldPath, Key, Kind, ObjectRef};

use super::Router;
use crate::{
    ingress::{resolver::Resolver, settings::IngressSettings},
    shared::{findings::Stage, names::service_key, report::Reporter},
};

impl Router {
    pub(super) fn read_settings(&mut self) {
        let Some(key) = &self.options.configmap else { return };
        let mut report = Reporter::new(Kind::ConfigMap, key);
        let earlier = self.accepted_settings.take();
        self.settings_needs.clear();
        let mut settings = match self.store.config_maps.get(key) {
            Some(map) => {
                let mut resolver = Resolver {
                    owner: key,
                    prefix: None,
                    settings: &self.settings,
                    store: &self.store,
                    report: &mut report,
                    needs: &mut self.settings_needs,
                };
                let (settings, accepted) =
                    IngressSettings::read(map, earlier.as_ref(), &mut resolver);
                if !self.options.from_files {
                    self.wanted.extend_from_slice(&self.settings_needs);
                }
                self.accepted_settings = Some(accepted);
                settings
            }
            None => {
                report
                    .warn(FieldPath::default(), "--configmap names it, but it does not exist")
                    .help = Some("the default settings apply".into());
                IngressSettings::standard()
            }
        };
        settings.allows_passthrough = self.options.enable_ssl_passthrough;
        if self.options.logs_json {
            settings.default_to_json_logs(self.accepted_settings.as_ref());
        }
        Arc::make_mut(&mut self.table).settings = settings.runtime.clone();
        self.settings = settings;
        let servers = self.snippet_servers(&mut report);
        Arc::make_mut(&mut self.table).snippet_servers = servers;
        self.findings.replace(Stage::Settings, report.diagnostics);
    }

    /// The objects that `map` names, or `None` if it is not the controller's ConfigMap.
    pub(super) fn needs_of_settings(&self, map: &ConfigMap) -> Option<Vec<ObjectRef>> {
        let key = self.options.configmap.as_ref().filter(|key| **key == map.key)?;
        let mut needs = Vec::new();
        let mut resolver = Resolver {
            owner: key,
            prefix: None,
            settings: &self.settings,
            store: &self.store,
            report: &mut Reporter::new(Kind::ConfigMap, key),
            needs: &mut needs,
        };
        IngressSettings::read(map, self.accepted_settings.as_ref(), &mut resolver);
        Some(needs)
    }

    /// The default backend and certificate.
    pub(super) fn compile_defaults(&mut self) {
        let unclaimed = self.compiler(&Key::new("", "")).unclaimed();
        let route = unclaimed.route.clone();
        let mut diagnostics = Vec::new();
        if let Some(backend) = route.members().next().map(|member| &member.backend)
            && let Some(fault) = self.backends.fault(&self.store, backend)
        {
            let mut report = Reporter::new(Kind::Service, &service_key(backend));
            report.warn(FieldPath::default(), format!("--default-backend-service: {fault}"));
            diagnostics.append(&mut report.diagnostics);
        }
        if let Some(key) = &self.options.default_ssl_certificate {
            let loaded = self.certificates.get(&self.store, key);
            if let Some(fault) = loaded.fault.clone().or(loaded.expiry((self.options.clock)())) {
                let mut report = Reporter::new(Kind::Secret, key);
                report.warn(FieldPath::default(), format!("--default-ssl-certificate: {fault}"));
                diagnostics.append(&mut report.diagnostics);
            }
            Arc::make_mut(&mut self.table).default_certificate = loaded.certificate;
        }
        self.unclaimed = Some(unclaimed);
        let table = Arc::make_mut(&mut self.table);
        (table.unclaimed, table.https_port) = (Some(route), self.options.https_port);
        self.findings.replace(Stage::Defaults, diagnostics);
    }
}
