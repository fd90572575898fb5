//! The release `lodesman`, and what the cluster shows of it.

use std::net::SocketAddr;

use lodesman_testkit::cluster::Cluster;
use lodesman_testkit::{eventually, eventually_equals};
use serde_json::{Value, json};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/lodesman");
pub const NAMESPACE: &str = "lodesman";

pub struct Release<'c> {
    pub cluster: &'c Cluster,
    /// The part under test: `controller` or `scheduler`.
    component: &'static str,
}

impl<'c> Release<'c> {
    /// Makes a namespace that enforces the restricted Pod Security Standard.
    pub async fn prepare(cluster: &'c mut Cluster, component: &'static str) -> Self {
        cluster.start_controller_manager();
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": NAMESPACE, "labels": labels});
        cluster
            .api
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .await;
        let plain = cluster.try_kubectl(&["run", "plain", "--image=plain", "-n", NAMESPACE]).await;
        assert!(plain.failure().contains("violates PodSecurity"));
        Self { cluster, component }
    }

    /// Returns what Helm prints, which ends with the chart's notes.
    pub async fn helm(&self, verb: &str, arguments: &[&str]) -> String {
        let command = [verb, "lodesman", CHART, "-n", NAMESPACE];
        let output = self.cluster.try_helm(&[&command, arguments].concat()).await;
        assert!(!output.stderr.contains("Warning"), "{}", output.stderr);
        let notes = output.success();
        let rollout = format!("/lodesman-{}\n", self.component);
        assert!(notes.contains("rollout status") && notes.contains(&rollout), "{notes}");
        notes
    }

    /// Waits until there are `count` replicas, and returns one with the current arguments.
    pub async fn admitted_pod(&self, count: usize) -> Value {
        let path = &format!(
            "/api/v1/namespaces/lodesman/pods?labelSelector=\
             app.kubernetes.io/name%3Dlodesman,app.kubernetes.io/component%3D{}",
            self.component
        );
        let api = &self.cluster.api;
        eventually_equals("admitted pods", count, async || api.list(path).await.len()).await;
        let owners = |kind| path.replace("/api/", "/apis/apps/").replace("/pods?", kind);
        let mut owner = api.list(&owners("/deployments?")).await;
        owner.extend(api.list(&owners("/daemonsets?")).await);
        let arguments = |pod: &Value| pod["spec"]["containers"][0]["args"].clone();
        let current = arguments(&owner[0]["spec"]["template"]);
        api.list(path).await.into_iter().find(|pod| arguments(pod) == current).expect("a new pod")
    }

    /// Gives the Service an address, as a cloud would.
    pub async fn publish(&self, ip: &str) {
        let path = "/api/v1/namespaces/lodesman/services/lodesman-controller/status";
        self.cluster.api.patch(path, &load_balancer(ip)).await;
    }

    /// Gives one of the release's Services an endpoint, as a ready pod would.
    pub async fn add_endpoint(&self, service: &str, address: SocketAddr) {
        let labels = json!({"kubernetes.io/service-name": service});
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": {"name": service, "namespace": NAMESPACE, "labels": labels},
            "ports": [{"name": "http", "port": address.port()}],
            "endpoints": [{"addresses": [address.ip()]}],
        });
        self.cluster.api.create(&slice).await;
    }

    pub async fn shows_address(&self, namespace: &str, ip: &str) {
        let path = format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses/web");
        let status = async || self.cluster.api.get(&path).await["status"].take();
        eventually_equals("the Ingress's status", load_balancer(ip)["status"].take(), status).await;
    }

    pub async fn leads_and_posts_events(&self, pod: &Value, namespace: &str) {
        let api = &self.cluster.api;
        let events =
            format!("/api/v1/namespaces/{namespace}/events?fieldSelector=reason%3DDoubtful");
        eventually("an Event is posted", async || !api.list(&events).await.is_empty()).await;
        let lease = "/apis/coordination.k8s.io/v1/namespaces/lodesman/leases/lodesman-leader";
        let holder = api.get(lease).await["spec"]["holderIdentity"].take();
        assert_eq!(pod["metadata"]["name"], holder.as_str().unwrap().split('_').next().unwrap());
    }

    /// Asks the API server, with the account's token, about each of `kubectl auth can-i`'s questions.
    pub async fn may_not(&self, questions: &[&str]) {
        let account = format!("lodesman-{}", self.component);
        let kubeconfig = self.cluster.kubeconfig_of(NAMESPACE, &account).await;
        let answer = async |question: &str| {
            let mut arguments = vec!["auth", "can-i", "--kubeconfig", kubeconfig.to_str().unwrap()];
            arguments.extend(question.split(' '));
            self.cluster.try_kubectl(&arguments).await.stdout
        };
        let lease = if self.component == "controller" { "lodesman-leader" } else { &account };
        assert_eq!(answer(&format!("update leases/{lease} -n lodesman")).await, "yes\n");
        for question in questions {
            assert_eq!(answer(question).await, "no\n", "may it {question}?");
        }
    }

    /// The release's objects of those kinds, a line each.
    pub async fn labelled(&self, kinds: &str) -> String {
        let arguments = ["get", kinds, "-l", "app.kubernetes.io/instance=lodesman", "-o", "name"];
        self.cluster.kubectl(&arguments).await.trim().to_owned()
    }
}

pub fn load_balancer(ip: &str) -> Value {
    json!({"status": {"loadBalancer": {"ingress": [{"ip": ip}]}}})
}
