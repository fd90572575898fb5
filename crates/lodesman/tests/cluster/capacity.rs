//! `simulate`'s capacity questions on a cluster, and with files laid over it.

use lodesman_testkit::cluster::{self, Cluster};
use serde_json::{Value, json};

use crate::support::{answer, assert_mentions};

fn node(name: &str) -> Value {
    let room = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
        "status": {"capacity": room, "allocatable": room},
    })
}

fn template(app: &str, cpu: &str) -> Value {
    let container = json!({"name": "a", "image": "a:1", "resources": {"requests": {"cpu": cpu}}});
    let spec = json!({"containers": [container], "priorityClassName": "usual"});
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

fn workload(kind: &str, name: &str, replicas: Option<u32>, cpu: &str) -> Value {
    let mut spec =
        json!({"selector": {"matchLabels": {"app": name}}, "template": template(name, cpu)});
    replicas.inspect(|replicas| spec["replicas"] = json!(replicas));
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The test cluster has no controllers, so we make their pods.
fn pod(app: &str, (kind, owner): (&str, &str), node: &str) -> Value {
    let mut pod = template(app, "1");
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["metadata"]["name"] = json!(format!("{app}-{node}"));
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": app, "controller": true}]);
    pod["spec"]["nodeName"] = json!(node);
    pod
}

fn file(cluster: &Cluster, objects: &[Value]) -> String {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    cluster.file("objects.json", &list.to_string())
}

async fn ask(cluster: &Cluster, flags: &str, files: &[Value]) -> Value {
    let (path, mut arguments) = (file(cluster, files), vec!["simulate", "-o", "json"]);
    arguments.extend(flags.split_whitespace());
    if !files.is_empty() {
        arguments.extend(["--with-cluster", "-f", &path]);
    }
    serde_json::from_str(&answer(cluster, &arguments).await.success()).unwrap()
}

#[test]
fn questions_are_answered_for_the_cluster_and_for_files_laid_over_it() {
    cluster::test(async |cluster| {
        cluster.kubectl(&["create", "priorityclass", "usual", "--value=10"]).await;
        let web = |replicas, cpu| workload("Deployment", "web", Some(replicas), cpu);
        let mut objects = vec![web(2, "1"), workload("DaemonSet", "agent", None, "1")];
        for name in ["a", "b"] {
            objects.push(node(name));
            objects.push(pod("web", ("ReplicaSet", "web-1"), name));
            objects.push(pod("agent", ("DaemonSet", "agent"), name));
        }
        cluster.kubectl(&["create", "-f", &file(cluster, &objects)]).await;

        assert_eq!(ask(cluster, "--headroom deploy/web", &[]).await["headroom"], 4);
        assert_eq!(ask(cluster, "--grow a", &[]).await["nodesToAdd"], 0);
        assert_eq!(ask(cluster, "--shrink", &[]).await["removableNodes"], json!(["a"]));
        let explained = answer(cluster, &["explain", "pod", "deploy/web"]).await.success();
        assert_mentions(&explained, "default/web-");

        assert_eq!(ask(cluster, "--headroom deploy/web", &[node("c")]).await["headroom"], 7);
        assert_eq!(ask(cluster, "--grow a", &[web(10, "1")]).await["nodesToAdd"], 2);
        for (edit, placed) in [(web(2, "1"), 0), (web(5, "1"), 3), (web(2, "3"), 2)] {
            let forecast = ask(cluster, "--strict", &[edit]).await;
            assert_eq!(forecast["placed"].as_array().unwrap().len(), placed, "{forecast}");
        }
        let path = file(cluster, &[web(7, "1")]);
        let strict =
            answer(cluster, &["simulate", "--strict", "--with-cluster", "-f", &path]).await;
        assert_eq!(strict.status.code(), Some(1));
        assert_mentions(&strict.stdout, "4 of 5 pods placed");
        assert_eq!(cluster.api.list("/api/v1/namespaces/default/pods").await.len(), 4);
    });
}
