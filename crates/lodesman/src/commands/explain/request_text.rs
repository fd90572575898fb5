//! The text output of `explain request`. The release page's Explain box shows the same text.

use lodesman_objects::printable;
use lodesman_route::{
    ExplainedListener, ExplainedRoute, Explanation, MatchKind, Outcome, RequestHead, Share,
};

use crate::output::{BOLD, DIM, GREEN};

/// Longer lists would bury the answer, so they are cut off. The JSON output has them in full.
const MAX_ENDPOINTS: usize = 8;
const MAX_CANDIDATES: usize = 20;

pub fn render(request: &RequestHead<'_>, explanation: &Explanation) -> String {
    let Explanation { listener, route, candidates, rule, filters, shares, calls, outcome } =
        explanation;
    let host = String::from_utf8_lossy(request.authority());
    let line = format!("{} {}://{host}{}", request.method, request.scheme(), request.target_text());
    let route = route.as_ref().map_or_else(|| "none".into(), describe_route);
    let rule = match rule {
        Some(rule) => Some(printable(rule).into_owned()),
        None => (listener.is_none() && has_several_services(shares)).then(|| "none matches".into()),
    };
    let losers = candidates.iter().take(MAX_CANDIDATES).flat_map(|candidate| {
        [
            describe_route(&candidate.route),
            format!("  {DIM}{}{DIM:#}", printable(&candidate.reason)),
        ]
    });
    [
        section("Request", [printable(&line).into_owned()]),
        section("Gateway", listener.iter().flat_map(describe_listener)),
        section("Route", [route]),
        section("Lost", losers.chain(more(candidates.len(), MAX_CANDIDATES))),
        section("Rule", rule),
        section("Filters", filters.iter().map(|filter| printable(filter).into_owned())),
        section("Shares", describe_shares(shares)),
        section("Calls", calls.iter().map(|call| printable(call).into_owned())),
        section("Outcome", [printable(&describe_outcome(outcome)).into_owned()]),
    ]
    .concat()
}

/// The revisions of one Service have shares of their own, but no rule of the route chooses between
/// them.
fn has_several_services(shares: &[Share]) -> bool {
    let is_revision =
        |pair: &[Share]| pair[1].revision.is_some() && pair[0].service == pair[1].service;
    !shares.windows(2).all(is_revision)
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let titles = [title].into_iter().chain(std::iter::repeat(""));
    titles.zip(lines).map(|(title, line)| format!("{BOLD}{title:9}{BOLD:#}{line}\n")).collect()
}

fn describe_listener(listener: &ExplainedListener) -> impl Iterator<Item = String> {
    let ExplainedListener { gateway, name, hostname, port, needs_client_certificate } = listener;
    let host = if hostname.is_empty() { "any host" } else { hostname };
    let line = match name {
        Some(name) => format!("{gateway}, listener {name} ({host}, port {port})"),
        None => format!("{gateway}, port {port}"),
    };
    let note = needs_client_certificate
        .then(|| format!("  {DIM}the handshake fails without a valid client certificate{DIM:#}"));
    [printable(&line).into_owned()].into_iter().chain(note)
}

fn describe_route(route: &ExplainedRoute) -> String {
    let host = if route.host.is_empty() { "any host" } else { &route.host };
    let place = match route.path_type {
        MatchKind::Default => format!("{host}, the default for paths that no rule takes"),
        MatchKind::Connection => format!("{host}, the whole connection"),
        path_type => format!("{host} {} ({path_type:?})", route.path),
    };
    let owner = route.source.as_ref().map(|source| format!("from {} {source}", source.kind));
    let rule = route.rule.as_ref().map(|rule| match rule.starts_with("rules[") {
        true => rule.to_string(),
        false => format!("rule {rule}"),
    });
    let parts =
        [place].into_iter().chain(route.conditions.iter().cloned()).chain(owner).chain(rule);
    printable(&parts.collect::<Vec<_>>().join(", ")).into_owned()
}

fn describe_shares(shares: &[Share]) -> Vec<String> {
    let name = |share: &Share| {
        let revision = share.revision.as_ref().map(|revision| format!(" ({revision})"));
        let name = format!("{}:{}{}", share.service, share.port, revision.unwrap_or_default());
        printable(&name).into_owned()
    };
    let width = shares.iter().map(|share| name(share).len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for share in shares {
        let shown = share.endpoints.iter().take(MAX_ENDPOINTS).cloned();
        let endpoints: Vec<_> = shown.chain(more(share.endpoints.len(), MAX_ENDPOINTS)).collect();
        let style = if share.percent > 0.0 { GREEN } else { DIM };
        let percent = percent(share.percent);
        let line = format!("{style}{percent:>6}{style:#}  {:width$}  ", name(share));
        lines.push((line + &printable(&endpoints.join(", "))).trim_end().to_owned());
        let choice = share.choice.as_ref().map(|choice| format!("endpoint: {choice}"));
        let outcome =
            share.outcome.as_ref().map(|it| format!("this share is {}", describe_outcome(it)));
        let notes = share.note.iter().chain(&choice).chain(&share.filters).chain(&outcome);
        lines.extend(notes.map(|note| format!("{:8}{DIM}{}{DIM:#}", "", printable(note))));
    }
    lines
}

/// Formats a share, with enough digits that a tiny one doesn't show as 0% or a huge one as 100%.
fn percent(value: f64) -> String {
    let is_extreme = value.min(100.0 - value) < 0.1;
    let digits = format!("{value:.*}", if is_extreme { 6 } else { 2 });
    format!("{}%", digits.trim_end_matches('0').trim_end_matches('.'))
}

fn describe_outcome(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Forward { target, protocol, host: None } => {
            format!("forwarded over {protocol} as {target}")
        }
        Outcome::Forward { target, protocol, host: Some(host) } => {
            format!("forwarded over {protocol} as {target}, with the host {host}")
        }
        Outcome::Reply { status, location: None, reason } => format!("answered {status}: {reason}"),
        Outcome::Reply { status, location: Some(location), reason } => {
            format!("redirected with {status} to {location}: {reason}")
        }
    }
}

fn more(total: usize, shown: usize) -> Option<String> {
    (total > shown).then(|| format!("and {} more (see -o json)", total - shown))
}

#[cfg(test)]
mod tests {
    use super::percent;

    #[test]
    fn a_tiny_share_is_not_shown_as_none() {
        let shown = [0.0, 100.0, 20.0, 100.0 / 3.0, 0.0001, 99.9999].map(percent);
        assert_eq!(shown, ["0%", "100%", "20%", "33.33%", "0.0001%", "99.9999%"]);
    }
}
