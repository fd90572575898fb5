//! Compares our reading of a configuration with the real kube-scheduler's. Given
//! `--write-config-to`, it builds its profiles, writes them out and exits.

use std::{env, fs};

use lodesman_objects::yaml::{Tree, decode};
use lodesman_testkit::{Port, tools::KUBE_SCHEDULER};
use serde_json::{Value, json};

use super::{
    Lists, cases, lists,
    random::{VERSIONS, configuration},
    read, run,
};

struct Answer {
    lists: Lists,
    /// With every default filled in.
    written: Value,
}

/// The error is kube-scheduler's log.
fn judge(config: &str) -> Result<Answer, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.yaml"), config).unwrap();
    // kube-scheduler carries on if the API server refuses connections, but waits for one that
    // doesn't answer.
    let master = Port::reserve();
    let output = (KUBE_SCHEDULER.command().unwrap().current_dir(&folder))
        .args(["--config=in.yaml", "--write-config-to=out.yaml", "--secure-port=0"])
        .args(["-v=2", "--logging-format=json"])
        .arg(format!("--master=http://{}", master.address()))
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        return Err(log.lines().filter(|line| !line.contains("FLAG")).collect());
    }
    let tree = Tree::parse(&fs::read(folder.path().join("out.yaml")).unwrap()).unwrap();
    let written: Value = decode(tree.documents().next().unwrap()).value.unwrap();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let expanded = lines.filter_map(|line| line["Plugins"].as_object().cloned());
    let mut lists = Lists::new();
    for (profile, points) in written["profiles"].as_array().unwrap().iter().zip(expanded) {
        for (point, stanza) in points {
            let point = point[..1].to_lowercase() + &point[1..];
            for plugin in stanza["Enabled"].as_array().into_iter().flatten() {
                let key = (profile["schedulerName"].as_str().unwrap().into(), point.clone());
                let weight = plugin["Weight"].as_i64().filter(|_| point == "score");
                lists
                    .entry(key)
                    .or_default()
                    .push((plugin["Name"].as_str().unwrap().into(), weight));
            }
        }
    }
    Ok(Answer { lists, written })
}

/// Whether both accept `config`. They must agree on that, and on every list and argument.
fn both_accept(config: &str) -> bool {
    let ours = run("profiles --config app.yaml -o json", config);
    let theirs = match judge(config) {
        Ok(theirs) => theirs,
        Err(log) => {
            // A plugin at a point that it gained after 1.34 gets a warning from us.
            let is_newer = log.contains("does not extend") && ours.stderr.contains("no effect at");
            assert!(
                is_newer || ours.status == Some(1),
                "only kube-scheduler refuses: {log}\n{config}"
            );
            return false;
        }
    };
    assert_eq!(ours.status, Some(0), "only Lodesman refuses: {}\n{config}", ours.stderr);
    let ours = ours.json();
    assert_eq!(lists(&ours["profiles"]), theirs.lists, "{config}");
    for profile in theirs.written["profiles"].as_array().unwrap() {
        let details = &ours["details"][profile["schedulerName"].as_str().unwrap()];
        for (name, arguments) in details["arguments"].as_object().unwrap() {
            let mut entries = profile["pluginConfig"].as_array().unwrap().iter();
            let mut expected =
                entries.find(|entry| entry["name"] == **name).unwrap()["args"].clone();
            expected.as_object_mut().unwrap().retain(|key, _| key != "apiVersion" && key != "kind");
            assert_eq!(json!({name: arguments}), json!({name: expected}), "{config}");
        }
    }
    true
}

fn seeds(default: u64) -> std::ops::Range<u64> {
    0..env::var("LODESMAN_CONFIGURATIONS").map_or(default, |text| text.parse().expect("a number"))
}

#[test]
fn random_v1_files_get_the_same_verdict_lists_and_arguments() {
    let (valid, invalid): (Vec<_>, Vec<_>) =
        seeds(48).partition(|seed| both_accept(&configuration("v1", *seed)));
    println!("{} accepted and {} refused by both", valid.len(), invalid.len());
    assert!(valid.len() >= 10 && invalid.len() >= 10);
}

#[test]
fn upgraded_files_are_accepted() {
    let recorded = cases().into_iter().map(|(_, config, _)| config);
    let random = seeds(24).map(|seed| configuration(VERSIONS[seed as usize % 3], seed));
    let upgraded: Vec<_> =
        recorded.chain(random).filter_map(|text| Some(read(text).0?.upgrade().yaml)).collect();
    println!("{} upgraded", upgraded.len());
    assert!(upgraded.len() >= 24);
    for yaml in upgraded {
        assert!(both_accept(&yaml), "{yaml}");
    }
}
