//! Writes the text of `/metrics`. Series that ingress-nginx has keep its names, so that existing
//! dashboards work, and the others begin with `lodesman_`.

mod family;
mod process;
mod requests;
mod streams;
mod table;

use std::io::Write;

use lodesman_route::Source;

use self::family::{LabelSet, Value};
use crate::shared::Shared;

pub(super) fn expose(shared: &Shared, output: &mut dyn Write) -> prometheus::Result<()> {
    let mut page = MetricsWriter { shared, output };
    page.requests()?;
    page.local_replies()?;
    page.refusals()?;
    page.streams()?;
    page.table()?;
    page.runs()?;
    page.process()
}

/// The labels that name an Ingress or a route. They are empty if there is none.
fn source_labels(source: Option<&Source>) -> LabelSet {
    let names = source.map(|source| (source.namespace.to_string(), source.label().to_string()));
    let (namespace, ingress) = names.unwrap_or_default();
    vec![("namespace", namespace), ("ingress", ingress)]
}

struct MetricsWriter<'a> {
    shared: &'a Shared,
    output: &'a mut dyn Write,
}

impl MetricsWriter<'_> {
    fn nginx<'v>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (LabelSet, Value<'v>)>,
    ) -> prometheus::Result<()> {
        let identity = &self.shared.identity;
        let controller = [
            ("controller_class", identity.class.clone()),
            ("controller_namespace", identity.namespace.clone()),
            ("controller_pod", identity.pod.clone()),
        ];
        let series =
            series.into_iter().map(|(labels, value)| ([&labels[..], &controller].concat(), value));
        family::write(self.output, &format!("nginx_ingress_controller_{name}"), help, series)
    }

    fn own<'v>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (LabelSet, Value<'v>)>,
    ) -> prometheus::Result<()> {
        family::write(self.output, &format!("lodesman_{name}"), help, series)
    }
}
