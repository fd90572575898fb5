//! Watches the releases of a namespace.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use jiff::Timestamp;
use lodesman_objects::Name;
use lodesman_routing::{Route, figures::Tally};
use serde::Serialize;
use tokio::time::Instant;

use crate::{
    Placement, Reading, Site, Survey, layout,
    meter::{Meter, Tallies, sum, totals},
    plan::{State, unreadable},
    record::{Mark, Record},
    replica,
};

pub struct Monitor<'a, S> {
    site: &'a S,
    /// Rates are over about this long.
    window: Duration,
    meter: Meter,
    started: Option<Instant>,
    /// Each look's time, and what had happened since the one before.
    looks: VecDeque<(Instant, Tallies)>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub time: Timestamp,
    /// Those that answered.
    pub replicas: Vec<String>,
    pub window_seconds: f64,
    pub releases: Vec<ReleaseStatus>,
    pub warnings: Vec<String>,
}

/// The routes of one Ingress that are split alike.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    pub namespace: Name,
    pub ingress: Name,
    pub routes: Vec<String>,
    /// It is written with `canary-*`.
    pub is_read_only: bool,
    /// The window held no request, so the figures are those since the replicas started.
    pub is_idle: bool,
    pub versions: Vec<VersionStatus>,
    /// The Ingress's last changes by `lodesman release`.
    pub marks: Vec<Mark>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VersionStatus {
    pub service: Name,
    pub is_stable: bool,
    /// Of the requests that match no rule.
    pub configured_percent: f64,
    /// How many rules it has.
    pub rules: usize,
    #[serde(flatten)]
    pub measured: Measured,
    pub ready_pods: usize,
    pub nodes: Vec<String>,
    pub zones: Vec<String>,
}

/// Each is `None` without a request to tell by.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measured {
    pub requests: u64,
    pub requests_per_second: f64,
    pub measured_percent: Option<f64>,
    pub error_percent: Option<f64>,
    pub p50_seconds: Option<f64>,
    pub p99_seconds: Option<f64>,
}

impl<'a, S: Site> Monitor<'a, S> {
    pub fn new(site: &'a S, window: Duration) -> Self {
        Self { site, window, meter: Meter::default(), started: None, looks: VecDeque::new() }
    }

    /// The first look has no rates yet. `ingress` may be a primary's name or a canary's.
    pub async fn look(&mut self, ingress: Option<&str>) -> Result<Status, String> {
        let survey = self.site.survey(None).await?;
        let named = ingress.map(|name| survey.ingress(name)).transpose()?;
        let (readings, warnings) = self.read().await;
        let ingresses = survey.ingresses.iter().map(|stored| &*stored.ingress);
        let mut alike: Vec<Vec<Arc<Route>>> = Vec::new();
        for route in layout::routes(ingresses, &survey.backends, self.site.prefix()) {
            let is_named = named.is_none_or(|named| is_part_of(&named.ingress, &route));
            match alike.iter_mut().find(|routes| is_alike(&routes[0], &route)) {
                _ if route.versions().len() < 2 || !is_named => {}
                Some(routes) => routes.push(route),
                None => alike.push(vec![route]),
            }
        }
        let answered = readings.iter().filter(|each| each.figures.is_ok());
        let totals = totals(readings.iter().filter_map(|each| each.figures.as_ref().ok()));
        Ok(Status {
            time: Timestamp::now(),
            replicas: answered.map(|each| each.replica.clone()).collect(),
            window_seconds: self.span(),
            releases: alike
                .iter()
                .filter_map(|routes| self.describe(routes, &survey, &readings, &totals))
                .collect(),
            warnings,
        })
    }

    async fn read(&mut self) -> (Vec<Reading>, Vec<String>) {
        let (readings, mut warnings) = match self.site.readings().await {
            Ok(readings) if readings.is_empty() => {
                (readings, vec!["no replica was found; name them with --replica".into()])
            }
            Ok(readings) => (readings, Vec::new()),
            Err(cause) => (Vec::new(), vec![cause]),
        };
        let now = Instant::now();
        let age = now - *self.started.get_or_insert(now);
        let growth =
            self.meter.growth(readings.iter().filter_map(|each| each.figures.as_ref().ok()), age);
        self.looks.push_back((now, growth));
        while self.looks.get(1).is_some_and(|(time, _)| now - *time >= self.window) {
            self.looks.pop_front();
        }
        warnings.extend(readings.iter().filter_map(|each| {
            let cause = each.figures.as_ref().err()?;
            Some(format!("the figures lack the replica {}: {cause}", each.replica))
        }));
        (readings, warnings)
    }

    fn span(&self) -> f64 {
        self.looks
            .front()
            .zip(self.looks.back())
            .map_or(0.0, |(first, last)| (last.0 - first.0).as_secs_f64())
    }

    fn describe(
        &self,
        routes: &[Arc<Route>],
        survey: &Survey,
        readings: &[Reading],
        totals: &Tallies,
    ) -> Option<ReleaseStatus> {
        let (route, key) = (&routes[0], routes[0].ingress.as_ref()?);
        let ingress = &survey.ingress(&key.name).ok()?.ingress;
        let names: Vec<_> = routes.iter().map(|route| route.name()).collect();
        let tally_in = |tallies: &[&Tallies], service: Option<&Name>| {
            sum(tallies.iter().copied(), |it| {
                it.ingress == key.name
                    && names.contains(&it.route)
                    && service.is_none_or(|service| it.service == *service)
            })
        };
        let recent: Vec<_> = self.looks.iter().skip(1).map(|(_, growth)| growth).collect();
        let is_idle = tally_in(&recent, None).sent() == 0;
        let (tallies, span) =
            if is_idle { (vec![totals], None) } else { (recent, Some(self.span())) };
        let state = State::read(ingress, survey, self.site.prefix()).ok();
        let stable = state.as_ref().and_then(|state| {
            Some(state.stable(state.groups.iter().find(|group| group.route == names[0])?, &[]))
        });
        let (split, all) = (route.split(), tally_in(&tallies, None));
        let (mut versions, mut warnings) = (Vec::<VersionStatus>::new(), Vec::new());
        warnings.extend(unreadable(ingress, self.site.prefix()).map(|(name, fault)| {
            format!("`{name}` does not parse, so running replicas keep their last good shares, not those shown as configured: {fault}")
        }));
        for member in route.versions() {
            let service = &member.backend.service.name;
            if versions.iter().any(|earlier| earlier.service == *service) {
                continue;
            }
            let placement = survey.placements.get(service).cloned().unwrap_or_default();
            let version = VersionStatus {
                service: service.clone(),
                is_stable: stable.map_or(member.is_stable, |stable| stable == service),
                configured_percent: 100.0 * layout::share(&split.unmatched, service),
                rules: split.rules.iter().filter(|(owner, ..)| owner == service).count(),
                measured: Measured::of(&tally_in(&tallies, Some(service)), &all, span),
                ready_pods: layout::ready_endpoints(route, service),
                nodes: placement.nodes.iter().cloned().collect(),
                zones: placement.zones.iter().cloned().collect(),
            };
            warnings.extend(version.warnings(&placement));
            versions.push(version);
        }
        if !readings.is_empty() && replica::serving(readings, &key.name).is_empty() {
            warnings.push(replica::NONE_FOUND.into());
        }
        Some(ReleaseStatus {
            namespace: key.namespace.clone(),
            ingress: key.name.clone(),
            is_read_only: !layout::groups(ingress).iter().any(|group| group.route == names[0]),
            is_idle,
            versions,
            marks: Record::of(ingress).unwrap_or_default().marks,
            warnings,
            routes: names,
        })
    }
}

impl VersionStatus {
    fn warnings(&self, placement: &Placement) -> Vec<String> {
        let service = &self.service;
        let empty = (self.ready_pods == 0 && (self.configured_percent > 0.0 || self.rules > 0))
            .then(|| format!("{service} has no ready endpoint, so it gets no traffic"));
        let alone = match &self.nodes[..] {
            [node] => Some(format!("{service} sits on one node, {node}")),
            _ => None,
        };
        let pending =
            placement.pending.first().map(|(pod, reason)| match placement.pending.len() {
                1 => format!("{service} has a Pending pod, {pod}: {reason}"),
                count => format!("{service} has {count} Pending pods, such as {pod}: {reason}"),
            });
        [empty, alone, pending].into_iter().flatten().collect()
    }
}

impl Measured {
    /// `all` is the whole release's, and `span` the seconds that the tallies cover, if known.
    pub fn of(own: &Tally, all: &Tally, span: Option<f64>) -> Self {
        let percent =
            |part: u64, whole: u64| (whole > 0).then(|| 100.0 * part as f64 / whole as f64);
        let quantile = |fraction| own.latencies.quantile(fraction).map(|time| time.as_secs_f64());
        Self {
            requests: own.sent(),
            requests_per_second: span
                .filter(|span| *span > 0.0)
                .map_or(0.0, |span| own.sent() as f64 / span),
            measured_percent: percent(own.sent(), all.sent()),
            error_percent: percent(own.errors, own.requests),
            p50_seconds: quantile(0.5),
            p99_seconds: quantile(0.99),
        }
    }
}

fn is_alike(one: &Route, other: &Route) -> bool {
    let services = |route: &Route| {
        route.versions().iter().map(|member| member.backend.service.clone()).collect::<Vec<_>>()
    };
    one.ingress == other.ingress && services(one) == services(other) && one.split() == other.split()
}

/// Whether the route is the Ingress's own, or one that it is a canary of.
fn is_part_of(ingress: &lodesman_objects::Ingress, route: &Route) -> bool {
    let rules = ingress.rules.iter().filter(|rule| rule.host == route.host);
    let paths = rules.flat_map(|rule| &rule.paths).filter(|path| path.path == route.path);
    let mut services =
        paths.filter_map(|path| path.backend.as_ref()).map(|backend| &backend.service);
    route.ingress.as_ref() == Some(&ingress.key)
        || services.any(|service| {
            route.versions().iter().any(|it| !it.is_stable && it.backend.service.name == *service)
        })
}
