//! Rules between pods: affinity, anti-affinity, topology spread and who belongs together.

use serde_json::{Value, json};

use super::dice::Dice;
use super::node_rules::{PREFERRED, REQUIRED};
use super::snapshot::{APPS, HOSTNAME, NAMESPACES, Snapshot, ZONE, push};

const TOPOLOGIES: [&str; 3] = [HOSTNAME, ZONE, "rack"];

/// Many pods like the pending one, as after a Deployment has been scaled up.
pub fn replicas(dice: &mut Dice, snapshot: &mut Snapshot) {
    for pod in snapshot.bound.iter_mut().filter(|_| dice.chance(70)) {
        for field in ["namespace", "labels"] {
            pod["metadata"][field] = snapshot.pending["metadata"][field].clone();
        }
    }
}

pub fn affinity(dice: &mut Dice, snapshot: &mut Snapshot) {
    for pod in snapshot.some_pods(dice, 35) {
        for _ in 0..dice.between(1, 3) {
            let rules =
                &mut pod["spec"]["affinity"][dice.pick(&["podAffinity", "podAntiAffinity"])];
            if dice.chance(40) {
                push(&mut rules[REQUIRED], term(dice));
            } else {
                let weighted =
                    json!({"weight": dice.between(1, 100), "podAffinityTerm": term(dice)});
                push(&mut rules[PREFERRED], weighted);
            }
        }
    }
}

pub fn spread(dice: &mut Dice, snapshot: &mut Snapshot) {
    for mut constraint in constraints(dice) {
        if dice.chance(95) {
            constraint["labelSelector"] = match &snapshot.pending["metadata"]["labels"]["app"] {
                Value::String(app) if dice.chance(60) => json!({"matchLabels": {"app": app}}),
                _ => selector(dice),
            };
            if dice.chance(25) {
                constraint["matchLabelKeys"] = json!(["version"]);
            }
        }
        push(&mut snapshot.pending["spec"]["topologySpreadConstraints"], constraint);
    }
}

/// Services and a controller, from which the default constraints get their selector.
pub fn owners(dice: &mut Dice, snapshot: &mut Snapshot) {
    let namespace = snapshot.namespace().to_owned();
    let metadata = |name: &str| json!({"name": name, "namespace": namespace});
    let labels = [("app", "web"), ("app", "db"), ("app", "cache"), ("tier", "front")];
    for (key, value) in dice.some(0, 3, &labels) {
        snapshot.others.push(json!({
            "apiVersion": "v1", "kind": "Service", "metadata": metadata(value),
            "spec": {"clusterIP": "None", "selector": {key: value}},
        }));
    }
    if dice.chance(30) {
        return;
    }
    let labels = json!({"app": dice.pick(&APPS)});
    let (version, kind, selector) = dice.pick(&[
        ("apps/v1", "ReplicaSet", json!({"matchLabels": labels})),
        ("apps/v1", "StatefulSet", json!({"matchLabels": labels})),
        ("v1", "ReplicationController", labels.clone()),
    ]);
    let template = json!({
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "main", "image": "plain"}]},
    });
    snapshot.others.push(json!({
        "apiVersion": version, "kind": kind, "metadata": metadata("owner"),
        "spec": {"replicas": 0, "selector": selector, "template": template},
    }));
    snapshot.pending["metadata"]["ownerReferences"] = json!([{
        "apiVersion": version, "kind": kind, "name": "owner", "uid": "1", "controller": true,
    }]);
}

/// Random spread constraints, which have no selectors yet.
pub fn constraints(dice: &mut Dice) -> Vec<Value> {
    let kinds = TOPOLOGIES.map(|key| [(key, "DoNotSchedule"), (key, "ScheduleAnyway")]).concat();
    let kinds = dice.some(1, 3, &kinds).into_iter();
    let constraint = |(key, action)| {
        let skew = dice.pick(&[1, 1, 2, 4]);
        let mut one = json!({"topologyKey": key, "whenUnsatisfiable": action, "maxSkew": skew});
        if action == "DoNotSchedule" && dice.chance(30) {
            one["minDomains"] = dice.between(1, 5).into();
        }
        for policy in dice.some(0, 2, &["nodeAffinityPolicy", "nodeTaintsPolicy"]) {
            one[policy] = dice.pick(&["Honor", "Ignore"]).into();
        }
        one
    };
    kinds.map(constraint).collect()
}

fn term(dice: &mut Dice) -> Value {
    let mut term = json!({"topologyKey": dice.pick(&TOPOLOGIES)});
    if dice.chance(95) {
        term["labelSelector"] = selector(dice);
        if dice.chance(25) {
            term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["version"]);
        }
    }
    if dice.chance(25) {
        term["namespaces"] = dice.some(1, 2, &NAMESPACES).into();
    }
    if dice.chance(35) {
        term["namespaceSelector"] = dice.pick(&[
            json!({}),
            json!({"matchLabels": {"team": "a"}}),
            json!({"matchLabels": {"kubernetes.io/metadata.name": "default"}}),
            expression("team", "Exists", &[]),
            expression("team", "NotIn", &["a"]),
            expression("live", "DoesNotExist", &[]),
        ]);
    }
    term
}

fn selector(dice: &mut Dice) -> Value {
    match dice.between(0, 9) {
        0 => json!({}),
        1 => expression("tier", dice.pick(&["Exists", "DoesNotExist"]), &[]),
        2..=5 => expression("app", dice.pick(&["In", "NotIn"]), &dice.some(1, 2, &APPS)),
        6 => json!({"matchLabels": {"app": dice.pick(&APPS), "tier": "front"}}),
        _ => json!({"matchLabels": {"app": dice.pick(&APPS)}}),
    }
}

fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}
