//! Which addresses go into `status.loadBalancer`, and when none do.

use lodesman_testkit::cluster::{self, Cluster, Kubelet};
use lodesman_testkit::{
    Certificate, LodesmanBuilder, Request, Secret, eventually_equals, presented,
};
use serde_json::json;

use crate::support::{
    INGRESSES, host_of, install_app, let_the_leader_write, lodesman, published, site, visit,
};

/// Runs a test with the Ingress `ours`, and checks that one of another class gets no status.
fn with_two_classes(body: impl AsyncFnOnce(&mut Cluster)) {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        cluster.api.create_namespace("edge").await;
        cluster.api.apply(&site("ours")).await;
        cluster.api.apply(&site("theirs").class(Some("other"))).await;
        body(cluster).await;
        assert!(published(cluster, "theirs").await.is_empty());
    });
}

#[test]
fn given_addresses_go_to_our_ingresses_and_stay_after_exit() {
    with_two_classes(async |cluster| {
        let flag = "--publish-status-address=lb.example.com,10.244.9.1";
        let expected = ["10.244.9.1", "name lb.example.com"];
        let mut proxy = lodesman(cluster).argument(flag).start().await;
        becomes(cluster, "ours", &expected).await;
        cluster.api.apply(&site("newer")).await;
        becomes(cluster, "newer", &expected).await;

        set_status(cluster, &format!("{INGRESSES}/ours"), "10.244.9.99").await;
        becomes(cluster, "ours", &expected).await;
        proxy.stop().await;
        assert_eq!(published(cluster, "ours").await, expected);
    });
}

#[test]
fn a_published_service_is_followed() {
    with_two_classes(async |cluster| {
        set_status(cluster, &format!("{INGRESSES}/ours"), "10.244.9.1").await;
        let path = "/api/v1/namespaces/edge/services/balancer";
        let create = ["create", "service", "loadbalancer", "balancer", "--tcp=80", "-n", "edge"];
        cluster.kubectl(&create).await;
        let before = published(cluster, "ours").await;
        let mut proxy = lodesman(cluster).argument("--publish-service=edge/balancer").start().await;
        let_the_leader_write(cluster).await;
        assert_eq!(published(cluster, "ours").await, before, "the balancer has no address yet");
        for address in ["10.244.9.2", "10.244.9.3"] {
            set_status(cluster, path, address).await;
            becomes(cluster, "ours", &[address]).await;
        }
        proxy.stop().await;
    });
}

#[test]
fn other_kinds_of_service_give_their_own_addresses() {
    with_two_classes(async |cluster| {
        let ports = json!([{"port": 80}]);
        let outside = ["10.244.9.4"];
        let services = [
            ("inner", json!({"clusterIP": "10.96.0.9", "ports": ports}), "10.96.0.9"),
            (
                "outer",
                json!({"type": "NodePort", "externalIPs": outside, "ports": ports}),
                outside[0],
            ),
            ("alias", json!({"type": "ExternalName", "externalName": "a.test"}), "name a.test"),
        ];
        for (name, spec, expected) in services {
            let metadata = json!({"name": name, "namespace": "edge"});
            let service =
                json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
            cluster.api.apply(&service).await;
            let builder = lodesman(cluster).argument(format!("--publish-service=edge/{name}"));
            publishes(cluster, builder, &[expected]).await;
        }
    });
}

#[test]
fn with_neither_flag_the_nodes_of_the_replicas_are_published() {
    with_two_classes(async |cluster| {
        cluster.start_kubelet().await;
        let [(one, one_internal, one_external), (two, two_internal, two_external)] = Kubelet::NODES;
        run_pod(cluster, "replica-1", "ingress", one).await;
        run_pod(cluster, "stranger", "other", two).await;
        let in_pod = || lodesman(cluster).env("POD_NAME", "replica-1").env("POD_NAMESPACE", "edge");
        publishes(cluster, in_pod(), &[one_external]).await;

        run_pod(cluster, "replica-2", "ingress", two).await;
        publishes(cluster, in_pod(), &[one_external, two_external]).await;
        let internal = in_pod().argument("--report-node-internal-ip-address");
        publishes(cluster, internal, &[one_internal, two_internal]).await;
    });
}

#[test]
fn the_status_is_left_alone_when_told_to_or_when_there_is_no_address() {
    with_two_classes(async |cluster| {
        set_status(cluster, &format!("{INGRESSES}/ours"), "10.244.9.50").await;
        cluster.api.apply(&site("blank")).await;
        let beside: &[&str] = &["--update-status=false", "--publish-status-address=10.244.9.5"];
        for flags in [beside, &["--publish-service=edge/missing"], &[]] {
            let mut proxy = lodesman(cluster).arguments(flags).start().await;
            assert_eq!(proxy.send(&visit("blank")).await.outcome(), "app");
            let_the_leader_write(cluster).await;
            assert_eq!(proxy.stop().await.code(), Some(0));
            assert_eq!(published(cluster, "ours").await, ["10.244.9.50"], "{flags:?}");
            assert!(published(cluster, "blank").await.is_empty(), "{flags:?}");
        }
    });
}

#[test]
fn a_refused_status_holds_up_no_other() {
    with_two_classes(async |cluster| {
        for name in ["newer", "blank"] {
            cluster.api.apply(&site(name)).await;
        }
        let object = |kind, spec| {
            let version = "admissionregistration.k8s.io/v1";
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": "frozen"}, "spec": spec})
        };
        let rule = json!({
            "apiGroups": ["networking.k8s.io"], "apiVersions": ["v1"],
            "operations": ["UPDATE"], "resources": ["ingresses/status"],
        });
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "!request.name.startsWith('frozen')"}],
        });
        let binding = json!({"policyName": "frozen", "validationActions": ["Deny"]});
        cluster.api.apply(&object("ValidatingAdmissionPolicy", policy)).await;
        cluster.api.apply(&object("ValidatingAdmissionPolicyBinding", binding)).await;
        for number in 0..40 {
            cluster.api.apply(&site(&format!("frozen-{number}"))).await;
        }
        let rehearsal = Request::new("PATCH", &format!("{INGRESSES}/frozen-0/status?dryRun=All"))
            .header("content-type", "application/merge-patch+json")
            .body("{}");
        let status = async || cluster.api.send(rehearsal.clone()).await.unwrap().status;
        eventually_equals("the policy's answer", 422, status).await;

        let proxy = lodesman(cluster).argument("--publish-status-address=10.244.9.6").start().await;
        for name in ["ours", "newer", "blank"] {
            becomes(cluster, name, &["10.244.9.6"]).await;
        }
        proxy.eventually_reports("cannot write an Ingress's status").await;
    });
}

/// They hold no `get` of Secrets, and no `patch` of a status.
#[test]
fn the_verbs_that_ingress_nginx_is_granted_are_enough() {
    with_two_classes(async |cluster| {
        cluster.kubectl(&["create", "serviceaccount", "old", "-n", "edge"]).await;
        let grants = [
            ("list,watch", "secrets,configmaps,services,endpointslices,ingressclasses"),
            ("get,list,watch", "ingresses"),
            ("update", "ingresses/status"),
            ("get,create,update", "leases"),
        ];
        for (verbs, kinds) in grants {
            let name = verbs.replace(',', "-");
            for command in [
                format!("create clusterrole {name} --verb={verbs} --resource={kinds}"),
                format!(
                    "create clusterrolebinding {name} --clusterrole={name} --serviceaccount=edge:old"
                ),
            ] {
                cluster.kubectl(&command.split(' ').collect::<Vec<_>>()).await;
            }
        }
        let certificate = Certificate::covering(&[&host_of("secure")]);
        cluster.api.apply(&Secret::tls("secure", &certificate)).await;
        cluster.api.apply(&site("secure").tls("secure").annotation("ssl-redirect", "false")).await;
        // The last grant is in force only after the others.
        let ask = ["auth", "can-i", "create", "leases", "--as=system:serviceaccount:edge:old"];
        let answer = async || cluster.try_kubectl(&ask).await.status.success();
        eventually_equals("the grants are in force", true, answer).await;

        let account = cluster.kubeconfig_of("edge", "old").await;
        let builder = lodesman(cluster).env("KUBECONFIG", account);
        let mut proxy = builder.argument("--publish-status-address=10.244.9.7").start().await;
        assert_eq!(presented(proxy.https_address(), &host_of("secure")).await, certificate.der());
        becomes(cluster, "secure", &["10.244.9.7"]).await;
        let written = cluster.api.get(&format!("{INGRESSES}/secure")).await;
        let annotations = &written["metadata"]["annotations"];
        assert_eq!(annotations["nginx.ingress.kubernetes.io/ssl-redirect"], "false");
        proxy.stop().await;
    });
}

async fn publishes(cluster: &Cluster, builder: LodesmanBuilder, expected: &[&str]) {
    let mut proxy = builder.start().await;
    becomes(cluster, "ours", expected).await;
    proxy.stop().await;
}

async fn becomes(cluster: &Cluster, ingress: &str, expected: &[&str]) {
    let what = format!("the status of {ingress}");
    eventually_equals(&what, expected, async || published(cluster, ingress).await).await;
}

async fn set_status(cluster: &Cluster, object: &str, ip: &str) {
    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": ip}]}}});
    cluster.api.patch(&format!("{object}/status"), &status).await;
}

async fn run_pod(cluster: &Cluster, name: &str, app: &str, node: &str) {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "edge", "labels": {"app": app}},
        "spec": {"nodeName": node, "containers": [{"name": "main", "image": app}]},
    });
    cluster.api.apply(&pod).await;
    let phase = async || cluster.api.get(&cluster::path_of(&pod)).await["status"]["phase"].take();
    eventually_equals("the pod's phase", "Running", phase).await;
}
