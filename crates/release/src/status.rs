//! Builds what `release status` and the page show: for each release, every version's configured
//! share beside its measured traffic, errors and latency.

mod deployments;
mod stable;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use jiff::Timestamp;
use lodesman_objects::{Diagnostic, FieldPath, Name, Report, Severity};
use lodesman_route::{Route, Split, figures::Tally};
use serde::Serialize;
use tokio::time::Instant;

use self::deployments::Counts;
pub use self::deployments::{AttemptStatus, DeploymentStatus, RevisionStatus, is_unattended};
use crate::{
    Document, Placement, Reading, Site, Survey, Target,
    canary::CanaryState,
    layout,
    meter::{Meter, Tallies, sum, totals},
    record::{self, Mark, Record},
    replica,
};

/// How the mark of a rollback begins. The Services that it led to follow.
const ROLLBACK: &str = "back to ";
const SHARE_ANNOTATIONS: [&str; 2] = ["service-weight", "service-match"];
const CANARY_ANNOTATIONS: [&str; 8] = [
    "canary",
    "canary-by-cookie",
    "canary-by-header",
    "canary-by-header-pattern",
    "canary-by-header-value",
    "canary-weight",
    "canary-weight-total",
    "affinity-canary-behavior",
];

/// Reads the status again and again, and remembers enough of earlier reads to give rates.
pub struct Monitor<S> {
    site: S,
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
    /// The replicas that answered.
    pub replicas: Vec<String>,
    pub window_seconds: f64,
    pub releases: Vec<ReleaseStatus>,
    pub deployments: Vec<DeploymentStatus>,
    pub warnings: Vec<String>,
    /// The namespaces whose Ingresses were read.
    #[serde(skip)]
    pub(crate) namespaces: Vec<Name>,
}

/// One release: the routes of a document that have the same Services with the same shares.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    pub namespace: Name,
    /// The label of the [`Document`].
    pub ingress: Name,
    pub routes: Vec<String>,
    /// The release is made with `canary-*` annotations, which `lodesman release` can show but not
    /// change.
    pub is_read_only: bool,
    /// The window held no request, so the figures are those since the replicas started.
    pub is_idle: bool,
    pub versions: Vec<VersionStatus>,
    /// The Ingress's last changes by `lodesman release`.
    pub marks: Vec<Mark>,
    /// The latest rollback to one of these versions.
    pub rollback: Option<Mark>,
    /// The weights or the rules are not those that `lodesman release` last wrote.
    pub is_edited_by_hand: bool,
    /// What `check` says of the release's annotations. The page puts all of the Ingress's here.
    pub diagnostics: Vec<Report>,
    pub warnings: Vec<String>,
    /// The labels of the document and of its canary Ingresses.
    #[serde(skip)]
    pub(crate) parts: Vec<Name>,
    #[serde(skip)]
    pub(crate) split: Split,
    /// A weight or a rule is broken, so running replicas may not follow the configured shares.
    #[serde(skip)]
    pub(crate) is_broken: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VersionStatus {
    pub service: Name,
    pub is_stable: bool,
    /// Its share of the requests that match no rule.
    pub configured_percent: f64,
    /// How many rules it has.
    pub rules: usize,
    #[serde(flatten)]
    pub measured: Measured,
    pub ready_pods: usize,
    pub nodes: Vec<String>,
    pub zones: Vec<String>,
}

/// A version's traffic. A figure is `None` if there was no request to compute it from.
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

impl<S: Site> Monitor<S> {
    pub fn new(site: S, window: Duration) -> Self {
        Self { site, window, meter: Meter::default(), started: None, looks: VecDeque::new() }
    }

    /// The status of one release, or else of all in the namespace.
    pub async fn look_at(&mut self, target: Option<&Target>) -> Result<Status, String> {
        match target {
            None => self.look(None).await,
            Some(Target::Document(name)) => self.look(Some(name)).await,
            Some(Target::Deployment(name)) => self.look_at_deployment(name).await,
        }
    }

    /// Reads the status of all releases, or of one Ingress's, which may be a primary or a canary
    /// Ingress. The first call has no rates yet.
    pub async fn look(&mut self, ingress: Option<&str>) -> Result<Status, String> {
        let survey = self.site.survey(None).await?;
        if let Some(label) = ingress.filter(|label| survey.find(label).is_err()) {
            // A survey of all passes over the routes that it cannot read, but this one says why.
            self.site.survey(Some(label)).await?;
        }
        let named = ingress.map(|label| survey.find(label)).transpose()?;
        let states = match ingress {
            None => self.site.deployments(None).await,
            Some(_) => Ok(Vec::new()),
        };
        let (readings, mut warnings) = self.read().await;
        let states = states.unwrap_or_else(|cause| {
            warnings.push(format!("the releases of Deployments are not shown: {cause}"));
            Vec::new()
        });
        // The cluster's routes may all be another controller's.
        let is_foreign = |label: &str| {
            named.is_none()
                && readings.iter().any(|reading| reading.figures.is_ok())
                && readings.iter().all(|reading| reading.served(label).is_none())
        };
        let documents = survey.documents.iter().map(|stored| &stored.document);
        let documents =
            documents.filter(|it| it.as_ingress().is_some() || !is_foreign(&it.label()));
        let mut alike: Vec<Vec<Arc<Route>>> = Vec::new();
        let (routes, diagnostics) =
            layout::compile(documents, &survey.backends, self.site.prefix());
        for route in routes {
            let is_named = named.is_none_or(|named| is_part_of(&named.document, &route));
            match alike.iter_mut().find(|routes| is_alike(&routes[0], &route)) {
                _ if !is_named || !is_split(&route, &survey) => {}
                Some(routes) => routes.push(route),
                None => alike.push(vec![route]),
            }
        }
        let totals = totals(readings.iter().filter_map(|each| each.figures.as_ref().ok()));
        let describe =
            |routes: &Vec<_>| self.describe(routes, &survey, &readings, &totals, &diagnostics);
        Ok(Status {
            releases: alike.iter().filter_map(describe).collect(),
            namespaces: vec![survey.namespace.clone()],
            ..self.of_deployments(&states, &readings, warnings)
        })
    }

    /// Like [`look`](Self::look), for one Deployment.
    pub async fn look_at_deployment(&mut self, name: &str) -> Result<Status, String> {
        let states = self.site.deployments(Some(name)).await?;
        let (readings, warnings) = self.read().await;
        Ok(self.of_deployments(&states, &readings, warnings))
    }

    fn of_deployments(
        &self,
        states: &[CanaryState],
        readings: &[Reading],
        warnings: Vec<String>,
    ) -> Status {
        let (time, answered) = (Timestamp::now(), readings.iter().filter(|it| it.figures.is_ok()));
        let counts = Counts {
            readings,
            recent: self.recent(),
            span: self.span(),
            totals: &totals(readings.iter().filter_map(|each| each.figures.as_ref().ok())),
        };
        Status {
            time,
            replicas: answered.map(|each| each.replica.clone()).collect(),
            window_seconds: counts.span,
            releases: Vec::new(),
            deployments: states.iter().map(|it| DeploymentStatus::of(it, &counts, time)).collect(),
            warnings,
            namespaces: Vec::new(),
        }
    }

    /// What has happened within the window.
    fn recent(&self) -> Vec<&Tallies> {
        self.looks.iter().skip(1).map(|(_, growth)| growth).collect()
    }

    async fn read(&mut self) -> (Vec<Reading>, Vec<String>) {
        let (readings, mut warnings) = match self.site.readings(None).await {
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
        diagnostics: &[Diagnostic],
    ) -> Option<ReleaseStatus> {
        let (route, label) = (&routes[0], routes[0].source.as_ref()?.label());
        let document = &survey.find(&label).ok()?.document;
        let names: Vec<_> = routes.iter().map(|route| route.name()).collect();
        let tally_in = |tallies: &[&Tallies], service: Option<&Name>| {
            sum(tallies.iter().copied(), |it| {
                it.ingress == label
                    && names.contains(&it.route)
                    && service.is_none_or(|service| it.service == *service)
            })
        };
        let recent = self.recent();
        let is_idle = tally_in(&recent, None).sent() == 0;
        let (tallies, span) =
            if is_idle { (vec![totals], None) } else { (recent, Some(self.span())) };
        let (split, all) = (route.split(), tally_in(&tallies, None));
        let record = Record::of(document).unwrap_or_default();
        let group = layout::groups(document).into_iter().find(|group| group.route == names[0]);
        let stable =
            group.as_ref().and_then(|it| stable::among(&it.members, &split, &record.releases));
        let mut warnings = self.broken_shares(document, diagnostics);
        let (mut versions, is_broken) = (Vec::<VersionStatus>::new(), !warnings.is_empty());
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
            warnings.extend(version.warnings(&placement, route));
            versions.push(version);
        }
        if !readings.is_empty() && replica::serving(readings, &label).is_empty() {
            warnings.push(replica::none_found(&label));
        }
        let unwatched = replica::unwatched(readings, &label).into_iter();
        let unwatched = unwatched.filter(|run| versions.iter().any(|it| it.service == run.service));
        warnings.extend(unwatched.map(|run| run.unwatched_warning()));
        let parts = survey.documents.iter().map(|stored| &stored.document);
        let parts = parts.filter(|each| routes.iter().any(|route| is_part_of(each, route)));
        let mut release = ReleaseStatus {
            namespace: document.key().namespace.clone(),
            ingress: label,
            is_read_only: group.is_none(),
            is_idle,
            rollback: record.marks.iter().rfind(|mark| is_rollback_among(mark, &versions)).cloned(),
            is_edited_by_hand: !record.marks.is_empty()
                && record.seal != record::seal(document, self.site.prefix()),
            versions,
            marks: record.marks,
            diagnostics: Vec::new(),
            warnings,
            routes: names,
            parts: parts.map(Document::label).collect(),
            split,
            is_broken,
        };
        let reports = diagnostics.iter().filter(|each| self.is_about_a_release(&each.field));
        let reports = reports.cloned().map(Report::from);
        release.diagnostics = reports.filter(|report| release.is_subject_of(report)).collect();
        Some(release)
    }

    /// A warning for each of the two annotations that running replicas do not follow.
    fn broken_shares(&self, document: &Document, diagnostics: &[Diagnostic]) -> Vec<String> {
        let warning = |name: &str| {
            let field = self.field(name);
            let is_error = |each: &Diagnostic| {
                each.severity == Severity::Error
                    && (each.object.kind, &each.object.key) == (document.kind(), document.key())
                    && each.field == field
            };
            diagnostics.iter().any(is_error).then(|| format!(
                "`{name}` has a broken entry, so running replicas keep their last good shares, not those shown as configured"
            ))
        };
        SHARE_ANNOTATIONS.into_iter().filter_map(warning).collect()
    }

    fn is_about_a_release(&self, field: &FieldPath) -> bool {
        let mut names = SHARE_ANNOTATIONS.into_iter().chain(CANARY_ANNOTATIONS);
        let own = ["lodesman/match-mode", "lodesman/sticky-by"].map(FieldPath::annotation);
        own.contains(field) || names.any(|name| self.field(name) == *field)
    }

    fn field(&self, annotation: &str) -> FieldPath {
        FieldPath::annotation(format!("{}/{annotation}", self.site.prefix()))
    }
}

impl ReleaseStatus {
    /// Whether the report is about the Ingress or one of its canaries.
    pub(crate) fn is_subject_of(&self, report: &Report) -> bool {
        report.object.as_ref().is_some_and(|object| {
            let is_it =
                |label: &Name| Document::identify(label) == (object.kind, &*object.key.name);
            object.key.namespace == self.namespace && self.parts.iter().any(is_it)
        })
    }
}

impl VersionStatus {
    fn warnings(&self, placement: &Placement, route: &Route) -> Vec<String> {
        let effect =
            if route.traffic.keeps_shares { "its share fails" } else { "it gets no traffic" };
        let service = &self.service;
        let empty = (self.ready_pods == 0 && (self.configured_percent > 0.0 || self.rules > 0))
            .then(|| format!("{service} has no ready endpoint, so {effect}"));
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
    /// `own` is one version's tally and `all` is that of all versions. `span` is the seconds that
    /// they cover, if known.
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

/// The marks are the whole Ingress's, and another of its paths may have a release of its own.
fn is_rollback_among(mark: &Mark, versions: &[VersionStatus]) -> bool {
    let is_version = |name: &str| versions.iter().any(|version| *version.service == *name);
    mark.what.strip_prefix(ROLLBACK).is_some_and(|names| names.split([' ', ',']).any(is_version))
}

fn is_alike(one: &Route, other: &Route) -> bool {
    let services = |route: &Route| {
        route.versions().iter().map(|member| member.backend.service.clone()).collect::<Vec<_>>()
    };
    one.source == other.source && services(one) == services(other) && one.split() == other.split()
}

/// Whether the route has several versions that can be told apart.
fn is_split(route: &Route, survey: &Survey) -> bool {
    let has_group = || {
        let stored = route.source.as_ref().and_then(|source| survey.find(&source.label()).ok());
        let mut groups = stored.into_iter().flat_map(|stored| layout::groups(&stored.document));
        groups.any(|group| group.route == route.name())
    };
    route.versions().len() > 1 && (route.rule.is_none() || has_group())
}

/// Whether the route is the document's own, or one that it is a canary Ingress of.
fn is_part_of(document: &Document, route: &Route) -> bool {
    let is_own = route.source.as_ref().is_some_and(|source| source.label() == document.label());
    let Some(ingress) = document.as_ingress().filter(|_| route.rule.is_none()) else {
        return is_own;
    };
    let rules = ingress.rules.iter().filter(|rule| rule.host == route.host);
    let paths = rules.flat_map(|rule| &rule.paths).filter(|path| path.path == route.path);
    let mut services =
        paths.filter_map(|path| path.backend.as_ref()).map(|backend| &backend.service);
    is_own
        || services.any(|service| {
            route.versions().iter().any(|it| !it.is_stable && it.backend.service.name == *service)
        })
}
