//! A model of what surrounds a supervisor: Kubernetes' rollout, the webhook and one proxy. It has
//! no clock, and each tick is a second.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use lodesman_compile::Share;
use lodesman_objects::{Deployment, Key, Labels, Name, Selector, Service};
use lodesman_release::{
    Moment, Pod, Reading,
    canary::{
        CanaryState, Exemption, Gate, Phase, Request, RequestKind, Revision, Rollout, RolloutPod,
        Supervisor,
    },
};
use lodesman_route::figures::{Figures, Followed, Latencies, Subject, Tally, Version};

const REPLICAS: usize = 4;
const MAX_SURGE: usize = 2;

/// An image's name is also its revision's hash. Those that begin with `bad` fail every request.
pub struct Cluster {
    pub deployment: Deployment,
    pub supervisor: Supervisor,
    pub pods: Vec<RolloutPod>,
    /// The Events so far, each as its reason and its message.
    pub events: Vec<String>,
    pub requests_per_tick: u64,
    pub is_blind: bool,
    pub has_webhook: bool,
    /// It outlasts a leader, though the next one does not read it.
    stored_share: Option<Share>,
    numbers: BTreeMap<Name, u64>,
    image: Name,
    tallies: BTreeMap<Subject, Tally>,
    seconds: u64,
}

impl Cluster {
    /// The image `one` is deployed, with three steps of 4 seconds. The annotations' names follow
    /// `lodesman/canary`.
    pub fn new(annotations: &[(&str, &str)]) -> Self {
        let deployment = Deployment {
            key: Key::new("shop", "web"),
            uid: "1".into(),
            annotations: Vec::new(),
            misplaced: Vec::new(),
            pod_labels: labels(),
            selector: Selector::default(),
            replicas: REPLICAS as u32,
            is_recreate: false,
            keeps_capacity: true,
            progress_deadline: Duration::from_mins(10),
            revision: 0,
            is_observed: true,
            is_rolling: false,
            has_ready_pods: true,
        };
        let mut cluster = Self {
            supervisor: Supervisor::new(CanaryState::new(&deployment)),
            deployment,
            pods: Vec::new(),
            events: Vec::new(),
            requests_per_tick: 200,
            is_blind: false,
            has_webhook: true,
            stored_share: None,
            numbers: BTreeMap::new(),
            image: Name::default(),
            tallies: BTreeMap::new(),
            seconds: 0,
        };
        for (name, value) in [("", "5,25,50"), ("-interval", "4s")].iter().chain(annotations) {
            cluster.annotate(name, value);
        }
        cluster.deploy("one");
        cluster
    }

    pub fn annotate(&mut self, suffix: &str, value: &str) {
        let name: Name = format!("lodesman/canary{suffix}").into();
        self.deployment.annotations.retain(|(known, _)| *known != name);
        self.deployment.annotations.push((name, value.into()));
    }

    pub fn deploy(&mut self, image: &str) -> &mut Self {
        if *self.image != *image {
            self.deployment.revision += 1;
            self.image = image.into();
            self.numbers.insert(image.into(), self.deployment.revision);
        }
        self.run(1)
    }

    /// Writes a request on the held pods, as the commands do.
    pub fn order(&mut self, kind: RequestKind) -> &mut Self {
        let request = Request::new(kind, self.time());
        let held = self.pods.iter_mut().filter(|pod| pod.gate == Gate::Shut);
        held.for_each(|pod| pod.request = Some(request.clone()));
        self.run(1)
    }

    /// Replaces the supervisor by one that knows only what was stored.
    pub fn change_leader(&mut self) {
        let stored = serde_json::to_string(&self.supervisor.state).unwrap();
        let state = CanaryState::parse(&stored).unwrap();
        assert_eq!(state, self.supervisor.state);
        self.supervisor = Supervisor::new(state);
    }

    pub fn run(&mut self, seconds: u64) -> &mut Self {
        (0..seconds).for_each(|_| self.tick());
        self
    }

    /// Runs until the latest release is in that phase, and returns how many seconds that took.
    #[track_caller]
    pub fn until(&mut self, phase: Phase) -> u64 {
        let began = self.seconds;
        while self.phase() != Some(phase) {
            assert!(self.seconds < began + 200, "never {phase}: {:#?}", self.events);
            self.tick();
        }
        self.seconds - began
    }

    /// The phase of the latest release.
    pub fn phase(&self) -> Option<Phase> {
        let state = &self.supervisor.state;
        state.current.as_ref().or(state.history.last()).map(|attempt| attempt.phase)
    }

    pub fn image(&self) -> &Name {
        &self.image
    }

    /// The share that a proxy would follow now.
    pub fn share(&self) -> Option<&Share> {
        let is_live = |share: &&Share| share.stamp.is_some() && share.until > Some(self.time());
        self.stored_share.as_ref().filter(is_live)
    }

    /// Counts the pods, as in `4 one, 2 two held`.
    pub fn census(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for pod in &self.pods {
            let held = if pod.gate == Gate::Shut { " held" } else { "" };
            *counts.entry((held, &pod.revision)).or_default() += 1;
        }
        let parts = counts.iter().map(|((held, image), count)| format!("{count} {image}{held}"));
        parts.collect::<Vec<_>>().join(", ")
    }

    pub fn count_events(&self, text: &str) -> usize {
        self.events.iter().filter(|event| event.contains(text)).count()
    }

    fn time(&self) -> Timestamp {
        Timestamp::from_second(self.seconds as i64).unwrap()
    }

    fn tick(&mut self) {
        self.seconds += 1;
        self.roll();
        let figures = self.serve();
        let figures = if self.is_blind { Err("refused".into()) } else { Ok(figures) };
        let service = Service {
            key: self.deployment.key.clone(),
            uid: None,
            ports: Box::default(),
            external_name: None,
            cluster_ip: None,
            selector: labels(),
            publishes_unready: false,
            prefers_same_zone: false,
        };
        let rollout = Rollout {
            deployment: &self.deployment,
            revisions: &self.revisions(),
            pods: &self.pods,
            services: &[Arc::new(service)],
            readings: &Ok(vec![Reading { replica: "proxy".into(), installation: None, figures }]),
        };
        let elapsed = Duration::from_secs(self.seconds);
        let now = Moment { elapsed, time: self.time(), random: 0 };
        let effects = self.supervisor.step(&rollout, now);
        self.stored_share = self.supervisor.share.clone();
        self.events
            .extend(effects.notices.iter().map(|it| format!("{} {}", it.reason, it.message)));
        for pod in self.pods.iter_mut().filter(|it| effects.gates.contains(&it.pod.name)) {
            (pod.gate, pod.pod.why_unready) = (Gate::Open, None);
        }
    }

    /// Old pods that are held leave at once. Those that are ready leave when they can be spared.
    fn roll(&mut self) {
        let image = self.image.clone();
        self.pods.retain(|pod| pod.revision == image || pod.gate != Gate::Shut);
        let ready = self.pods.iter().filter(|pod| pod.gate != Gate::Shut).count();
        let old = self.pods.extract_if(.., |pod| pod.revision != image);
        old.take(ready.saturating_sub(REPLICAS)).for_each(drop);
        let known = (&self.deployment, &self.supervisor.state);
        let is_held = self.has_webhook
            && Exemption::of(&image, known, &self.revisions(), Some(true)).is_none();
        let created = self.pods.iter().filter(|pod| pod.revision == image).count();
        for number in (created..REPLICAS).take(REPLICAS + MAX_SURGE - self.pods.len()) {
            let name = format!("{image}-{}-{number}", self.seconds);
            self.pods.push(RolloutPod {
                pod: Pod { name, why_unready: is_held.then(|| "held".into()), ..Pod::default() },
                revision: image.clone(),
                gate: if is_held { Gate::Shut } else { Gate::Absent },
                are_containers_ready: true,
                request: None,
            });
        }
    }

    fn revisions(&self) -> Vec<Revision> {
        let revision = |(hash, &number): (&Name, &u64)| {
            let pods = self.pods.iter().filter(|pod| pod.revision == *hash);
            let (desired, ready) =
                (pods.clone().count(), pods.filter(|pod| pod.gate != Gate::Shut).count());
            Revision { hash: hash.clone(), number, desired, ready, images: vec![hash.to_string()] }
        };
        self.numbers.iter().map(revision).collect()
    }

    /// Splits a second's requests by the share, and returns the proxy's figures.
    fn serve(&mut self) -> Figures {
        let subject = |revision| Subject {
            ingress: "web".into(),
            route: "*/".into(),
            service: "web".into(),
            revision,
        };
        let (mut canaries, mut rest) = (Vec::new(), self.requests_per_tick);
        if let Some(share) = self.share().cloned() {
            let revision: Name = format!("web-{}", share.revision).into();
            let new = subject(Some(revision.clone()));
            let requests = (rest as f64 * share.percent.fraction()) as u64;
            let errors = if share.revision.starts_with("bad") { requests } else { 0 };
            let tally = Tally { requests, errors, ..Tally::default() };
            self.tallies.entry(new.clone()).or_default().add(&tally);
            rest -= requests;
            let (deployment, stamp) = (share.deployment, share.stamp);
            canaries.push(Followed { deployment, revision, stamp, subjects: vec![new] });
        }
        self.tallies.entry(subject(None)).or_default().requests += rest;
        let versions = self.tallies.clone().into_iter();
        Figures {
            process: "1".into(),
            uptime_seconds: self.seconds as f64,
            versions: versions
                .map(|(subject, tally)| Version { subject, tally, waiting: Latencies::default() })
                .collect(),
            services: Some(vec!["web".into()]),
            canaries,
            ..Figures::default()
        }
    }
}

fn labels() -> Labels {
    [("app", "web")].into_iter().collect()
}
