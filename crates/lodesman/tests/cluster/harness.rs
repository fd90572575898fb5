//! The test cluster itself.

use std::net::SocketAddr;

use lodesman_testkit::{Request, Wire, cluster, eventually, eventually_equals};
use serde_json::Value;
use tokio::net::TcpStream;

#[test]
fn a_deployment_becomes_an_endpoint_that_answers_until_its_pod_is_deleted() {
    cluster::test(async |cluster| {
        cluster.run_workloads().await;
        cluster.kubectl(&["create", "deployment", "web", "--image=echo", "--port=8080"]).await;
        cluster.kubectl(&["expose", "deployment", "web"]).await;
        let slices = "/apis/discovery.k8s.io/v1/endpointslices?labelSelector=app%3Dweb";
        let endpoint = async || {
            let slices = cluster.api.list(slices).await;
            slices.first().map_or(Value::Null, |slice| slice["endpoints"][0].clone())
        };
        let ready = async || endpoint().await["conditions"]["ready"].clone();
        eventually_equals("the endpoint is ready", true, ready).await;

        let endpoint = endpoint().await;
        let ip = endpoint["addresses"][0].as_str().unwrap();
        let address = SocketAddr::new(ip.parse().unwrap(), 8080);
        let reply = Wire::connect(address).await.exchange(&Request::get("/")).await;
        assert_eq!(endpoint["targetRef"]["name"], reply.outcome());

        cluster.kubectl(&["delete", "pod", &reply.outcome()]).await;
        eventually("the pod is gone", async || TcpStream::connect(address).await.is_err()).await;

        let account = cluster.kubeconfig_of("default", "default").await;
        let arguments = ["get", "pods", "--kubeconfig", account.to_str().unwrap()];
        let refusal = cluster.try_kubectl(&arguments).await.failure();
        assert!(refusal.contains("system:serviceaccount:default:default"), "{refusal}");
    });
}
