//! Writes the requests to extenders and reads their replies, in the JSON format of
//! `k8s.io/kube-scheduler/extender/v1`.

use std::{collections::BTreeMap, sync::Arc};

use lodesman_objects::{Name, Pod};
use lodesman_scheduler::extender::{Filtered, Victims, uid_of};
use serde::{Deserialize, Serialize};
use serde_json::{Result, json, value::RawValue};

use super::Whole;

type Body = std::result::Result<Vec<u8>, String>;
/// An answer, or the extender's own `Error`.
type Answer<T> = std::result::Result<T, String>;

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ExtenderArgs<'a> {
    pod: &'a Whole,
    nodes: Option<NodeList<'a>>,
    node_names: Option<&'a [Name]>,
}

#[derive(Serialize)]
struct NodeList<'a> {
    metadata: BTreeMap<(), ()>,
    items: &'a [Whole],
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ExtenderPreemptionArgs<'a> {
    pod: &'a Whole,
    node_name_to_victims: Option<BTreeMap<&'a str, OnNode<&'a Whole>>>,
    node_name_to_meta_victims: Option<BTreeMap<&'a str, OnNode<serde_json::Value>>>,
}

#[derive(Serialize)]
struct OnNode<P> {
    #[serde(rename = "Pods")]
    pods: Vec<P>,
    #[serde(rename = "NumPDBViolations")]
    violations: usize,
}

pub(super) fn args_with_names(pod: &Whole, names: &[Name]) -> Body {
    encode(&ExtenderArgs { pod, nodes: None, node_names: Some(names) })
}

pub(super) fn args_with_nodes(pod: &Whole, items: &[Whole]) -> Body {
    let nodes = Some(NodeList { metadata: BTreeMap::new(), items });
    encode(&ExtenderArgs { pod, nodes, node_names: None })
}

pub(super) fn preemption_args_with_uids(pod: &Whole, candidates: &[Victims<Arc<Pod>>]) -> Body {
    let victims = Some(by_node(candidates, |victim| json!({"UID": uid_of(victim)})));
    encode(&ExtenderPreemptionArgs {
        pod,
        node_name_to_victims: None,
        node_name_to_meta_victims: victims,
    })
}

pub(super) fn preemption_args_with_pods(pod: &Whole, candidates: &[Victims<Whole>]) -> Body {
    let victims = Some(by_node(candidates, |victim| victim));
    encode(&ExtenderPreemptionArgs {
        pod,
        node_name_to_victims: victims,
        node_name_to_meta_victims: None,
    })
}

pub(super) fn binding(pod: &Pod, node: &str) -> Vec<u8> {
    let (name, namespace) = (&pod.key.name, &pod.key.namespace);
    let binding =
        json!({"PodName": name, "PodNamespace": namespace, "PodUID": pod.uid, "Node": node});
    binding.to_string().into()
}

pub(super) fn filtered(reply: &[u8], takes_names: bool) -> Result<Answer<Filtered>> {
    let reply = Fields::of(reply)?;
    if let Err(error) = reply.outcome()? {
        return Ok(Err(error));
    }
    let passed = match reply.get::<Option<_>>("NodeNames")?.filter(|_| takes_names) {
        Some(names) => names,
        None => (reply.get::<Fields>("Nodes")?.get::<Vec<Fields>>("items")?.iter())
            .map(|node| node.get::<Fields>("metadata")?.get("name"))
            .collect::<Result<_>>()?,
    };
    let failed = reply.get("FailedNodes")?;
    Ok(Ok(Filtered { passed, failed, unresolvable: reply.get("FailedAndUnresolvableNodes")? }))
}

pub(super) fn scores(reply: &[u8]) -> Result<Vec<(String, i64)>> {
    let list: Option<Vec<Fields>> = serde_json::from_slice(reply)?;
    list.iter().flatten().map(|each| Ok((each.get("Host")?, each.get("Score")?))).collect()
}

pub(super) fn victims(reply: &[u8]) -> Result<Vec<Victims<String>>> {
    let nodes: BTreeMap<String, Option<Fields>> =
        Fields::of(reply)?.get("NodeNameToMetaVictims")?;
    let on_node = |(node, victims): (String, Option<Fields>)| {
        let victims = victims.unwrap_or_default();
        let pods: Vec<Fields> = victims.get("Pods")?;
        let pods = pods.iter().map(|pod| pod.get("UID")).collect::<Result<_>>()?;
        Ok(Victims { node: node.into(), pods, budget_violations: victims.get("NumPDBViolations")? })
    };
    nodes.into_iter().map(on_node).collect()
}

pub(super) fn bound(reply: &[u8]) -> Result<Answer<()>> {
    Fields::of(reply)?.outcome()
}

fn by_node<'a, P, Q>(
    candidates: &'a [Victims<P>],
    form: impl Fn(&'a P) -> Q,
) -> BTreeMap<&'a str, OnNode<Q>> {
    let entry = |each: &'a Victims<P>| {
        let pods = each.pods.iter().map(&form).collect();
        (&*each.node, OnNode { pods, violations: each.budget_violations })
    };
    candidates.iter().map(entry).collect()
}

fn encode(message: &impl Serialize) -> Body {
    serde_json::to_vec(message).map_err(|cause| cause.to_string())
}

/// A JSON object that is read as Go reads it, because extenders rely on that: the case of a key
/// does not matter, and a field that is absent or null is empty.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Fields<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    fn of(text: &'a [u8]) -> Result<Self> {
        serde_json::from_slice(text).map(Option::unwrap_or_default)
    }

    fn get<T: Deserialize<'a> + Default>(&self, key: &str) -> Result<T> {
        let found = self.0.iter().find(|(each, _)| each.eq_ignore_ascii_case(key));
        let text = found.map_or("null", |(_, value)| value.get());
        serde_json::from_str(text).map(Option::unwrap_or_default)
    }

    fn outcome(&self) -> Result<Answer<()>> {
        self.get("Error").map(|error: String| if error.is_empty() { Ok(()) } else { Err(error) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_in_any_case_and_null_is_empty() {
        let reply = br#"{"nodenames": ["a"], "failedNodes": {"b": "no"}, "error": null,
            "nodes": {"Items": [{"metadata": {"name": "c"}}]}}"#;
        let passed = |takes_names| filtered(reply, takes_names).unwrap().unwrap().passed;
        assert_eq!([passed(true), passed(false)], [["a"], ["c"]]);
        assert_eq!(filtered(reply, true).unwrap().unwrap().failed["b"], "no");
        assert_eq!(filtered(b"null", true).unwrap(), Ok(Filtered::default()));
        assert_eq!(scores(br#"[{"host": "a", "score": 3}]"#).unwrap(), [("a".into(), 3)]);
        assert_eq!(bound(br#"{"error": "full"}"#).unwrap(), Err("full".into()));
    }

    #[test]
    fn a_reply_of_the_wrong_shape_is_no_answer() {
        for reply in ["", "<html>", "[]", r#"{"NodeNames": "a"}"#, r#"{"Error": 5}"#] {
            assert!(filtered(reply.as_bytes(), true).is_err(), "{reply}");
        }
    }
}
