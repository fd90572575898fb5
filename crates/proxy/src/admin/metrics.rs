//! Writes the text of `/metrics`. Series that ingress-nginx has keep its names, so that existing
//! dashboards work, and the others begin with `lodesman_`.

mod family;
mod process;
mod requests;

use std::io::Write;

use self::family::{LabelSet, Value};
use crate::shared::Shared;

pub(super) fn expose(shared: &Shared, output: &mut dyn Write) -> prometheus::Result<()> {
    let mut page = MetricsWriter { shared, output };
    page.requests()?;
    page.refusals()?;
    page.table()?;
    page.runs()?;
    page.process()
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
