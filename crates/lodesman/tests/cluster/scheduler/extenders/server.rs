//! An extender that does as a pod's annotations say, and notes what it is asked.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use lodesman_testkit::cluster::Api;
use lodesman_testkit::{Backend, body};
use serde_json::{Map, Value, json};

use crate::scheduler::support::PODS;

pub struct Extender {
    backend: Backend,
    questions: Arc<Mutex<BTreeSet<String>>>,
}

impl Extender {
    /// The verbs `broken`, `garbled` and `silent` fail. `bind` needs a cluster.
    pub fn start() -> Self {
        let questions = Arc::<Mutex<BTreeSet<_>>>::default();
        let noted = questions.clone();
        let backend = Backend::named("extender").serve(move |request| {
            let noted = noted.clone();
            async move {
                let verb = request.uri().path().strip_prefix("/api/").unwrap().to_owned();
                let (text, _) = body::rest(request.into_body()).await.unwrap();
                let question: Value = serde_json::from_slice(&text).unwrap();
                noted.lock().unwrap().insert(format!("{verb} {}", digest(&question)));
                let (status, answer) = match &*verb {
                    "filter" => (200, filter(&question)),
                    "prioritize" => (200, prioritize(&question)),
                    "preempt" => (200, preempt(&question)),
                    "bind" => (200, bind(&question).await),
                    "garbled" => (200, json!({"NodeNames": ["elsewhere"]})),
                    "silent" => std::future::pending().await,
                    _ => (500, Value::Null),
                };
                let answer = body::whole(answer.to_string());
                http::Response::builder().status(status).body(answer).unwrap()
            }
        });
        Self { backend, questions }
    }

    /// An item of `extenders`. Unless it has a timeout, it gets one that no stall can trip.
    pub fn entry(&self, mut fields: Value) -> Value {
        fields.as_object_mut().unwrap().entry("httpTimeout").or_insert("1m".into());
        fields["urlPrefix"] = format!("http://{}/api/", self.backend.address()).into();
        fields
    }

    pub fn take_questions(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.questions.lock().unwrap())
    }
}

/// A question without what differs from run to run: UIDs, versions, statuses and order.
fn digest(question: &Value) -> Value {
    let object = |it: &Value| {
        json!([
            it["metadata"]["name"],
            it["metadata"]["annotations"],
            it["spec"]["containers"][0]["image"]
        ])
    };
    let sorted = |list: &Value, form: &dyn Fn(&Value) -> Value| {
        let items = list.as_array()?.iter().map(|item| form(item).to_string());
        Some(items.collect::<BTreeSet<_>>())
    };
    let victims = |nodes: &Value, form: &dyn Fn(&Value) -> Value| {
        let on_node = |(node, it): (&String, &Value)| {
            json!([node, sorted(&it["Pods"], form), it["NumPDBViolations"]])
        };
        Some(nodes.as_object()?.iter().map(on_node).collect::<Vec<_>>())
    };
    let keys: Vec<_> = question.as_object().unwrap().keys().collect();
    json!([
        object(&question["Pod"]),
        sorted(&question["Nodes"]["items"], &object),
        sorted(&question["NodeNames"], &Value::clone),
        victims(&question["NodeNameToVictims"], &object),
        victims(&question["NodeNameToMetaVictims"], &|pod| pod["UID"].is_string().into()),
        [&question["PodNamespace"], &question["PodName"], &question["Node"]],
        keys,
    ])
}

/// What the pod's annotation of a node's name says.
fn wish<'a>(question: &'a Value, node: &str) -> &'a str {
    question["Pod"]["metadata"]["annotations"][node].as_str().unwrap_or_default()
}

fn offered(question: &Value) -> Vec<(&str, &Value)> {
    let whole = question["Nodes"]["items"].as_array().into_iter().flatten();
    let named = question["NodeNames"].as_array().into_iter().flatten();
    (whole.map(|node| (node["metadata"]["name"].as_str().unwrap(), node)))
        .chain(named.map(|name| (name.as_str().unwrap(), name)))
        .collect()
}

/// Answers with keys in lower case, as many real extenders do.
fn filter(question: &Value) -> Value {
    let (mut passed, mut failed, mut hopeless) = (Vec::new(), Map::new(), Map::new());
    for (name, node) in offered(question) {
        let is_closed = node.pointer("/metadata/annotations/state") == Some(&json!("closed"));
        match wish(question, name) {
            "busy" => _ = failed.insert(name.into(), "its device is busy".into()),
            "never" => _ = hopeless.insert(name.into(), "it has no device".into()),
            "error" => return json!({"error": "the inventory is away"}),
            _ if is_closed => _ = failed.insert(name.into(), "it is closed".into()),
            _ => passed.push(node),
        }
    }
    let mut answer = json!({"failedNodes": failed, "failedAndUnresolvableNodes": hopeless});
    match question["NodeNames"] {
        Value::Null => answer["nodes"] = json!({"items": passed}),
        _ => answer["nodenames"] = json!(passed),
    }
    answer
}

fn prioritize(question: &Value) -> Value {
    let score = |name| wish(question, name).parse().unwrap_or(0);
    offered(question).iter().map(|(name, _)| json!({"Host": name, "Score": score(name)})).collect()
}

fn preempt(question: &Value) -> Value {
    let forms = ["NodeNameToVictims", "NodeNameToMetaVictims"].map(|key| question[key].as_object());
    let kept =
        forms.into_iter().flatten().flatten().filter(|(node, _)| wish(question, node) != "spare");
    let uid = |pod: &Value| json!({"UID": pod.get("UID").unwrap_or(&pod["metadata"]["uid"])});
    let nodes = kept.map(|(node, victims)| {
        let pods: Value = victims["Pods"].as_array().unwrap().iter().map(uid).collect();
        (node.clone(), json!({"Pods": pods}))
    });
    json!({"NodeNameToMetaVictims": nodes.collect::<Map<_, _>>()})
}

async fn bind(question: &Value) -> Value {
    let name = question["PodName"].as_str().unwrap();
    if name == "unwelcome" {
        return json!({"Error": "no device is free"});
    }
    let metadata =
        json!({"name": name, "uid": question["PodUID"], "annotations": {"bound-by": "extender"}});
    let binding = json!({"metadata": metadata, "target": {"name": question["Node"]}});
    Api::default().post(&format!("{PODS}/{name}/binding"), &binding).await;
    json!({})
}
