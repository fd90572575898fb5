//! Finds the certificate that an Ingress gives a host.

use lodesman_objects::{FieldPath, Ingress, Key, Kind, Name, ObjectRef};
use lodesman_route::table::HostTls;

use super::Compiler;

impl Compiler<'_> {
    /// Uses the `tls` entry that lists the host. If none does, it uses the first whose certificate
    /// covers it.
    pub(super) fn tls(&mut self, ingress: &Ingress, host: &Name) -> HostTls {
        if ingress.tls.is_empty() || host.is_empty() {
            return HostTls::None;
        }
        let listed = ingress.tls.iter().position(|entry| entry.hosts.contains(host));
        for index in listed.map_or(0..ingress.tls.len(), |index| index..index + 1) {
            let Some(name) = &ingress.tls[index].secret else { continue };
            let secret: Key = ingress.key.sibling(name.clone());
            let loaded = self.certificates.get(self.store, &secret);
            let field = FieldPath::root("spec").field("tls").index(index).field("secretName");
            if let Some(fault) = &loaded.fault {
                self.report.warn(field.clone(), fault).help = Some(loaded.effect());
            }
            self.needs.push(ObjectRef::new(Kind::Secret, secret));
            match loaded.certificate.clone() {
                Some(certificate) if certificate.covers(host) => {
                    if let Some(message) = loaded.expiry((self.options.clock)()) {
                        self.report.warn(field, message);
                    }
                    return HostTls::Own(certificate);
                }
                Some(_) if listed.is_some() => {
                    self.report
                        .warn(field, format!("this certificate does not cover {host}"))
                        .help = Some("the default certificate is served".into());
                }
                _ => {}
            }
        }
        HostTls::Default
    }
}
