//! `lodesman profiles`, and the reading of the scheduler's configuration.

mod kube_scheduler;
mod manual;
mod random;
mod rules;

use std::{collections::BTreeMap, fs, path::PathBuf};

use lodesman_objects::Report;
use lodesman_scheduler::config::Config;
use serde_json::{Value, json};

use super::run;

/// By profile and extension point: names, with weights at score.
type Lists = BTreeMap<(String, String), Vec<(String, Option<i64>)>>;

fn lists(profiles: &Value) -> Lists {
    let mut all = Lists::new();
    for (profile, points) in profiles.as_object().unwrap() {
        for (point, plugins) in points.as_object().unwrap() {
            for plugin in plugins.as_array().unwrap() {
                let entry = (plugin["name"].as_str().unwrap().into(), plugin["weight"].as_i64());
                all.entry((profile.clone(), point.clone())).or_default().push(entry);
            }
        }
    }
    all
}

/// Each recorded case's name, configuration and result.
fn cases() -> Vec<(String, String, Value)> {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/cases/profiles");
    let names = fs::read_dir(&folder).unwrap().filter_map(|entry| {
        Some(entry.unwrap().file_name().to_str()?.strip_suffix(".yaml")?.to_owned())
    });
    let text = |name: String| fs::read_to_string(folder.join(name)).unwrap();
    let cases: Vec<_> = names
        .map(|name| {
            let expected = serde_json::from_str(&text(format!("{name}.expected.json"))).unwrap();
            (name.clone(), text(name + ".yaml"), expected)
        })
        .collect();
    assert!(cases.len() >= 36);
    cases
}

fn file(version: &str, body: &str) -> String {
    format!(
        "apiVersion: kubescheduler.config.k8s.io/{version}\nkind: KubeSchedulerConfiguration\n{body}\n"
    )
}

fn read(text: impl AsRef<[u8]>) -> (Option<Config>, Vec<Report>) {
    Config::read(&"config.yaml".into(), text.as_ref(), None)
}

#[track_caller]
fn accepted(text: &str) -> Config {
    let (config, reports) = read(text);
    config.unwrap_or_else(|| panic!("{reports:#?}\n{text}"))
}

#[test]
fn each_recorded_case_gives_kube_schedulers_lists_or_its_refusal() {
    for (name, config, expected) in cases() {
        let run = run("profiles --config app.yaml -o json", &config);
        if expected["valid"] == true {
            assert_eq!(run.status, Some(0), "{name}: {}", run.stderr);
            assert_eq!(lists(&run.json()["profiles"]), lists(&expected["profiles"]), "{name}");
        } else {
            assert_eq!((run.status, &*run.stdout), (Some(1), ""), "{name}");
            assert!(run.stderr.contains("--> app.yaml:"), "{name}: {}", run.stderr);
        }
    }
}

#[test]
fn text_and_json_show_weights_origins_arguments_and_what_was_disabled() {
    let config = file(
        "v1beta1",
        "profiles:
- schedulerName: packer
  plugins:
    score:
      disabled: [{name: NodeResourcesLeastAllocated}, {name: ImageLocality}]
      enabled: [{name: NodeResourcesMostAllocated, weight: 5}, {name: ImageLocality, weight: 2}]
  pluginConfig: [{name: NodeResourcesMostAllocated, args: {resources: [{name: cpu, weight: 3}]}}]",
    );
    let text = run("profiles --config app.yaml", &config).stdout;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "Profile packer (v1beta1, over DefaultProvider's plugins)",
        "PodTopologySpread 2 default",
        "NodeResourcesMostAllocated 5 added; runs as NodeResourcesFit",
        "ImageLocality 2 overridden",
        "NodeResourcesLeastAllocated disabled",
        "NodeResourcesMostAllocated resources: [cpu x3]",
    ] {
        assert!(words.contains(part), "{part}\n{text}");
    }
    let document = run("profiles --config - -o json", &config).json();
    let last = document["profiles"]["packer"]["score"].as_array().unwrap().last().unwrap();
    assert_eq!((&last["origin"], &last["weight"]), (&json!("overridden"), &json!(2)));
    assert_eq!(
        document["details"]["packer"]["disabled"],
        json!({"score": ["NodeResourcesLeastAllocated"]})
    );
}

#[test]
fn the_provider_flag_counts_alone_and_under_v1beta1_and_is_reported_elsewhere() {
    let flag = "profiles -o json --algorithm-provider ClusterAutoscalerProvider";
    assert!(run(flag, "").stdout.contains("NodeResourcesMostAllocated"));
    for (version, counts) in
        [("v1alpha1", false), ("v1alpha2", false), ("v1beta1", true), ("v1", false)]
    {
        let run = run(&format!("{flag} --config app.yaml"), &file(version, ""));
        assert_eq!(run.stdout.contains("MostAllocated"), counts, "{version}");
        assert_eq!(run.stderr.contains("--algorithm-provider has no effect"), !counts, "{version}");
    }
    assert_eq!(run("profiles --algorithm-provider Packing", "").status, Some(2));
}

#[test]
fn an_upgrade_says_what_it_leaves_out() {
    let body = "healthzBindAddress: 127.0.0.1:10251
profiles: [{plugins: {score: {enabled: [{name: NodeResourcesMostAllocated, weight: 3}]}}}]";
    let run = run("profiles --config app.yaml -o yaml", &file("v1alpha2", body));
    for loss in ["NodePreferAvoidPods has", "scorer, LeastAllocated, has", "healthzBindAddress has"]
    {
        let loss = format!("{loss} no equivalent in v1");
        assert!(run.stdout.contains(&loss) && run.stderr.contains(&loss), "{loss}");
    }
    assert!(run.stdout.contains("type: MostAllocated"));
    assert_eq!(read(&run.stdout).1, []);
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    for path in ["missing.yaml", ".", "/dev/zero"] {
        let run = run(&format!("profiles --config {path}"), "");
        assert_eq!(run.status, Some(1));
        assert!(run.stderr.contains(&format!("cannot read {path}")), "{}", run.stderr);
    }
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let (_, text, _) = cases().into_iter().find(|(name, ..)| name == "v1-all-args").unwrap();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.as_bytes(), &wide] {
        assert_eq!(read(bytes).0.unwrap().plan, accepted(&text).plan);
    }
}
