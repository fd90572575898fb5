//! The figures as tables.

use super::contender::{Contender, Peer};
use super::measure::Figures;
use super::simulate::{SIZES, Scaling};
use super::workload::Workload;
use crate::bench::{statistics::Quartiles, table::markdown};

pub struct Run<'a> {
    pub workload: &'a Workload,
    pub contender: &'a Contender,
    pub rounds: Vec<Figures>,
}

/// A row for each scheduler's run. Lodesman's also has its ratios to the peers.
pub fn on_cluster(runs: &[Run]) -> String {
    let heading = ["Workload", "Scheduler", "CPU ms/pod", "Peak MiB", "Pods/s", "Cap, pods/s"];
    let mut rows = vec![heading.map(String::from)];
    for run in runs.iter().filter(|run| run.contender.is_scheduler()) {
        let beside = |peer| {
            let is_it = |it: &&Run| it.workload == run.workload && it.contender.peer == Some(peer);
            runs.iter().find(is_it).filter(|_| run.contender.peer.is_none()).map(|it| &it.rounds)
        };
        let cell = |places: usize, peer, figure: fn(&Figures) -> f64| {
            let own = median(&run.rounds, figure);
            match beside(peer).map(|other| Quartiles::of_ratios(&run.rounds, other, figure)) {
                None => format!("{own:.places$}"),
                Some(ratio) if run.rounds.len() == 1 => {
                    format!("{own:.places$} = {:.3}", ratio.median)
                }
                Some(ratio) => format!("{own:.places$} = {ratio:.3}"),
            }
        };
        let cap = beside(Peer::Cap).map(|cap| median(cap, |it| it.pods_per_second));
        rows.push([
            run.workload.to_string(),
            run.contender.name.clone(),
            cell(2, Peer::KubeScheduler, |it| it.cpu_per_pod.as_secs_f64() * 1e3),
            cell(0, Peer::KubeScheduler, |it| it.peak_memory as f64 / f64::from(1 << 20)),
            cell(0, Peer::Cap, |it| it.pods_per_second),
            cap.map(|cap| format!("{cap:.0}")).unwrap_or_default(),
        ]);
    }
    let key = "After `=`: CPU and memory over kube-scheduler's, and pods/s over the cap.";
    format!("{}\n{key}\n", markdown(&rows))
}

fn median(rounds: &[Figures], figure: fn(&Figures) -> f64) -> f64 {
    Quartiles::of(rounds.iter().map(figure)).median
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
