//! The figures as tables.

use super::contender::{Contender, Peer};
use super::measure::Figures;
use super::simulate::{SIZES, Scaling};
use super::workload::Workload;
use crate::bench::table::markdown;

pub struct Run<'a> {
    pub workload: &'a Workload,
    pub contender: &'a Contender,
    pub figures: Figures,
}

/// A row for each scheduler's run. Lodesman's has its ratios to the peers in brackets.
pub fn on_cluster(runs: &[Run]) -> String {
    let heading = ["Workload", "Scheduler", "CPU ms/pod", "Peak MiB", "Pods/s", "Cap, pods/s"];
    let mut rows = vec![heading.map(String::from)];
    for run in runs.iter().filter(|run| run.contender.is_scheduler()) {
        let beside = |peer| {
            let is_it = |it: &&Run| it.workload == run.workload && it.contender.peer == Some(peer);
            runs.iter().find(is_it).filter(|_| run.contender.peer.is_none()).map(|it| &it.figures)
        };
        let cell = |places: usize, peer, figure: fn(&Figures) -> f64| {
            let own = figure(&run.figures);
            let ratio = beside(peer).map(|other| format!(" ({:.3})", own / figure(other)));
            format!("{own:.places$}{}", ratio.unwrap_or_default())
        };
        rows.push([
            run.workload.to_string(),
            run.contender.name.clone(),
            cell(2, Peer::KubeScheduler, |it| it.cpu_per_pod.as_secs_f64() * 1e3),
            cell(0, Peer::KubeScheduler, |it| it.peak_memory as f64 / f64::from(1 << 20)),
            cell(0, Peer::Cap, |it| it.pods_per_second),
            beside(Peer::Cap).map(|cap| format!("{:.0}", cap.pods_per_second)).unwrap_or_default(),
        ]);
    }
    let key = "In brackets: CPU and memory over kube-scheduler's, and pods/s over the cap.";
    format!("{}\n{key}\n", markdown(&rows))
}

pub fn simulated(scalings: &[Scaling]) -> String {
    let [few, many] = SIZES.map(|pods| format!("CPU µs/pod, {pods} pods"));
    let mut rows = vec![["Workload".into(), few, many, "Ratio".into()]];
    for Scaling { name, cpu_per_pod } in scalings {
        let [few, many] = cpu_per_pod.map(|time| time.as_secs_f64() * 1e6);
        let ratio = format!("{:.2}", many / few);
        rows.push([name.to_string(), format!("{few:.0}"), format!("{many:.0}"), ratio]);
    }
    markdown(&rows)
}
