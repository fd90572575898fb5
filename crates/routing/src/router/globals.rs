//! What holds for all Ingresses: the ConfigMap, and the defaults that flags name.

use std::sync::Arc;

use lodesman_objects::{ConfigMap, FieldPath, Key, Kind, ObjectRef};

use super::{Router, findings::Step};
use crate::{Settings, annotations::Resolver, report::Report};

impl Router {
    pub(super) fn read_settings(&mut self) {
        let Some(key) = &self.options.configmap else { return };
        let mut report = Report::new(Kind::ConfigMap, key);
        let earlier = self.accepted_settings.take();
        self.settings_needs.clear();
        let mut settings = match self.store.config_maps.get(key) {
            Some(map) => {
                let mut resolver = Resolver {
                    owner: key,
                    prefix: None,
                    settings: &self.table.settings,
                    store: &self.store,
                    report: &mut report,
                    needs: &mut self.settings_needs,
                };
                let (settings, accepted) = Settings::read(map, earlier.as_ref(), &mut resolver);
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
                Settings::standard()
            }
        };
        settings.tls.allows_passthrough = self.options.enable_ssl_passthrough;
        Arc::make_mut(&mut self.table).settings = Arc::new(settings);
        self.findings.replace(Step::Settings, report.diagnostics);
    }

    /// `None` for any ConfigMap but the one with the settings.
    pub(super) fn needs_of_settings(&self, map: &ConfigMap) -> Option<Vec<ObjectRef>> {
        let key = self.options.configmap.as_ref().filter(|key| **key == map.key)?;
        let mut needs = Vec::new();
        let mut resolver = Resolver {
            owner: key,
            prefix: None,
            settings: &self.table.settings,
            store: &self.store,
            report: &mut Report::new(Kind::ConfigMap, key),
            needs: &mut needs,
        };
        Settings::read(map, self.accepted_settings.as_ref(), &mut resolver);
        Some(needs)
    }

    /// The default backend and certificate.
    pub(super) fn compile_defaults(&mut self) {
        let route = self.compiler(&Key::new("", "")).unclaimed_route();
        let mut diagnostics = Vec::new();
        if let Some(backend) = route.members().next().map(|member| &member.backend)
            && let Some(fault) = self.backends.fault(&self.store, backend)
        {
            let mut report = Report::new(Kind::Service, &backend.service);
            report.warn(FieldPath::default(), format!("--default-backend-service: {fault}"));
            diagnostics.append(&mut report.diagnostics);
        }
        if let Some(key) = &self.options.default_ssl_certificate {
            let loaded = self.certificates.get(&self.store, key);
            if let Some(fault) = &loaded.fault {
                let mut report = Report::new(Kind::Secret, key);
                report.warn(FieldPath::default(), format!("--default-ssl-certificate: {fault}"));
                diagnostics.append(&mut report.diagnostics);
            }
            Arc::make_mut(&mut self.table).default_certificate = loaded.certificate;
        }
        self.unclaimed = Some(Arc::new(route));
        let table = Arc::make_mut(&mut self.table);
        (table.unclaimed, table.https_port) = (self.unclaimed.clone(), self.options.https_port);
        self.findings.replace(Step::Defaults, diagnostics);
    }
}
