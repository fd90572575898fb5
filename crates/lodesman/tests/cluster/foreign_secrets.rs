//! With `--watch-namespace`, no watch covers a Secret in another namespace. It is followed anyway.

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{ConfigMap, Request};
use serde_json::{Value, json};

use crate::support::{install_app, lodesman, site, visit};

#[test]
fn a_revoked_password_stops_working_and_a_mended_role_brings_the_secret_back() {
    cluster::test(async |cluster| {
        let _app = install_app(cluster).await;
        cluster.api.create_namespace("vault").await;
        cluster
            .api
            .apply(&ConfigMap::default().set("allow-cross-namespace-resources", "true"))
            .await;
        cluster.api.apply(&users("ann")).await;
        let guarded = site("staff").annotation("auth-type", "basic");
        cluster.api.apply(&guarded.annotation("auth-secret", "vault/users")).await;
        let metadata = json!({"name": "edge", "namespace": "default"});
        cluster
            .api
            .apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
            .await;
        grant(cluster, "default").await;
        grant(cluster, "vault").await;
        let proxy = lodesman(cluster)
            .env("KUBECONFIG", cluster.kubeconfig_of("default", "edge").await)
            .arguments(["--watch-namespace=default", "--configmap", ConfigMap::REFERENCE])
            .start()
            .await;
        proxy.eventually_answers(&signed(ANN), "app").await;

        cluster.api.apply(&users("bob")).await;
        proxy.eventually_answers(&signed(ANN), "401").await;
        assert_eq!(proxy.send(&signed(BOB)).await.outcome(), "app");

        cluster.kubectl(&["delete", "rolebinding/edge", "--namespace=vault"]).await;
        proxy.eventually_answers(&signed(BOB), "503").await;
        grant(cluster, "vault").await;
        proxy.eventually_answers(&signed(BOB), "app").await;
    });
}

/// `ann:password` and `bob:password`, in Base64.
const ANN: &str = "YW5uOnBhc3N3b3Jk";
const BOB: &str = "Ym9iOnBhc3N3b3Jk";

fn users(only: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "users", "namespace": "vault"},
        "stringData": {"auth": format!("{only}:{{SHA}}W6ph5Mm5Pz8GgiULbPgzG37mj9g=\n")},
    })
}

fn signed(credentials: &str) -> Request {
    visit("staff").header("authorization", &format!("Basic {credentials}"))
}

async fn grant(cluster: &Cluster, namespace: &str) {
    let binding = ["create", "rolebinding", "edge", "--clusterrole=cluster-admin"];
    let subject = ["--serviceaccount=default:edge", "--namespace", namespace];
    cluster.kubectl(&[&binding[..], &subject[..]].concat()).await;
}
